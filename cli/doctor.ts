import { Command } from 'commander';
import { modelId } from '../agent-image/agent/models.js';
import { clip, count } from '../lib/util/text.js';
import type { NamedCheckResult } from '../orchestrator/doctor/doctor.js';
import { CONFIG_OPTION } from './shared/options.js';
import {
  oneLine,
  onInterrupt,
  printable,
  printJson,
  progressPrinter,
  type Style,
  styled,
} from './shared/terminal.js';

type Status = NamedCheckResult['status'];

const STYLES: Record<Status, Style> = { ok: 'green', skip: 'dim', warn: 'yellow', fail: 'red' };
const INDENT = ' '.repeat(17);
const CANCELLED = {
  status: 'fail',
  message: 'Cancelled, so not every form ran.',
  next_step: 'Run it again.',
} as const;

export function doctorCommand(): Command {
  return new Command('doctor')
    .option(...CONFIG_OPTION)
    .option('--send-test', "send a test alert to each workflow's Slack channel and email addresses")
    .option('--live', 'run each form of statement that midwatch sends, on scratch objects in a sandbox')
    .option('--json', 'print one JSON document')
    .action(async (options: { config?: string; sendTest?: boolean; live?: boolean; json?: boolean }) => {
      const { runDoctor } = await import('../orchestrator/doctor/doctor.js');
      const { findWarehouse, openWarehouse } = await import('../agent-image/stages/check-warehouse.js');
      const { LIVE_CHECKS, WAREHOUSE_CHECKS } = await import('../orchestrator/warehouses/registry.js');
      const sendTest = options.sendTest ?? false;
      const live = options.live ? await prepareLive() : undefined;
      const context = { env: process.env, modelId, findWarehouse, openWarehouse, sendTest, live };
      const checks = await runDoctor(options.config, context, WAREHOUSE_CHECKS, LIVE_CHECKS);
      live?.stopListening();
      if (live?.signal.aborted) checks.push({ check: 'live', ...CANCELLED });
      const total = (status: Status) => checks.filter((check) => check.status === status).length;
      if (total('fail') > 0) process.exitCode = 1;
      if (options.json) return printJson({ ok: total('fail') === 0, checks });

      for (const check of checks) console.log(row(check));
      console.log(`\n${count(total('fail'), 'failure')}, ${count(total('warn'), 'warning')}.`);
    });
}

/** Ctrl-C stops the forms, and the process goes on to drop what they made. */
async function prepareLive() {
  const { findLiveTarget } = await import('../agent-image/stages/check-live.js');
  const stop = new AbortController();
  const stopListening = onInterrupt(async (by) => stop.abort(new Error(`Cancelled by ${by}.`)));
  return { signal: stop.signal, say: progressPrinter(), findTarget: findLiveTarget, stopListening };
}

function row({ check, status, message, statement, next_step }: NamedCheckResult): string {
  const lines = [
    clip(message.trim(), 2000),
    statement && `Statement: ${clip(oneLine(statement), 1000)}`,
    next_step && `Next: ${next_step}`,
  ];
  const text = printable(lines.filter(Boolean).join('\n'));
  return `${styled(STYLES[status], status.padEnd(6))}${check.padEnd(11)}${text.replaceAll('\n', `\n${INDENT}`)}`;
}
