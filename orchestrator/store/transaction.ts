import type { Kysely } from 'kysely';
import type { DispatchLimits } from '../config/schemas.js';
import { IncidentStore } from './incident-store.js';
import { RunStore } from './run-store.js';
import { iso, type Tables } from './tables.js';

export interface StoreContext {
  db: Kysely<Tables>;
  limits: DispatchLimits;
  now: () => number;
}

export interface Transaction {
  /** Pass it to the queries in this folder. */
  db: Kysely<Tables>;
  limits: DispatchLimits;
  /** When the lock was taken, in milliseconds and as ISO text. */
  now: number;
  time: string;
  runs: RunStore;
  incidents: IncidentStore;
}

/** Runs `work` in a transaction that holds the global lock, so that no other replica's can overlap it. */
export function withLock<T>(stores: StoreContext, work: (tx: Transaction) => Promise<T>): Promise<T> {
  return stores.db.transaction().execute(async (db) => {
    await db.updateTable('dispatch').set({ id: 1 }).execute();
    const { limits } = stores;
    const now = stores.now();
    const runs = new RunStore(db, () => now);
    return work({ db, limits, now, time: iso(now), runs, incidents: new IncidentStore(db, limits, now) });
  });
}
