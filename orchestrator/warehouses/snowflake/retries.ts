import { errorMessage } from '../../../lib/util/errors.js';
import { count } from '../../../lib/util/text.js';
import { DAY_MS } from '../../../lib/util/time.js';
import { type Session, SnowflakeError } from '../../../lib/warehouses/snowflake/session.js';
import { listTaskRetries, saveTaskRetry } from '../../store/polls.js';
import { hashParts, iso } from '../../store/tables.js';
import { type StoreContext, withLock } from '../../store/transaction.js';
import { type Execution, hasFailed, isUnfinished } from './history.js';
import type { GraphRoot } from './task-graphs.js';
import { triage } from './triage.js';

/** RETRY LAST re-runs every failed task of a graph's latest run. So this must be that run, and all its faults transient. */
export function isRetryable(failed: Execution, all: Execution[]): boolean {
  const graph = all.filter(
    ({ root_task_id, graph_id }) => root_task_id === failed.root_task_id && graph_id === failed.graph_id,
  );
  return graph.every((other) => {
    const isSameRun =
      other.graph_run_group_id === failed.graph_run_group_id &&
      other.attempt_number === failed.attempt_number;
    if (!isSameRun) return other.scheduled_ms < failed.scheduled_ms;
    if (isUnfinished(other) || other.state === 'FAILED_AND_AUTO_SUSPENDED' || other.state === 'CANCELLED')
      return false;
    return !hasFailed(other) || triage(other)?.outcome === 'retry';
  });
}

/** Re-runs a production graph at most once for each failed attempt, and says what happened. */
export async function retry(
  session: Session,
  stores: StoreContext,
  { root: { kind, name: root }, failed, limit }: { root: GraphRoot; failed: Execution; limit: number },
): Promise<string> {
  const id = hashParts(root, failed.graph_run_group_id ?? failed.run_id, failed.attempt_number);
  // Stored first: a crash may lose a retry, and never repeats one.
  const skipReason = await withLock(stores, async ({ db, now, time }) => {
    const earlier = await listTaskRetries(db, root, now - 8 * DAY_MS);
    if (earlier.some((row) => row.id === id))
      return `midwatch has already asked Snowflake to re-run ${root}.`;
    if (earlier.filter(({ at }) => at > iso(now - DAY_MS)).length >= limit)
      return `midwatch has re-run ${root} ${count(limit, 'time')} in a day, which is its limit.`;
    await saveTaskRetry(db, { id, task: root, at: time });
    return undefined;
  });
  if (skipReason) return skipReason;
  try {
    await session.execute(`execute ${kind.toLowerCase()} ${root} retry last`);
    return `midwatch re-ran ${root} from the task that failed.`;
  } catch (error) {
    if (!(error instanceof SnowflakeError)) throw error;
    return `Snowflake refused to re-run ${root}: ${errorMessage(error)}`;
  }
}
