import { createHmac } from 'node:crypto';
import { z } from 'zod';
import { lenient } from '../../lib/dbt/artifacts.js';
import { errorMessage } from '../../lib/util/errors.js';
import { isSameSecret } from '../http/auth.js';
import { parseJsonBody, validateInput } from '../http/body.js';
import { HttpError } from '../http/http-error.js';
import { exposuresSchema } from './dbt-exposures.js';
import { type DbtRun, dbtRunSchema, parentMapSchema, toTriggerPayloads } from './dbt-run.js';
import { parseTime, type SourceContext, type TriggerPayload, type TriggerSource } from './source.js';

/** dbt Cloud waits 10 seconds for an answer, and switches off a webhook that keeps missing that. */
const FETCH_MS = 6000;
const SUCCESS = 10;
const ERRORED = 20;

/** Digits only, since they go into a URL that receives the token. */
const id = z.union([z.string().regex(/^\d{1,20}$/, 'must be a number.'), z.int()], 'must be a number.');
const schema = z.object({
  accountId: id,
  eventType: z.string(),
  timestamp: z.string().optional(),
  data: z.object({
    jobId: id,
    runId: id,
    runStatus: lenient(z.string()),
    runStatusCode: lenient(z.coerce.number()),
  }),
});
const runSchema = z.object({
  data: z.object({
    git_sha: lenient(z.string()),
    run_steps: lenient(z.array(z.object({ index: z.int(), status: z.number() }))),
  }),
});

export const dbtCloud: TriggerSource = {
  name: 'dbt-cloud',
  paths: ['/v1/triggers/dbt-cloud'],
  summary: "Receive dbt Cloud's webhook",
  description:
    "For the event Run completed, signed with `MIDWATCH_DBT_CLOUD_SECRET`. The pipeline is the job's id.",
  schema,
  verify(body, authorization = '', env) {
    const secret = env.MIDWATCH_DBT_CLOUD_SECRET?.trim();
    if (!secret)
      throw new HttpError(401, 'The server has no MIDWATCH_DBT_CLOUD_SECRET to check the signature with.');
    if (isSameSecret(authorization.toLowerCase(), createHmac('sha256', secret).update(body).digest('hex')))
      return;
    throw new HttpError(401, "Authorization is not the body's signature under MIDWATCH_DBT_CLOUD_SECRET.");
  },
  async read(body, context) {
    const { accountId, eventType, timestamp, data } = validateInput(schema, parseJsonBody(body));
    const { jobId, runId, runStatus, runStatusCode } = data;
    const hasFailed = eventType === 'job.run.errored' || runStatusCode === ERRORED || runStatus === 'Errored';
    if (!hasFailed && runStatusCode !== SUCCESS && runStatus !== 'Success') return [];
    const path = `api/v2/accounts/${accountId}/runs/${runId}`;
    const details = { failures: [], invocation: {}, ...(await fetchDetails(path, hasFailed, context)) };
    const status = hasFailed ? 'failed' : 'succeeded';
    // The run's key, not the event's, so that "errored" and "completed" count once.
    return [{ ...details, pipeline_id: String(jobId), status, key: path, at: parseTime(timestamp) }];
  },
};

/** The commit and failures from dbt Cloud's API. If that is too slow, the trigger names only the pipeline. */
async function fetchDetails(
  path: string,
  hasFailed: boolean,
  { env, log }: SourceContext,
): Promise<Partial<TriggerPayload>> {
  const base = env.MIDWATCH_DBT_CLOUD_URL?.trim().replace(/(\/api\/v2)?\/*$/, '');
  const token = env.MIDWATCH_DBT_CLOUD_TOKEN?.trim();
  if (!base || !token) return {};
  const request = { headers: { authorization: `Bearer ${token}` }, signal: AbortSignal.timeout(FETCH_MS) };
  async function get<T extends z.ZodType>(rest: string, shape: T): Promise<z.output<T> | undefined> {
    try {
      const response = await fetch(`${base}/${path}/${rest}`, request);
      const text = await response.text();
      if (!response.ok) throw new Error(`HTTP ${response.status}`);
      return validateInput(shape, JSON.parse(text));
    } catch (error) {
      log('warn', 'dbt Cloud did not answer', { path: `${path}/${rest}`, error: errorMessage(error) });
      return undefined;
    }
  }

  const { git_sha: commit, run_steps } = (await get('?include_related=["run_steps"]', runSchema))?.data ?? {};
  if (!hasFailed) return { invocation: { commit } };
  const step = run_steps?.find(({ status }) => status === ERRORED);
  const query = step ? `?step=${step.index}` : '';
  const [run, manifest] = await Promise.all([
    get(`artifacts/run_results.json${query}`, dbtRunSchema),
    get(
      `artifacts/manifest.json${query}`,
      z.object({ parent_map: parentMapSchema, exposures: lenient(exposuresSchema) }),
    ),
  ]);
  // Results with no failure belong to another step.
  const findFailure = (results: DbtRun | undefined) =>
    results && toTriggerPayloads({ ...results, ...manifest }).find(({ status }) => status === 'failed');
  const reading = findFailure(run) ?? findFailure(await get(`artifacts/sources.json${query}`, dbtRunSchema));
  if (!reading) return { invocation: { commit } };
  return { ...reading, invocation: { ...reading.invocation, commit } };
}
