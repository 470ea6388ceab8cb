// Turns a window of history into triggers.
import type { Log } from '../../../lib/util/log.js';
import type { Session } from '../../../lib/warehouses/snowflake/session.js';
import type { Config } from '../../config/config.js';
import { nodeName } from '../../incidents/cause.js';
import type { DispatcherApi } from '../../incidents/dispatcher-api.js';
import { FIX_WORKFLOW } from '../../incidents/requests.js';
import type { Conclusion, Trigger } from '../../incidents/trigger.js';
import { hashScope } from '../../store/incident.js';
import { listOpenIncidents } from '../../store/incident-store.js';
import { iso } from '../../store/tables.js';
import type { StoreContext } from '../../store/transaction.js';
import { snowflakeSettings } from './account.js';
import { endTime, type Execution, hasFailed, queryDynamicUpstream } from './history.js';
import { isRetryable, retry } from './retries.js';
import { isSuspendedTable, resumeTable, tableSuspension, taskSuspension, withResume } from './suspensions.js';
import { findGraphRoot } from './task-graphs.js';
import { describeTaskRun } from './task-run.js';
import { formatError, triage } from './triage.js';
import { findOwningPipeline, type ListedObject } from './watched.js';

export interface WatchContext {
  config: Config;
  stores: StoreContext;
  dispatcherApi: DispatcherApi;
  log: Log;
}

interface HistoryWindow {
  /** In the order in which they ended. */
  executions: Execution[];
  /** What ended before this has been reported, or came before midwatch. */
  newFrom: number;
  objects: ListedObject[];
}

export async function reportExecutions(
  watch: WatchContext,
  session: Session,
  window: HistoryWindow,
  signal?: AbortSignal,
) {
  const { config, dispatcherApi } = watch;
  const recent = window.executions.filter((execution) => endTime(execution) >= window.newFrom);
  const lastSuccess = new Map(
    recent.filter(({ state }) => state === 'SUCCEEDED').map((execution) => [execution.node, execution]),
  );
  const hasRecovered = (execution: Execution) =>
    endTime(lastSuccess.get(execution.node) ?? execution) > endTime(execution);
  const failing = await loadFailingNodes(watch, window.objects);
  const skipped = recent.filter(({ state }) => state === 'UPSTREAM_FAILED');

  for (const execution of recent) {
    signal?.throwIfAborted();
    const pipeline = findOwningPipeline(config, execution);
    if (!pipeline) continue;
    if (hasFailed(execution)) {
      const conclusion = hasRecovered(execution)
        ? recoveredConclusion(execution)
        : await concludeFailure(watch, session, execution, window);
      const upstream = failedBefore(execution, window.executions);
      const trigger = toTrigger(execution, pipeline);
      // The query history is slow to read, so not for a repeat of a failure.
      const first = recent.find(
        ({ node, message }) => node === execution.node && message === execution.message,
      );
      if (!conclusion && first === execution)
        trigger.invocation.task_run = await describeTaskRun(session, execution, window.objects, signal);
      await dispatcherApi.accept({
        ...trigger,
        failures: [{ node: execution.node, error: formatError(execution), upstream }],
        conclusion,
        alert: hasRecovered(execution) ? undefined : await suspensionAlert(session, execution, window),
      });
      failing.set(nodeName(execution.node), pipeline);
    } else if (execution === lastSuccess.get(execution.node) && failing.delete(nodeName(execution.node))) {
      // Only a success that closes something is stored: an account can have thousands an hour.
      const passed = [execution.node];
      await dispatcherApi.accept({ ...toTrigger(execution, pipeline), status: 'succeeded', passed });
    }
  }

  // After the causes, since a skipped table's row can carry an earlier time than theirs.
  if (skipped.length === 0) return;
  const listUpstream = await queryDynamicUpstream(session, signal);
  for (const table of skipped.filter((execution) => !hasRecovered(execution))) {
    signal?.throwIfAborted();
    const upstream = listUpstream(table.node);
    const cause = upstream.findLast((node) => failing.has(nodeName(node)));
    const isFixed = upstream.some((node) => endTime(lastSuccess.get(node) ?? table) > endTime(table));
    const pipeline = cause ? failing.get(nodeName(cause)) : findOwningPipeline(config, table);
    if (!pipeline || (!cause && isFixed)) continue;
    const failure = { node: table.node, error: 'Not refreshed, because an upstream dynamic table failed.' };
    await dispatcherApi.accept({
      ...toTrigger(table, pipeline),
      failures: [cause ? { ...failure, upstream, is_victim: true } : failure],
      conclusion: cause ? undefined : upstreamConclusion(table, upstream, window.objects),
    });
  }
}

