import { parseJsonBody, validateInput } from '../http/body.js';
import { parseLog } from './dbt-log.js';
import { dbtRunSchema, toTriggerPayloads } from './dbt-run.js';
import type { TriggerSource } from './source.js';

export const dbt: TriggerSource = {
  name: 'dbt',
  paths: ['/v1/triggers/dbt'],
  summary: 'Report a dbt invocation',
  description:
    "The body is dbt's `run_results.json` or `sources.json`, or the output of `dbt --log-format json`. The pipeline is the project's name.",
  schema: dbtRunSchema,
  read: (body) => toTriggerPayloads(parseLog(body) ?? validateInput(dbtRunSchema, parseJsonBody(body))),
};
