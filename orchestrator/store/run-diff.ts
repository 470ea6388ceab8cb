import type { Kysely } from 'kysely';
import { type Diff, diffSchema } from '../../lib/contracts/run-report.js';
import type { Tables } from './tables.js';

/** The patch of the run's pull request, if it has one. */
export async function loadDiff(db: Kysely<Tables>, id: string): Promise<Diff | undefined> {
  const { diff } = await db.selectFrom('runs').select('diff').where('id', '=', id).executeTakeFirstOrThrow();
  return diff ? diffSchema.parse(JSON.parse(diff)) : undefined;
}
