import { Command } from 'commander';
import { UsageError } from '../lib/util/errors.js';
import { type Config, getWorkflow, loadConfig, type Workflow } from '../orchestrator/config/config.js';
import { parseJson } from '../orchestrator/config/json-file.js';
import { buildWorkflowRequest, paramsSchema } from '../orchestrator/incidents/requests.js';
import { revertParamsSchema } from '../orchestrator/incidents/trigger.js';
import { listPipelineIds } from '../orchestrator/scans/projects.js';
import type { EndedRun } from '../orchestrator/store/run.js';
import { runDocument } from '../orchestrator/store/run-document.js';
import { revertRun } from './revert.js';
import { chooseExitCode, conclude, execute, followChain } from './shared/execute.js';
import { type RunOptions, withRunOptions } from './shared/options.js';
import { printRun } from './shared/print-run.js';
import { printJson } from './shared/terminal.js';

const EXAMPLES = `
Examples:
  midwatch run fix-broken-pipeline '{"pipeline_id": "12345"}'
  midwatch run code-smells`;

export function runCommand(): Command {
  return withRunOptions(new Command('run'))
    .argument('<WORKFLOW>', "the workflow's name")
    .argument('[PARAMS_JSON]', 'pipeline_id, and what is known of the failure; a scan needs none', '{}')
    .addHelpText('after', EXAMPLES)
    .action(async (name: string, json: string, options: RunOptions) => {
      const config = await loadConfig(options.config);
      const workflow = getWorkflow(config, name);
      if (workflow.kind === 'revert')
        return revertRun(config, workflow, parseJson(json, revertParamsSchema, 'PARAMS_JSON'), options);
      if (workflow.kind === 'scan' && /^\s*\{\s*\}\s*$/.test(json))
        return scanEvery(config, workflow, options);
      const params = parseJson(json, paramsSchema, 'PARAMS_JSON');
      const request = await buildWorkflowRequest(config, name, params, options);
      conclude(await followChain(await execute(request, config.limits), config, options), options);
    });
}

/** One project after another. As over HTTP, the JSON is the first run's, with all of them added. */
async function scanEvery(config: Config, workflow: Workflow, options: RunOptions): Promise<void> {
  const requests = await Promise.all(
    listPipelineIds(config, workflow).map((pipeline_id) =>
      buildWorkflowRequest(config, workflow.name, { pipeline_id }, options),
    ),
  );
  if (requests.length === 0)
    throw new UsageError(
      'There is no project to scan. Add one with `midwatch init`, or use `midwatch scan DIR`.',
    );
  const runs: EndedRun[] = [];
  for (const request of requests) {
    const run = await followChain(await execute(request, config.limits), config, options);
    runs.push(run);
    if (!options.json) printRun(run);
    if (run.report.stopped?.reason === 'cancel') break;
  }
  const documents = runs.map(runDocument);
  if (options.json) printJson({ ...documents[0], runs: documents });
  process.exitCode = Math.max(...runs.map((run) => chooseExitCode(run, options.failOn)));
}
