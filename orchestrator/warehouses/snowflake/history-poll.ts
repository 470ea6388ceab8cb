import { z } from 'zod';
import type { Session } from '../../../lib/warehouses/snowflake/session.js';
import { readPollState, savePollState } from '../../store/polls.js';
import { iso } from '../../store/tables.js';
import { reportExecutions, type WatchContext } from './failures.js';
import { type ExecutionKind, hasFailed, isUnfinished, queryClock, queryExecutions } from './history.js';
import { findOwningPipeline, listObjects } from './watched.js';

const MINUTE_MS = 60_000;
/** Rows can appear a little late. A trigger's key makes one that is read twice count once. */
const OVERLAP_MS = 10 * MINUTE_MS;
/** The first read looks this far back for runs that are still going. */
const FIRST_LOOK_MS = 24 * 60 * MINUTE_MS;
/** Snowflake refuses a window that starts over 7 days ago. */
const KEPT_MS = (7 * 24 - 1) * 60 * MINUTE_MS;

const cursorSchema = z.object({
  /** When midwatch began to watch. What ended earlier is not reported. */
  since: z.number(),
  read_to: z.number(),
  /** Windows are on the time of scheduling, so a slow run holds this back until it ends. */
  read_from: z.number(),
});
type Cursor = z.infer<typeof cursorSchema>;

export function firstCursor(now: number): Cursor {
  return { since: now, read_to: now, read_from: now - FIRST_LOOK_MS };
}

/** Reports what has ended since the stored cursor. `false` when there was nothing to wake the warehouse for. */
export async function pollHistory(
  watch: WatchContext,
  session: Session,
  { name, kind }: { name: string; kind: ExecutionKind },
  signal?: AbortSignal,
): Promise<boolean> {
  const { config, stores, log } = watch;
  const { objects, watched, isTruncated } = await listObjects(session, config, kind, signal);
  if (watched === 0 && !isTruncated) return false;

  const cursor = cursorSchema.parse(await readPollState(stores.db, name));
  const to = await queryClock(session, signal);
  if (cursor.read_to < to - KEPT_MS)
    log('warn', 'Snowflake no longer has some history that was never read', {
      kind,
      from: iso(cursor.read_to),
    });
  const from = Math.min(Math.max(cursor.read_from, to - KEPT_MS), to - OVERLAP_MS);
  const onOverflow = (time: number) =>
    log('warn', 'One instant of history is over the row limit, so some of it is unread', {
      kind,
      at: iso(time),
    });
  const executions = await queryExecutions(session, kind, { from, to, onOverflow }, signal);

  const newFrom = Math.max(cursor.since, cursor.read_to - OVERLAP_MS);
  // Listed again, since the failure that suspends a table may have come after the first list.
  const isStale = kind === 'dynamic table' && executions.some(hasFailed);
  const latest = isStale ? (await listObjects(session, config, kind, signal)).objects : objects;
  await reportExecutions(watch, session, { executions, newFrom, objects: latest }, signal);
  const read_from = executions
    .filter((one) => isUnfinished(one) && findOwningPipeline(config, one))
    .reduce((earliest, { scheduled_ms }) => Math.min(earliest, scheduled_ms - 1), to - OVERLAP_MS);
  // Last, so that a crash reads the same window again.
  await savePollState(stores.db, name, { since: cursor.since, read_to: to, read_from });
  return true;
}
