// A run's own look at why a task failed, for when no trigger has said. ACCOUNT_USAGE lags by up to 45 minutes.
import { z } from 'zod';
import { queryFailedStatement } from '../../../lib/warehouses/snowflake/failed-statement.js';
import { type Session, SnowflakeError } from '../../../lib/warehouses/snowflake/session.js';
import type { TaskFailure } from '../../workspace.js';
import { objectKey } from './catalog/account-usage.js';

const SINCE = 'dateadd(day, -7, current_timestamp())';
const NAME = `upper(database_name || '.' || schema_name || '.' || name)`;
export const RECENT_QUERIES = `snowflake.account_usage.query_history where start_time >= ${SINCE}`;

const runSchema = z.object({
  task: z.string(),
  state: z.string().nullable(),
  query_id: z.string().nullable(),
  error_message: z.string().nullable(),
  scheduled_ms: z.coerce.number(),
});

/** The latest failure among those of the tasks whose last run failed. */
export async function queryTaskFailure(
  session: Session,
  tasks: string[],
  signal: AbortSignal,
): Promise<TaskFailure | undefined> {
  const runs = await session
    .records(
      `select ${NAME} as task, state, query_id, left(error_message, 4000) as error_message,
         date_part(epoch_millisecond, scheduled_time) as scheduled_ms
       from snowflake.account_usage.task_history
       where scheduled_time >= ${SINCE} and state not in ('SKIPPED', 'CANCELLED') and ${NAME} in (${tasks.map(() => '?').join(', ')})
       qualify row_number() over (partition by ${NAME} order by scheduled_time desc) = 1 order by scheduled_time desc`,
      runSchema,
      { binds: tasks.map((task) => objectKey(task)), signal },
    )
    .catch((error: unknown) => (error instanceof SnowflakeError ? [] : Promise.reject(error)));
  const failed = runs.find(({ state }) => state?.startsWith('FAILED'));
  if (!failed?.error_message) return undefined;
  const { task, query_id, error_message: error, scheduled_ms } = failed;
  const statement =
    query_id && (await queryFailedStatement(session, RECENT_QUERIES, { query_id, error }, signal));
  const at = new Date(scheduled_ms).toISOString();
  return { task, error, at, query_id: query_id ?? undefined, statement: statement || undefined };
}
