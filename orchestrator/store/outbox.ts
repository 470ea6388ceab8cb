import { type Kysely, sql } from 'kysely';
import { z } from 'zod';
import { isUnleased, Lease, NO_LEASE } from './lease.js';
import { type Audience, type Notice, noticeSchema } from './notice.js';
import { iso, type Tables } from './tables.js';

const emailSchema = z.email();

export type Channel = Tables['outbox']['channel'];

/** The listed addresses, and the owner when that is one. */
export function listEmailRecipients({ email = [], owner = '' }: Audience): string[] {
  const addresses = [...email, owner].filter((address) => address && emailSchema.safeParse(address).success);
  return [...new Map(addresses.map((address) => [address.toLowerCase(), address])).values()];
}

export function listChannels(audience: Audience): Channel[] {
  const channels: Channel[] = [];
  if (audience.slack) channels.push('slack');
  if (listEmailRecipients(audience).length > 0) channels.push('email');
  return channels;
}

/** Call it in the transaction that makes the notice true. An unchanged notice changes nothing. */
export function enqueueNotice(tx: { db: Kysely<Tables>; now: number }, notice: Notice): Promise<void> {
  return enqueueNotices(tx.db, [notice], tx.now);
}

/** As `enqueueNotice`, in one statement. No two may have the same id. */
export async function enqueueNotices(db: Kysely<Tables>, notices: Notice[], now: number): Promise<void> {
  const time = iso(now);
  const rows = notices.flatMap((notice) =>
    listChannels(notice.audience).map((channel) => ({
      notice_id: notice.id,
      channel,
      // Parsing fixes the order of keys, so that equal notices are equal text.
      notice: JSON.stringify(noticeSchema.parse(notice)),
      version: 1,
      over_at: notice.kind !== 'incident' || notice.closed ? time : null,
      due_at: (notice.kind === 'incident' && notice.not_before) || time,
      failures: 0,
      memory: '{}',
    })),
  );
  if (rows.length === 0) return;
  await db
    .insertInto('outbox')
    .values(rows)
    .onConflict((conflict) =>
      conflict
        .columns(['notice_id', 'channel'])
        .doUpdateSet({
          notice: (row) => row.ref('excluded.notice'),
          over_at: (row) => row.ref('excluded.over_at'),
          version: sql`outbox.version + 1`,
          // An update keeps its position in the queue, and does not shorten a back-off.
          due_at: sql`case when outbox.failures > 0 or outbox.due_at < excluded.due_at
            then outbox.due_at else excluded.due_at end`,
        })
        .whereRef('outbox.notice', '!=', 'excluded.notice'),
    )
    .execute();
}

export async function countUndelivered(db: Kysely<Tables>): Promise<number> {
  const { count } = await db
    .selectFrom('outbox')
    .select((row) => row.fn.countAll().as('count'))
    .where('due_at', 'is not', null)
    .executeTakeFirstOrThrow();
  return Number(count);
}

/** Leases the row that has waited longest. Of several replicas, one gets it. */
export async function leaseNextNotice(
  db: Kysely<Tables>,
  channel: Channel,
  now: () => number,
  leaseMs: number,
) {
  for (;;) {
    const next = await findDueNotice(db, channel, now());
    if (!next) return undefined;
    const lease = new Lease('outbox', leaseMs, now, sql`notice_id = ${next.notice_id}`);
    const row = await db
      .updateTable('outbox')
      .set(lease.columns())
      .where('notice_id', '=', next.notice_id)
      .where(isDue(channel, now()))
      .returningAll()
      .executeTakeFirst();
    if (row) return wrapLeased(db, row, lease);
  }
}

export type LeasedNotice = ReturnType<typeof wrapLeased>;

function wrapLeased(db: Kysely<Tables>, row: Tables['outbox'], lease: Lease) {
  const held = db.updateTable('outbox').where(lease.isHeld());
  return {
    row,
    lease,
    async remember(memory: object): Promise<void> {
      const { numUpdatedRows } = await held.set({ memory: JSON.stringify(memory) }).executeTakeFirst();
      if (!numUpdatedRows) throw new Error('Another dispatcher has taken this notice over.');
    },
    /** Done, or done until `againAt`. A version that arrived meanwhile stays due. */
    async finish(againAt?: number): Promise<void> {
      const again = againAt === undefined ? null : iso(againAt);
      const due_at = sql<string | null>`case when version = ${row.version} then ${again} else due_at end`;
      await held.set({ due_at, failures: 0, ...NO_LEASE }).execute();
    },
    async fail(retryAt: number): Promise<void> {
      await held.set({ due_at: iso(retryAt), failures: row.failures + 1, ...NO_LEASE }).execute();
    },
  };
}

export function findDueNotice(db: Kysely<Tables>, channel: Channel, now: number) {
  const due = db.selectFrom('outbox').select('notice_id').where(isDue(channel, now));
  return due.orderBy('due_at').limit(1).executeTakeFirst();
}

function isDue(channel: Channel, now: number) {
  return sql<boolean>`channel = ${channel} and due_at <= ${iso(now)} and ${isUnleased(now)}`;
}
