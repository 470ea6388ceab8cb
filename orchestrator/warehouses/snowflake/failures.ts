// Turns a stretch of history into triggers.
import type { Log } from '../../../lib/util/log.js';
import type { Session } from '../../../lib/warehouses/snowflake/session.js';
import type { Config } from '../../config/config.js';
import type { DispatcherApi } from '../../incidents/dispatcher-api.js';
import { nodeName } from '../../incidents/cause.js';
import { type StoreContext, IncidentStore, scopeOf } from '../../store/incident-store.js';
import { FIX_WORKFLOW } from '../../dispatch/requests.js';
import { iso } from '../../store/tables.js';
import type { Conclusion, Trigger } from '../../incidents/trigger.js';
import { settingsOf } from './account.js';
import { dynamicUpstream, endOf, type Execution, hasFailed } from './history.js';
import { isRetryable, retry } from './retries.js';
import { errorOf, triage } from './triage.js';
import { type Listed, pipelineOf } from './watched.js';

export interface Watch {
  config: Config;
  stores: StoreContext;
  dispatcherApi: DispatcherApi;
  log: Log;
}

export interface Stretch {
  /** In the order in which they ended. */
  executions: Execution[];
  /** What ended before this has been reported, or came before midwatch. */
  newFrom: number;
  objects: Listed[];
}

export async function report(watch: Watch, session: Session, stretch: Stretch, signal?: AbortSignal) {
  const { config, dispatcherApi } = watch;
  const news = stretch.executions.filter((one) => endOf(one) >= stretch.newFrom);
  const lastSuccess = new Map(
    news.filter(({ state }) => state === 'SUCCEEDED').map((one) => [one.node, one]),
  );
  const hasRecovered = (one: Execution) => endOf(lastSuccess.get(one.node) ?? one) > endOf(one);
  const failing = await failingNodes(watch, stretch.objects);
  const victims = news.filter(({ state }) => state === 'UPSTREAM_FAILED');

  for (const one of news) {
    signal?.throwIfAborted();
    const pipeline = pipelineOf(config, one);
    if (!pipeline) continue;
    if (hasFailed(one)) {
      const conclusion = hasRecovered(one)
        ? recovered(one)
        : await conclusionOf(watch, session, one, stretch);
      await dispatcherApi.accept({
        ...triggerOf(one, pipeline),
        failures: [{ node: one.node, error: errorOf(one), upstream: failedBefore(one, stretch.executions) }],
        conclusion,
        alert: hasRecovered(one) ? undefined : suspension(one, stretch.objects),
      });
      failing.set(nodeName(one.node), pipeline);
    } else if (one === lastSuccess.get(one.node) && failing.delete(nodeName(one.node))) {
      // Only a success that closes something is stored: an account can have thousands an hour.
      await dispatcherApi.accept({ ...triggerOf(one, pipeline), status: 'succeeded', passed: [one.node] });
    }
  }

  // After the causes, since a victim's row can carry an earlier time than theirs.
  if (victims.length === 0) return;
  const upstreamOf = await dynamicUpstream(session, signal);
  for (const victim of victims.filter((one) => !hasRecovered(one))) {
    signal?.throwIfAborted();
    const upstream = upstreamOf(victim.node);
    const cause = upstream.findLast((node) => failing.has(nodeName(node)));
    const isFixed = upstream.some((node) => endOf(lastSuccess.get(node) ?? victim) > endOf(victim));
    const pipeline = cause ? failing.get(nodeName(cause)) : pipelineOf(config, victim);
    if (!pipeline || (!cause && isFixed)) continue;
    const failure = { node: victim.node, error: 'Not refreshed, because an upstream dynamic table failed.' };
    await dispatcherApi.accept({
      ...triggerOf(victim, pipeline),
      failures: [cause ? { ...failure, upstream, is_victim: true } : failure],
      conclusion: cause ? undefined : stranded(victim, upstream),
    });
  }
}

function triggerOf(one: Execution, pipeline_id: string): Trigger {
  return {
    source: 'snowflake',
    workflow: FIX_WORKFLOW,
    pipeline_id,
    status: 'failed',
    key: one.key,
    at: iso(endOf(one)),
    failures: [],
    invocation: { started_at: iso(one.run_id || one.scheduled_ms) },
  };
}

/** The pipeline of each node that is the cause of an open incident. */
async function failingNodes({ config, stores }: Watch, objects: Listed[]): Promise<Map<string, string>> {
  const incidentStore = new IncidentStore(stores.db, stores.limits, stores.now());
  const failing = new Map<string, string>();
  for (const pipeline of new Set(objects.flatMap((object) => pipelineOf(config, object) ?? []))) {
    for (const { causes } of await incidentStore.openIn(scopeOf(FIX_WORKFLOW, pipeline)))
      for (const { node } of causes) failing.set(node, pipeline);
  }
  return failing;
}

/** A task's children do not run once it fails. A finalizer does, and may fail for that reason. */
function failedBefore(one: Execution, all: Execution[]): string[] {
  if (!one.graph_run_group_id) return [];
  return all
    .filter((other) => other.graph_run_group_id === one.graph_run_group_id && hasFailed(other))
    .filter((other) => other.attempt_number === one.attempt_number && other.node !== one.node)
    .filter((other) => endOf(other) <= one.scheduled_ms)
    .map(({ node }) => node);
}

function rootOf({ root_task_id }: Execution, objects: Listed[]): string | undefined {
  return objects.find(({ id }) => id && id === root_task_id)?.node;
}

async function conclusionOf(
  { config, stores }: Watch,
  session: Session,
  failed: Execution,
  { executions, objects }: Stretch,
): Promise<Conclusion | undefined> {
  const conclusion = triage(
    failed,
    objects.find(({ node }) => node === failed.node),
  );
  const root = rootOf(failed, objects);
  if (conclusion?.outcome !== 'retry' || !root) return conclusion;
  const limit = settingsOf(config).task_retries;
  if (limit === 0 || !isRetryable(failed, executions))
    return { ...conclusion, command: `EXECUTE TASK ${root} RETRY LAST;` };
  const done = await retry(session, stores, { root, failed, limit });
  return { ...conclusion, next_step: `${done} Its next success closes this incident.` };
}

function recovered({ node }: Execution): Conclusion {
  return {
    outcome: 'nothing_to_do',
    title: `${node} failed, and has succeeded since`,
    root_cause:
      'It had succeeded again by the time that midwatch read the history, so no run looked for the cause.',
  };
}

function stranded({ node }: Execution, upstream: string[]): Conclusion {
  return {
    outcome: 'escalate',
    title: `${node} waits for an upstream dynamic table`,
    root_cause: 'The table that failed is in no pipeline, or failed before midwatch was watching.',
    next_step: `Read the refresh history of what it reads: ${upstream.slice(0, 20).join(', ') || 'its inputs'}.`,
  };
}

/** It comes after many failures, when the incident is old news. No fix works until someone resumes the task. */
function suspension(one: Execution, objects: Listed[]): Trigger['alert'] {
  if (one.state !== 'FAILED_AND_AUTO_SUSPENDED') return undefined;
  const root = rootOf(one, objects) ?? one.node;
  return {
    title: `Snowflake has suspended ${root}`,
    text: `${one.node} failed too many times in a row, so it no longer runs. Once it is mended: ALTER TASK ${root} RESUME;`,
  };
}
