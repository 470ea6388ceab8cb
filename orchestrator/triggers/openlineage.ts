import { z } from 'zod';
import { isNode, isSource, lenient } from '../../lib/dbt/artifacts.js';
import { parseJsonBody, validateInput } from '../http/body.js';
import { parseTime, type TriggerPayload, type TriggerSource } from './source.js';

const name = z.string().min(1);
const link = z.object({ run: z.object({ runId: name }), job: z.object({ name }) });
const runFacets = z.object({
  parent: lenient(link.extend({ root: lenient(link) })),
  errorMessage: lenient(z.object({ message: z.string() })),
});
const jobFacets = z.object({
  jobType: lenient(z.object({ integration: lenient(name), jobType: lenient(name) })),
  sourceCodeLocation: lenient(z.object({ version: name })),
});
/** Events about a dataset or a job alone have no run. */
const schema = z.object({
  eventTime: z.string(),
  eventType: z.string().nullish(),
  run: z.object({ runId: name, facets: lenient(runFacets) }).optional(),
  job: z.object({ name, facets: lenient(jobFacets) }).optional(),
});

const DBT_COMMAND = /^dbt-run-(?=.)/;
/** A parent's message when a child failed. It adds nothing. */
const SUMMARY = /^Command `dbt [\w -]+` failed at /;

export const openLineage: TriggerSource = {
  name: 'openlineage',
  // Clients add `api/v1/lineage` to the URL that they are given.
  paths: ['/v1/triggers/openlineage', '/v1/triggers/openlineage/api/v1/lineage', '/api/v1/lineage'],
  summary: 'Receive OpenLineage events',
  description: "The body is a run event, or a list of them. The pipeline is the top job's name.",
  schema,
  read(body) {
    const data = parseJsonBody(body);
    const events = Array.isArray(data) ? validateInput(z.array(schema), data) : [validateInput(schema, data)];
    return events.flatMap(parseEvent);
  },
};

function parseEvent({ eventTime, eventType, run, job }: z.output<typeof schema>): TriggerPayload[] {
  if (!run || !job) return [];
  const { parent, errorMessage } = run.facets ?? {};
  const { integration, jobType } = job.facets?.jobType ?? {};
  const isDbt = integration?.toUpperCase() === 'DBT';
  // Its model reports the same error, and dbt survives some failed queries.
  if (isDbt && jobType === 'SQL') return [];

  // With no root named, a model and its command must still agree on the pipeline.
  const top = parent?.root ?? (DBT_COMMAND.test(job.name) ? undefined : parent) ?? { run, job };
  const reading = {
    pipeline_id: top.job.name.replace(DBT_COMMAND, ''),
    at: parseTime(eventTime),
    failures: [],
    invocation: { commit: job.facets?.sourceCodeLocation?.version },
  };
  if (eventType === 'COMPLETE' && !parent)
    return [{ ...reading, status: 'succeeded', key: `${run.runId} passed` }];
  if (eventType !== 'FAIL') return [];

  const message = errorMessage?.message;
  if (isDbt && (isNode(job.name) || isSource(job.name))) {
    return [{ ...reading, status: 'failed', key: run.runId, failures: [{ node: job.name, error: message }] }];
  }
  // A task and the jobs above it share a key, so they are one trigger, with the first one's error.
  const parts = [parent && !isDbt && job.name, !SUMMARY.test(message ?? '') && message];
  const error = parts.filter(Boolean).join(': ') || undefined;
  return [{ ...reading, status: 'failed', key: top.run.runId, error }];
}
