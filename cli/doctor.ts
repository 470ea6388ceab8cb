import { Command } from 'commander';
import { modelId } from '../agent-image/agent/models.js';
import { clip, count } from '../lib/util/text.js';
import type { NamedCheckResult } from '../orchestrator/doctor/doctor.js';
import { CONFIG_OPTION } from './shared/options.js';
import { printable, printJson, type Style, styled } from './shared/terminal.js';

type Status = NamedCheckResult['status'];

const STYLES: Record<Status, Style> = { ok: 'green', skip: 'dim', warn: 'yellow', fail: 'red' };
const INDENT = ' '.repeat(17);

export function doctorCommand(): Command {
  return new Command('doctor')
    .option(...CONFIG_OPTION)
    .option('--send-test', "send a test alert to each workflow's Slack channel and email addresses")
    .option('--json', 'print one JSON document')
    .action(async (options: { config?: string; sendTest?: boolean; json?: boolean }) => {
      const { runDoctor } = await import('../orchestrator/doctor/doctor.js');
      const { openWarehouse } = await import('../agent-image/stages/check-warehouse.js');
      const { WAREHOUSE_CHECKS } = await import('../orchestrator/warehouses/registry.js');
      const sendTest = options.sendTest ?? false;
      const context = { env: process.env, modelId, openWarehouse, sendTest };
      const checks = await runDoctor(options.config, context, WAREHOUSE_CHECKS);
      const total = (status: Status) => checks.filter((check) => check.status === status).length;
      if (total('fail') > 0) process.exitCode = 1;
      if (options.json) return printJson({ ok: total('fail') === 0, checks });

      for (const check of checks) console.log(row(check));
      console.log(`\n${count(total('fail'), 'failure')}, ${count(total('warn'), 'warning')}.`);
    });
}

function row({ check, status, message, next_step }: NamedCheckResult): string {
  const text = printable(clip(message.trim(), 2000) + (next_step ? `\nNext: ${next_step}` : ''));
  return `${styled(STYLES[status], status.padEnd(6))}${check.padEnd(11)}${text.replaceAll('\n', `\n${INDENT}`)}`;
}
