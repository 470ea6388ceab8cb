import { Command } from 'commander';
import { z } from 'zod';
import { UsageError } from '../lib/util/errors.js';
import { type Config, getWorkflow, loadConfig, type Workflow } from '../orchestrator/config/config.js';
import { withLocalDispatcher } from '../orchestrator/dispatch/local-dispatcher.js';
import {
  AlreadyReverted,
  buildRevertRequest,
  REVERT_WORKFLOW,
} from '../orchestrator/pull-requests/revert.js';
import type { revertParamsSchema } from '../orchestrator/incidents/trigger.js';
import { runDocument } from '../orchestrator/store/run-document.js';
import { findRun } from './runs.js';
import { postWithRetries, serverUrl } from './shared/client.js';
import { conclude, execute } from './shared/execute.js';
import { CONFIG_OPTION, parseNumber, type RunOptions } from './shared/options.js';
import { printRun } from './shared/print-run.js';
import { print, printJson } from './shared/terminal.js';

const EXAMPLES = `
Examples:
  midwatch revert mjm3k2
  midwatch revert mjm3k2 --publish --reason "It counts refunds twice."
  midwatch revert mjm3k2a81c0fz --publish --url https://midwatch.example.com`;

interface Options extends RunOptions {
  reason?: string;
  url?: string;
}

export function revertCommand(): Command {
  return (
    new Command('revert')
      .argument('<RUN>', "the run's id, or a unique prefix of it")
      .option('--publish', 'push the branch and open the pull request on GitHub')
      .option('--reason <TEXT>', 'why, for the pull request')
      // Not from MIDWATCH_URL, which would send a revert elsewhere without being asked.
      .option('--url <URL>', "ask this `midwatch serve` to do it, with $MIDWATCH_TOKEN and the run's full id")
      .option('--timeout-minutes <N>', "the longest the run may take (default: the workflow's)", parseNumber)
      .option(...CONFIG_OPTION)
      .option('--json', 'print one JSON document')
      .addHelpText('after', EXAMPLES)
      .action(async (run_id: string, options: Options) => {
        if (options.url !== undefined) return askServer(run_id, options);
        const config = await loadConfig(options.config);
        const workflow = getWorkflow(config, REVERT_WORKFLOW);
        await revertRun(config, workflow, { run_id, reason: options.reason }, options);
      })
  );
}

async function askServer(runId: string, options: Options): Promise<void> {
  if (options.timeoutMinutes !== undefined || options.config)
    throw new UsageError(
      'The server has its own settings. With --url, leave out --timeout-minutes and --config.',
    );
  const { reason, publish = false } = options;
  const url = serverUrl(options.url, `/v1/workflows/${REVERT_WORKFLOW}/runs`);
  const body = JSON.stringify({ run_id: runId.toLowerCase(), reason, publish });
  const accepted = await postWithRetries({ url, body, schema: z.object({ run_id: z.string() }) }, 0);
  if (options.json) printJson(accepted);
  else
    print(
      `Run ${accepted.run_id} proposes the revert: ${serverUrl(options.url, `/runs/${accepted.run_id}`).href}`,
    );
}

export async function revertRun(
  config: Config,
  workflow: Workflow,
  { run_id, ...given }: z.infer<typeof revertParamsSchema>,
  options: RunOptions,
): Promise<void> {
  const request = await withLocalDispatcher(async (_, store, db) => {
    const params = { ...given, workflow, run_id: (await findRun(store, run_id)).id };
    return buildRevertRequest(db, config, params, options);
  });
  try {
    conclude(await execute(request, config.limits), options);
  } catch (error) {
    if (!(error instanceof AlreadyReverted)) throw error;
    console.error(error.message);
    if (options.json) printJson(runDocument(error.existing));
    else printRun(error.existing);
  }
}
