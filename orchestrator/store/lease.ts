import { randomUUID } from 'node:crypto';
import { type Kysely, sql } from 'kysely';
import { iso, type Tables } from './tables.js';

export const NO_LEASE = { holder: null, held_until: null };

export function isUnleased(now: number) {
  return sql<boolean>`(held_until is null or held_until < ${iso(now)})`;
}

/**
 * One replica's expiring claim on rows. Take it by writing `columns()` in a conditional update, and write
 * the rows only `where(isHeld())`: a replica that has lost its lease then changes nothing.
 */
export class Lease {
  readonly holder = randomUUID();

  /** `rows` narrows each statement to a key, for a table with no index on `holder`. */
  constructor(
    private readonly table: 'runs' | 'outbox' | 'pull_requests',
    readonly ms: number,
    private readonly now: () => number,
    private readonly rows = sql`true`,
  ) {}

  columns(until = this.now() + this.ms) {
    return { holder: this.holder, held_until: iso(until) };
  }

  isHeld() {
    return sql<boolean>`(${this.rows} and holder = ${this.holder})`;
  }

  /** `false` when it holds no row any more. */
  async renew(db: Kysely<Tables>, until?: number): Promise<boolean> {
    const held = db.updateTable(this.table).where(this.isHeld());
    return (await held.set(this.columns(until)).executeTakeFirst()).numUpdatedRows > 0;
  }

  /** Renews it until `work` ends. A lost lease shows at the next write. */
  async keepDuring(db: Kysely<Tables>, work: () => Promise<void>): Promise<void> {
    const timer = setInterval(() => void this.renew(db).catch(() => {}), this.ms / 3);
    await work().finally(() => clearInterval(timer));
  }
}