function toTrigger(execution: Execution, pipeline_id: string): Trigger {
  return {
    source: 'snowflake',
    workflow: FIX_WORKFLOW,
    pipeline_id,
    status: 'failed',
    key: execution.key,
    at: iso(endTime(execution)),
    failures: [],
    invocation: { started_at: iso(execution.run_id || execution.scheduled_ms) },
  };
}

/** The pipeline of each node that is the cause of an open incident. */
async function loadFailingNodes(
  { config, stores }: WatchContext,
  objects: ListedObject[],
): Promise<Map<string, string>> {
  const failing = new Map<string, string>();
  for (const pipeline of new Set(objects.flatMap((object) => findOwningPipeline(config, object) ?? []))) {
    for (const { causes } of await listOpenIncidents(stores.db, hashScope(FIX_WORKFLOW, pipeline)))
      for (const { node } of causes) failing.set(node, pipeline);
  }
  return failing;
}

/** A task's children do not run once it fails. A finalizer does, and may fail for that reason. */
function failedBefore(execution: Execution, all: Execution[]): string[] {
  if (!execution.graph_run_group_id) return [];
  return all
    .filter((other) => other.graph_run_group_id === execution.graph_run_group_id && hasFailed(other))
    .filter((other) => other.attempt_number === execution.attempt_number && other.node !== execution.node)
    .filter((other) => endTime(other) <= execution.scheduled_ms)
    .map(({ node }) => node);
}

async function concludeFailure(
  { config, stores }: WatchContext,
  session: Session,
  failed: Execution,
  { executions, objects }: HistoryWindow,
): Promise<Conclusion | undefined> {
  const object = objects.find(({ node }) => node === failed.node);
  const conclusion = triage(failed, object);
  if (conclusion && isSuspendedTable(failed.node, objects)) return withResume(conclusion, failed);
  const root = conclusion?.outcome === 'retry' && (await findGraphRoot(session, failed, objects));
  if (!conclusion || !root) return conclusion;
  const limit = snowflakeSettings(config).task_retries;
  if (limit === 0 || !isRetryable(failed, executions))
    return { ...conclusion, command: `EXECUTE ${root.kind} ${root.name} RETRY LAST;` };
  const done = await retry(session, stores, { root, failed, limit });
  return { ...conclusion, next_step: `${done} Its next success closes this incident.` };
}

function recoveredConclusion({ node }: Execution): Conclusion {
  return {
    outcome: 'nothing_to_do',
    title: `${node} failed, and has succeeded since`,
    root_cause:
      'It had succeeded again by the time that midwatch read the history, so no run looked for the cause.',
  };
}

function upstreamConclusion({ node }: Execution, upstream: string[], objects: ListedObject[]): Conclusion {
  const suspended = upstream.findLast((each) => isSuspendedTable(each, objects));
  const resume = suspended ? ` ${suspended} is suspended. Once it is fixed: ${resumeTable(suspended)}` : '';
  return {
    outcome: 'escalate',
    title: `${node} waits for an upstream dynamic table`,
    root_cause: 'The table that failed is in no pipeline, or failed before midwatch was watching.',
    next_step: `Read the refresh history of what it reads: ${upstream.slice(0, 20).join(', ') || 'its inputs'}.${resume}`,
  };
}

async function suspensionAlert(
  session: Session,
  failed: Execution,
  { executions, objects }: HistoryWindow,
): Promise<Trigger['alert']> {
  if (failed.state === 'FAILED_AND_AUTO_SUSPENDED')
    return taskSuspension(failed, await findGraphRoot(session, failed, objects));
  if (!isSuspendedTable(failed.node, objects)) return undefined;
  const last = executions.findLast((each) => each.node === failed.node && hasFailed(each));
  return last === failed ? tableSuspension(failed) : undefined;
}
