import type { Failure } from '../../../lib/contracts/run-spec.js';
import { queryFailedStatement } from '../../../lib/warehouses/snowflake/failed-statement.js';
import type { Session } from '../../../lib/warehouses/snowflake/session.js';
import { endTime, type Execution } from './history.js';
import type { ListedObject } from './watched.js';

/** A handler can run between the failure and the task's end. The row limit keeps the latest queries. */
const LOOK_BACK_MS = 3_600_000;
const MARGIN_MS = 5000;

/** What a Job cannot look up without delay, about a failed task that runs a procedure or a block. */
export async function describeTaskRun(
  session: Session,
  failed: Execution,
  objects: ListedObject[],
  signal?: AbortSignal,
): Promise<Failure['task_run']> {
  const { kind, node, query_id, query_text, message } = failed;
  if (kind !== 'task' || !/\b(call|begin|execute\s+immediate)\b/i.test(query_text ?? '')) return undefined;
  const call = query_id && message && { query_id, error: message };
  return {
    task: node,
    role: objects.find((object) => object.node === node)?.owner ?? undefined,
    query_id: query_id ?? undefined,
    statement: call
      ? await queryFailedStatement(session, recentQueries(endTime(failed)), call, signal)
      : undefined,
  };
}

/** The query history of the time before `end`. */
export function recentQueries(end: number): string {
  const [from, to] = [end - LOOK_BACK_MS, end + MARGIN_MS].map((ms) => `to_timestamp_ltz(${ms}, 3)`);
  return `table(snowflake.information_schema.query_history(end_time_range_start => ${from}, end_time_range_end => ${to}, result_limit => 10000))`;
}
