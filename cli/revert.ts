import { Command } from 'commander';
import { type Config, getWorkflow, loadConfig, type Workflow } from '../orchestrator/config/config.js';
import { withLocalDispatcher } from '../orchestrator/dispatch/local-dispatcher.js';
import {
  AlreadyReverted,
  buildRevertRequest,
  REVERT_WORKFLOW,
} from '../orchestrator/pull-requests/revert.js';
import { runDocument } from '../orchestrator/store/run-document.js';
import { findRun } from './runs.js';
import { conclude, execute } from './shared/execute.js';
import { CONFIG_OPTION, parseNumber, type RunOptions } from './shared/options.js';
import { printRun } from './shared/print-run.js';
import { printJson } from './shared/terminal.js';

const EXAMPLES = `
Examples:
  midwatch revert mjm3k2
  midwatch revert mjm3k2 --publish --reason "It counts refunds twice."`;

export function revertCommand(): Command {
  return new Command('revert')
    .argument('<RUN>', "the run's id, or a unique prefix of it")
    .option('--publish', 'push the branch and open the pull request on GitHub')
    .option('--reason <TEXT>', 'why, for the pull request')
    .option('--timeout-minutes <N>', "the longest the run may take (default: the workflow's)", parseNumber)
    .option(...CONFIG_OPTION)
    .option('--json', 'print one JSON document')
    .addHelpText('after', EXAMPLES)
    .action(async (run_id: string, options: RunOptions & { reason?: string }) => {
      const config = await loadConfig(options.config);
      const workflow = getWorkflow(config, REVERT_WORKFLOW);
      await revertRun(config, workflow, { run_id, reason: options.reason }, options);
    });
}

export async function revertRun(
  config: Config,
  workflow: Workflow,
  { run_id, reason }: { run_id: string; reason?: string },
  options: RunOptions,
): Promise<void> {
  const request = await withLocalDispatcher(async (_, store, db) => {
    const params = { workflow, run_id: (await findRun(store, run_id)).id, reason };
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
