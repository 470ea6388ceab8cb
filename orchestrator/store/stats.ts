import { countUndelivered } from './outbox.js';
import { countOpenPullRequests } from './pull-requests.js';
import { readBreaker, sumSpentToday } from './queue.js';
import { IS_LISTED_RUN } from './tables.js';
import type { StoreContext } from './transaction.js';

export async function queryStats({ db, now }: StoreContext) {
  const runs = db.selectFrom('runs').where(IS_LISTED_RUN);
  const total = db.fn.countAll().as('count');
  const groups = await runs.select(['state', 'outcome', total]).groupBy(['state', 'outcome']).execute();
  const oldest = await runs
    .select(db.fn.min<string | null>('created_at').as('created_at'))
    .where('state', '=', 'queued')
    .executeTakeFirstOrThrow();
  const incidents = await db
    .selectFrom('incidents')
    .select(total)
    .where('closed_at', 'is', null)
    .executeTakeFirstOrThrow();
  return {
    runs: groups.map((group) => ({ ...group, count: Number(group.count) })),
    open_incidents: Number(incidents.count),
    open_pull_requests: Object.values(await countOpenPullRequests(db)).reduce((sum, open) => sum + open, 0),
    oldest_queued_seconds: oldest.created_at ? (now() - Date.parse(oldest.created_at)) / 1000 : 0,
    spent_today_usd: await sumSpentToday(db, now()),
    breaker_open: (await readBreaker(db)).fault !== null,
    undelivered_notices: await countUndelivered(db),
  };
}
