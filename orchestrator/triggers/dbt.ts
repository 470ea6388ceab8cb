import { checked, jsonOf } from '../http/body.js';
import { runFromLog } from './dbt-log.js';
import { type DbtRun, dbtRunSchema, readingsOf } from './dbt-run.js';
import type { Source } from './source.js';

export const dbt: Source = {
  name: 'dbt',
  paths: ['/v1/triggers/dbt'],
  summary: "dbt's run_results.json, or its JSON log lines",
  schema: dbtRunSchema,
  read: (body) => readingsOf(parseDbtRun(body)),
};

function parseDbtRun(text: string): DbtRun {
  return runFromLog(text) ?? checked(dbtRunSchema, jsonOf(text));
}
