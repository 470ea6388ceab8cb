import { createHash } from 'node:crypto';
import { type Context, Hono } from 'hono';
import { messageOf, UsageError } from '../../lib/util/errors.js';
import { saysDiskIsFull } from '../../lib/util/full-disk.js';
import type { Log } from '../../lib/util/log.js';
import { clip } from '../../lib/util/text.js';
import { type Config, workflowNamed } from '../config/config.js';
import { decodeText } from '../config/text-file.js';
import { runDocument, runSummary } from '../store/run-document.js';
import { isForEveryPipeline, requestTriggers } from '../triggers/generic.js';
import type { Source } from '../triggers/source.js';
import { SOURCES } from '../triggers/sources.js';
import type { Trigger } from '../incidents/trigger.js';
import { bearer } from '../http/auth.js';
import { checked, jsonOf, readBody } from '../http/body.js';
import { type DispatcherApi, KeyReusedError } from '../incidents/dispatcher-api.js';
import { type Counters, metricsText } from './metrics.js';
import { openApiDocument } from './openapi.js';
import { HttpError } from '../http/http-error.js';
import * as schemas from '../triggers/request-schemas.js';

export interface Services {
  dispatcherApi: DispatcherApi;
  config: Config;
  log: Log;
  env: NodeJS.ProcessEnv;
}

/** Each route names its own authentication, so that none leaks onto an app mounted beside these. */
export function routes(
  { dispatcherApi, config, log, env }: Services,
  token: string | undefined,
  counters: Counters,
) {
  const app = new Hono();
  const auth = bearer(token);

  async function accept(trigger: Trigger): Promise<string[]> {
    const { run_ids } = await dispatcherApi.accept(trigger).catch(storeFailed);
    counters.triggers.add({ source: trigger.source, status: trigger.status });
    return run_ids;
  }

  async function receive(c: Context, source: Source) {
    const query = checked(schemas.triggerQuerySchema, c.req.query());
    const workflow = workflowName(config, query.workflow);
    const bytes = await readBody(c);
    source.verify?.(bytes, c.req.header('authorization'), env);
    const readings = await source.read(await decodeText(bytes), { env, log });
    const triggers = readings.map((reading): Trigger => {
      const named = query.pipeline_id ?? reading.pipeline_id;
      if (!named) throw new HttpError(400, 'The payload names no pipeline. Add ?pipeline_id=ID to the URL.');
      const pipeline_id = clip(named, 2000);
      // One event may be sent to several pipelines or workflows, and is a trigger for each.
      const key = reading.key && hash([workflow, pipeline_id, reading.key]);
      const invocation = { ...reading.invocation, commit: query.commit || reading.invocation.commit };
      return { ...reading, source: source.name, workflow, pipeline_id, key, invocation };
    });
    if (triggers.length === 0) counters.triggers.add({ source: source.name, status: 'ignored' });
    const runIds: string[] = [];
    for (const trigger of triggers) runIds.push(...(await accept(trigger)));
    return c.json({ triggers: triggers.length, run_ids: [...new Set(runIds)] }, 202);
  }

  app.post('/v1/workflows/:name/runs', auth, async (c) => {
    const workflow = workflowName(config, c.req.param('name'));
    const key = checked(schemas.runHeadersSchema, c.req.header())['idempotency-key'];
    const params = jsonOf(await decodeText(await readBody(c)));
    const run_ids: string[] = [];
    for (const trigger of requestTriggers(config, workflow, params, key))
      run_ids.push(...(await accept(trigger)));
    const [run_id = null] = run_ids;
    if (run_id) c.header('Location', `/v1/runs/${run_id}`);
    return c.json(isForEveryPipeline(workflow, params) ? { run_id, run_ids } : { run_id }, 202);
  });

  for (const source of SOURCES) {
    if (!source.verify) app.on('POST', source.paths, auth);
    app.on('POST', source.paths, (c) => receive(c, source));
  }

  app.get('/v1/runs', auth, async (c) => {
    const { limit, before } = checked(schemas.pageQuerySchema, c.req.query());
    const found = await dispatcherApi.runs({ limit: limit + 1, before }).catch(storeFailed);
    const next = found.length > limit ? found[limit - 1]?.id : null;
    return c.json({ runs: found.slice(0, limit).map(runSummary), next });
  });

  app.get('/v1/runs/:id', auth, async (c) => {
    const id = schemas.runPathSchema.safeParse(c.req.param()).data?.id;
    const run = id && (await dispatcherApi.run(id).catch(storeFailed));
    if (!run) throw new HttpError(404, `There is no run "${clip(c.req.param('id'), 60)}".`);
    return c.json(runDocument(run));
  });

  app.get('/healthz', (c) => c.json({ status: 'ok' }));
  app.get('/readyz', async (c) => {
    await dispatcherApi.ping().catch(storeFailed);
    return c.json({ status: 'ok' });
  });
  app.get('/metrics', async (c) => {
    const stats = await dispatcherApi.stats().catch((error: unknown) => {
      log('error', 'The store gave no statistics', { error: messageOf(error) });
      return undefined;
    });
    return c.text(metricsText(stats, counters), 200, { 'Content-Type': 'text/plain; version=0.0.4' });
  });
  let openApi: object | undefined;
  app.get('/openapi.json', (c) => c.json((openApi ??= openApiDocument())));
  return app;
}

function workflowName(config: Config, typed: string): string {
  try {
    return workflowNamed(config, typed).name;
  } catch (error) {
    throw new HttpError(404, messageOf(error));
  }
}

function storeFailed(cause: unknown): never {
  if (cause instanceof UsageError) throw new HttpError(400, cause.message);
  if (cause instanceof KeyReusedError) {
    throw new HttpError(422, 'This Idempotency-Key was used with other parameters. Send a new key.');
  }
  const why = saysDiskIsFull(cause)
    ? "The store's disk is full: free some space under MIDWATCH_HOME."
    : 'The store is not available.';
  throw new HttpError(503, `${why} Send the request again.`, { cause });
}

function hash(parts: string[]): string {
  return createHash('sha256').update(JSON.stringify(parts)).digest('hex');
}
