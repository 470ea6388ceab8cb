import { randomUUID } from 'node:crypto';
import { sql, type Kysely } from 'kysely';
import { z } from 'zod';
import { noticeSchema, type Audience, type Notice } from '../notify/notice.js';
import { iso, type Tables } from './tables.js';

const emailSchema = z.email();

export type Channel = 'slack' | 'email';

/** The latest version of one notice, on its way to one channel. */
export interface OutboxTable {
  notice_id: string;
  channel: Channel;
  notice: string;
  version: number;
  /** Null while an incident is open: pruning its row would start a second thread. */
  over_at: string | null;
  /** Null once this version is delivered. */
  due_at: string | null;
  /** In a row. */
  failures: number;
  /** What the channel has already sent, as JSON. */
  memory: string;
  holder: string | null;
  held_until: string | null;
}

/** The listed addresses, and the owner when that is one. */
export function recipientsOf({ email = [], owner = '' }: Audience): string[] {
  const addresses = [...email, owner].filter((address) => address && emailSchema.safeParse(address).success);
  return [...new Map(addresses.map((address) => [address.toLowerCase(), address])).values()];
}

export function channelsOf(audience: Audience): Channel[] {
  const channels: Channel[] = [];
  if (audience.slack) channels.push('slack');
  if (recipientsOf(audience).length > 0) channels.push('email');
  return channels;
}

/** Call it in the transaction that makes the notice true. An unchanged notice changes nothing. */
export function enqueueNotice(db: Kysely<Tables>, notice: Notice, now: number): Promise<void> {
  return enqueueNotices(db, [notice], now);
}

/** As `enqueueNotice`, in one statement. No two may have the same id. */
export async function enqueueNotices(db: Kysely<Tables>, notices: Notice[], now: number): Promise<void> {
  const time = iso(now);
  const rows = notices.flatMap((notice) =>
    channelsOf(notice.audience).map((channel) => ({
      notice_id: notice.id,
      channel,
      // Parsing fixes the order of keys, so that equal notices are equal text.
      notice: JSON.stringify(noticeSchema.parse(notice)),
      version: 1,
      over_at: notice.kind !== 'incident' || notice.closed ? time : null,
      due_at: time,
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
          // News keeps its place in the queue, and does not cut a back-off short.
          due_at: sql`case when outbox.failures > 0 or outbox.due_at < excluded.due_at
            then outbox.due_at else excluded.due_at end`,
        })
        .whereRef('outbox.notice', '!=', 'excluded.notice'),
    )
    .execute();
}

export async function undeliveredCount(db: Kysely<Tables>): Promise<number> {
  const { count } = await db
    .selectFrom('outbox')
    .select((row) => row.fn.countAll().as('count'))
    .where('due_at', 'is not', null)
    .executeTakeFirstOrThrow();
  return Number(count);
}

/** Forgets the delivered alerts and closed incidents from before that time. */
export async function pruneOutbox(db: Kysely<Tables>, beforeIso: string): Promise<void> {
  await db.deleteFrom('outbox').where('over_at', '<', beforeIso).where('due_at', 'is', null).execute();
}

export async function hasDue(db: Kysely<Tables>, channel: Channel, now: number): Promise<boolean> {
  return (await nextDue(db, channel, now)) !== undefined;
}

/** Takes the row that has waited longest. Of several replicas, one gets it. */
export async function claimDue(db: Kysely<Tables>, channel: Channel, now: number, leaseMs: number) {
  for (;;) {
    const next = await nextDue(db, channel, now);
    if (!next) return undefined;
    const row = await db
      .updateTable('outbox')
      .set({ holder: randomUUID(), held_until: iso(now + leaseMs) })
      .where('notice_id', '=', next.notice_id)
      .where(isFree(channel, now))
      .returningAll()
      .executeTakeFirst();
    if (row) return new Claim(db, row);
  }
}

/** A row that one courier holds. No write has any effect once another has taken it over. */
export class Claim {
  constructor(
    private readonly db: Kysely<Tables>,
    readonly row: OutboxTable,
  ) {}

  async renew(until: number): Promise<void> {
    await this.held()
      .set({ held_until: iso(until) })
      .execute();
  }

  async remember(memory: object): Promise<void> {
    const { numUpdatedRows } = await this.held()
      .set({ memory: JSON.stringify(memory) })
      .executeTakeFirst();
    if (!numUpdatedRows) throw new Error('Another dispatcher has taken this notice over.');
  }

  /** Done, or done until `againAt`. A version that arrived meanwhile stays due. */
  async finish(againAt?: number): Promise<void> {
    const again = againAt === undefined ? null : iso(againAt);
    const due_at = sql<string | null>`case when version = ${this.row.version} then ${again} else due_at end`;
    await this.held().set({ due_at, failures: 0, holder: null, held_until: null }).execute();
  }

  async fail(retryAt: number): Promise<void> {
    await this.held()
      .set({ due_at: iso(retryAt), failures: this.row.failures + 1, holder: null, held_until: null })
      .execute();
  }

  private held() {
    const { notice_id, channel, holder } = this.row;
    return this.db
      .updateTable('outbox')
      .where('notice_id', '=', notice_id)
      .where('channel', '=', channel)
      .where('holder', '=', holder);
  }
}

function nextDue(db: Kysely<Tables>, channel: Channel, now: number) {
  const due = db.selectFrom('outbox').select('notice_id').where(isFree(channel, now));
  return due.orderBy('due_at').limit(1).executeTakeFirst();
}

function isFree(channel: Channel, now: number) {
  return sql<boolean>`channel = ${channel} and due_at <= ${iso(now)}
    and (held_until is null or held_until < ${iso(now)})`;
}
