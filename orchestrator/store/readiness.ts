import { randomBytes, randomUUID } from 'node:crypto';
import { dirname } from 'node:path';
import { type Kysely, PostgresAdapter, sql } from 'kysely';
import { FullDisk, isDiskFullError, isFull } from '../../lib/util/full-disk.js';
import { readBreaker } from './queue.js';
import type { Tables } from './tables.js';

/** Several pages, so that it needs new space where a small row would fit in a gap. */
const TRIAL_BYTES = 64_000;

export function isPostgresFull(error: unknown): boolean {
  return error instanceof Error && 'code' in error && error.code === '53100';
}

/**
 * Whether the store can take a trigger. A healthy one is only read. PostgreSQL's disk, or a quota, shows only
 * when a write fails, so from then on each check tries a write, until one succeeds.
 */
export function createReadiness(db: Kysely<Tables>) {
  let wasFull = false;
  return {
    noteError: (error: unknown): void => {
      wasFull ||= isPostgresFull(error) || isDiskFullError(error);
    },
    check: async (): Promise<void> => {
      await readBreaker(db);
      const folder = await findFolder(db);
      if (folder && (await isFull(folder))) throw new FullDisk(folder);
      if (!wasFull) return;
      await tryWriting(db);
      wasFull = false;
    },
  };
}

async function findFolder(db: Kysely<Tables>): Promise<string | undefined> {
  if (db.getExecutor().adapter instanceof PostgresAdapter) return undefined;
  const { rows } = await sql<{
    file: string;
  }>`select file from pragma_database_list where name = 'main'`.execute(db);
  return rows[0] && dirname(rows[0].file);
}

/** The row is dated so that the housekeeping removes it, should this process end first. */
async function tryWriting(db: Kysely<Tables>): Promise<void> {
  const row = {
    id: randomUUID(),
    received_at: '',
    body: randomBytes(TRIAL_BYTES / 2).toString('hex'),
    run_ids: '[]',
  };
  await db.insertInto('triggers').values(row).execute();
  await db.deleteFrom('triggers').where('id', '=', row.id).execute();
}
