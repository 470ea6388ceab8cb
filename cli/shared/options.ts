import { type Command, InvalidArgumentError, Option } from 'commander';
import { parse } from 'yaml';
import { type Verdict, VERDICTS } from '../../lib/contracts/proof.js';
import { failureSchema } from '../../lib/contracts/run-spec.js';
import { WAREHOUSE_FORMATS } from '../../lib/warehouses/registry.js';
import type { Overrides } from '../../orchestrator/incidents/requests.js';

export interface RunOptions extends Overrides {
  config?: string;
  failOn?: Verdict;
  json?: boolean;
}

export const CONFIG_OPTION = [
  '--config <PATH>',
  'midwatch.json or its folder (default: $MIDWATCH_CONFIG, then ./midwatch.json)',
] as const;

/** The options of every command that starts a run. */
export function withRunOptions(command: Command): Command {
  return withProjectOptions(command)
    .option('--max-turns <N>', "the maximum number of model requests (default: the workflow's)", parseNumber)
    .option('--publish', 'push the branch and open the pull request on GitHub');
}

/** The options of every command that gives one verdict. */
export function withProjectOptions(command: Command, failOn?: Verdict): Command {
  return withWarehouseOptions(command)
    .addOption(
      new Option('--fail-on <VERDICT>', 'exit with 1 at this verdict or a worse one')
        .choices(VERDICTS)
        .default(failOn),
    )
    .option('--json', 'print one JSON document');
}

/** The options of every command that builds a project. */
export function withWarehouseOptions(command: Command): Command {
  return command
    .option('--timeout-minutes <N>', "the longest the run may take (default: the workflow's)", parseNumber)
    .option(
      '--warehouse <FILE>',
      `production's warehouse: ${WAREHOUSE_FORMATS}; a folder of SQL files needs it`,
    )
    .option(
      '--profiles-dir <DIR>',
      "the folder of dbt's profiles.yml (default: from the configuration, $DBT_PROFILES_DIR, the project, then ~/.dbt)",
    )
    .option('--target <NAME>', 'the dbt target that production runs')
    .option('--vars <YAML>', 'dbt variables, such as "{day: 2026-01-31}"', parseVars)
    .option(...CONFIG_OPTION);
}

export function parseNumber(text: string): number {
  if (!/^-?(\d+\.?\d*|\.\d+)$/.test(text.trim()))
    throw new InvalidArgumentError('Give a number, such as 10.');
  return Number(text);
}

export function parseVars(text: string): RunOptions['vars'] {
  try {
    return failureSchema.shape.vars.parse(parse(text, { logLevel: 'error' }));
  } catch {
    throw new InvalidArgumentError('Give names and values as YAML or JSON, such as "{day: 2026-01-31}".');
  }
}
