import { Command } from 'commander';
import { loadConfig } from '../orchestrator/config/config.js';
import { buildDirectoryRequest } from '../orchestrator/incidents/requests.js';
import type { EndedRun } from '../orchestrator/store/run.js';
import { conclude, execute } from './shared/execute.js';
import { type RunOptions, withRunOptions } from './shared/options.js';

const EXAMPLES = `
Examples:
  midwatch fix analytics
  midwatch fix sql --warehouse prod.duckdb
  midwatch fix . --target prod --publish`;

export function fixCommand(): Command {
  return withRunOptions(new Command('fix'))
    .argument('<DIR>', 'a dbt project or a folder of SQL files, in a git checkout')
    .addHelpText('after', EXAMPLES)
    .action(async (dir: string, options: RunOptions) => conclude(await fixDirectory(dir, options), options));
}

/** Repairs the project in `dir` as it is committed, with progress on stderr. */
export async function fixDirectory(dir: string, options: RunOptions = {}): Promise<EndedRun> {
  const config = await loadConfig(options.config);
  return execute(await buildDirectoryRequest(config, dir, options), config.limits);
}
