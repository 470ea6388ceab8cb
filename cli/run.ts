import { Command } from 'commander';
import { loadConfig } from '../orchestrator/config/config.js';
import { parseJson } from '../orchestrator/config/json-file.js';
import { paramsSchema, workflowRequest } from '../orchestrator/requests.js';
import { conclude, execute } from './execute.js';
import { type RunOptions, withRunOptions } from './run-options.js';

const EXAMPLE = `
Example:
  midwatch run fix-broken-pipeline '{"pipeline_id": "12345"}'`;

export function runCommand(): Command {
  return withRunOptions(new Command('run'))
    .description('run a workflow on a pipeline from midwatch.json')
    .argument('<WORKFLOW>', "the workflow's name")
    .argument('<PARAMS_JSON>', 'pipeline_id, and what is known of the failure')
    .addHelpText('after', EXAMPLE)
    .action(async (workflow: string, json: string, options: RunOptions) => {
      const params = parseJson(json, paramsSchema, 'PARAMS_JSON');
      const request = await workflowRequest(await loadConfig(options.config), workflow, params, options);
      conclude(await execute(request), options);
    });
}
