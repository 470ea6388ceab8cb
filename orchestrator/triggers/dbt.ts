import { checked, jsonOf } from '../http/body.js';
import { parseLog } from './dbt-log.js';
import { type DbtRun, dbtRunSchema, readingsOf } from './dbt-run.js';
import type { Source } from './source.js';

export const dbt: Source = {
  name: 'dbt',
  paths: ['/v1/triggers/dbt'],
  summary: 'Report a dbt invocation',
  description:
    "The body is dbt's `run_results.json`, or the output of `dbt --log-format json`. The pipeline is the project's name.",
  schema: dbtRunSchema,
  read: (body) => readingsOf(parseDbtRun(body)),
};

function parseDbtRun(text: string): DbtRun {
  return parseLog(text) ?? checked(dbtRunSchema, jsonOf(text));
}
