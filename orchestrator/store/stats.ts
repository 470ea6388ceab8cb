import type { Stats } from '../incidents/dispatcher-api.js';
import { SCAN_CAUSE } from '../scans/requests.js';
import { undeliveredCount } from './outbox.js';
import { openPullRequests, spentToday } from '../dispatch/queue.js';
import { breakerOf } from '../dispatch/breaker.js';
import type { StoreContext } from './incident-store.js';

export async function statsOf({ db, now }: StoreContext): Promise<Stats> {
  const runs = db.selectFrom('runs').where('mode', '!=', 'recheck');
  const total = db.fn.countAll().as('count');
  const groups = await runs.select(['state', 'outcome', total]).groupBy(['state', 'outcome']).execute();
  const oldest = await runs
    .select('created_at')
    .where('state', '=', 'queued')
    .orderBy('id')
    .limit(1)
    .executeTakeFirst();
  const incidents = await db
    .selectFrom('incidents')
    .select(total)
    .where('closed_at', 'is', null)
    .where('cause', '!=', SCAN_CAUSE)
    .executeTakeFirstOrThrow();
  return {
    runs: groups.map((group) => ({ ...group, count: Number(group.count) })),
    open_incidents: Number(incidents.count),
    open_pull_requests: await openPullRequests(db),
    oldest_queued_seconds: oldest ? (now() - Date.parse(oldest.created_at)) / 1000 : 0,
    spent_today_usd: await spentToday(db, now()),
    breaker_open: (await breakerOf({ tx: db })).fault !== null,
    undelivered_notices: await undeliveredCount(db),
  };
}
