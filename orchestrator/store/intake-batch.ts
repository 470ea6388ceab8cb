// Triggers that arrive together share one transaction, and a burst for open incidents takes as many statements as one.
import { setImmediate } from 'node:timers/promises';
import type { Kysely } from 'kysely';
import { CachedIncidentStore } from './incident-cache.js';
import { hashName } from './pull-requests.js';
import type { Tables } from './tables.js';
import { type StoreContext, type Transaction, withLock } from './transaction.js';

/** Other replicas wait while a batch is written. */
const MAX_BATCH = 50;

export interface BatchTransaction extends Transaction {
  /** An earlier delivery of the trigger, perhaps in this batch. */
  findTrigger(id: string): Tables['triggers'] | undefined;
  addTrigger(trigger: Tables['triggers']): void;
  /** Whether a pull request is waiting for this pipeline's results. */
  isWatched(pipelineId: string): boolean;
}

interface Entry {
  /** What to prefetch for one trigger. */
  keys: { trigger_id: string; pipeline_id: string; incident_keys: string[] };
  /** Does the work, and returns a function that resolves its caller. */
  write: (tx: BatchTransaction) => Promise<() => void>;
  reject: (error: unknown) => void;
}

/** Like `withLock`, but calls that arrive together share one commit. `work` may be rolled back and run again. */
export function createBatcher(stores: StoreContext) {
  const queue: Entry[] = [];
  let isWriting = false;

  /** A batch that fails is retried in halves, until the bad entry fails alone. */
  async function commit(batch: Entry[]): Promise<void> {
    let hadLock = false;
    try {
      const resolvers = await withLock(stores, (tx) => {
        hadLock = true;
        return writeBatch(tx, batch);
      });
      for (const resolve of resolvers) resolve();
    } catch (error) {
      if (!hadLock || batch.length === 1) return batch.forEach(({ reject }) => reject(error));
      const half = Math.ceil(batch.length / 2);
      await commit(batch.slice(0, half));
      await commit(batch.slice(half));
    }
  }

  async function drain(): Promise<void> {
    isWriting = true;
    while (queue.length > 0) {
      // Lets the requests that have already arrived join.
      await setImmediate();
      await commit(queue.splice(0, MAX_BATCH));
    }
    isWriting = false;
  }

  return <T>(keys: Entry['keys'], work: (tx: BatchTransaction) => Promise<T>) =>
    new Promise<T>((resolve, reject) => {
      queue.push({ keys, write: (tx) => work(tx).then((result) => () => resolve(result)), reject });
      if (!isWriting) void drain();
    });
}

/** What is prefetched cannot go stale, since the transaction holds the lock. */
async function writeBatch(tx: Transaction, batch: Entry[]): Promise<(() => void)[]> {
  const { db } = tx;
  const ids = batch.map(({ keys }) => keys.trigger_id);
  const pipelines = batch.map(({ keys }) => hashName(keys.pipeline_id));
  const stored = await db.selectFrom('triggers').selectAll().where('id', 'in', ids).execute();
  const followed = db.selectFrom('pull_requests').select('pipeline').where('phase', 'is not', null);
  const watched = await followed.where('pipeline', 'in', pipelines).execute();
  const incidents = new CachedIncidentStore(db, tx.limits, tx.now);
  await incidents.listByKeys(batch.flatMap(({ keys }) => keys.incident_keys));

  const added: Tables['triggers'][] = [];
  const batchTx: BatchTransaction = {
    ...tx,
    incidents,
    findTrigger: (id) => stored.find((row) => row.id === id) ?? added.find((row) => row.id === id),
    addTrigger: (trigger) => void added.push(trigger),
    isWatched: (id) => watched.length > 0 && watched.map(({ pipeline }) => pipeline).includes(hashName(id)),
  };
  const resolvers = [];
  for (const { write } of batch) resolvers.push(await write(batchTx));
  await incidents.flush();
  if (added.length > 0) await db.insertInto('triggers').values(added).execute();
  return resolvers;
}

export function listTriggersSince(db: Kysely<Tables>, time: string) {
  return db.selectFrom('triggers').select(['id', 'body']).where('received_at', '>', time).execute();
}
