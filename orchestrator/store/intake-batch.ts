// Triggers that arrive together share one transaction, and a burst for open incidents takes as many statements as one.
import { setImmediate } from 'node:timers/promises';
import type { Kysely } from 'kysely';
import type { Incident } from './incident.js';
import { IncidentStore, listOpenIncidents } from './incident-store.js';
import { hashName } from './pull-requests.js';
import type { Tables } from './tables.js';
import { type StoreContext, type Transaction, withLock } from './transaction.js';

/** Other replicas wait while a batch is written. */
const MAX_BATCH = 50;
/** One trigger can open any number of incidents, and a statement takes only so many values. */
const MAX_UNWRITTEN = 50;

export interface BatchTransaction extends Transaction {
  /** An earlier delivery of the trigger, perhaps in this batch. */
  findTrigger(id: string): Tables['triggers'] | undefined;
  addTrigger(trigger: Tables['triggers']): void;
  /** Whether a pull request is waiting for this pipeline's results. */
  isWatched(pipelineId: string): boolean;
}

interface Entry {
  /** What to prefetch for one trigger. */
  keys: { trigger_id: string; pipeline_id: string; scope: string };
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
  await incidents.prefetch(batch.map(({ keys }) => keys.scope));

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

class CachedIncidentStore extends IncidentStore {
  private readonly open = new Map<string, Incident[]>();
  private readonly unwritten = new Map<string, Incident>();

  async prefetch(scopes: string[]): Promise<void> {
    for (const scope of scopes) this.open.set(scope, []);
    for (const incident of await listOpenIncidents(this.db, scopes))
      this.open.get(incident.scope)?.push(incident);
  }

  override async get(id: string): Promise<Incident> {
    return this.unwritten.get(id) ?? super.get(id);
  }

  override async listOpen(scope: string): Promise<Incident[]> {
    return this.open.get(scope)?.slice() ?? super.listOpen(scope);
  }

  override async save(incident: Incident): Promise<void> {
    const others = this.open.get(incident.scope)?.filter(({ id }) => id !== incident.id);
    if (others)
      this.open.set(incident.scope, incident.closed ? others : [incident, ...others].sort(byLatestAlert));
    this.unwritten.set(incident.id, incident);
    // A closed incident must free its cause for the next one, and a scope that is not cached is read from the store.
    if (incident.closed || !others || this.unwritten.size >= MAX_UNWRITTEN) await this.flush();
  }

  async flush(): Promise<void> {
    if (this.unwritten.size > 0) await this.write([...this.unwritten.values()]);
    this.unwritten.clear();
  }
}

function byLatestAlert(a: Incident, b: Incident): number {
  return Date.parse(b.last_alert_at) - Date.parse(a.last_alert_at);
}

export function listTriggersSince(db: Kysely<Tables>, time: string) {
  return db.selectFrom('triggers').select(['id', 'body']).where('received_at', '>', time).execute();
}
