import { createHmac, randomBytes } from 'node:crypto';
import type { Kysely } from 'kysely';
import type { Stage } from '../../lib/contracts/run-report.js';
import type { Tables } from './tables.js';

/** The token that is valid for one stage of one run. */
export type JobTokens = (runId: string, stage: Stage) => string;

/** The key is in the store, so that every replica and every restart accepts the same tokens. */
export async function openJobTokens(db: Kysely<Tables>): Promise<JobTokens> {
  await db
    .updateTable('dispatch')
    .set({ job_key: randomBytes(32).toString('hex') })
    .where('job_key', 'is', null)
    .execute();
  const { job_key } = await db
    .selectFrom('dispatch')
    .select('job_key')
    .$narrowType<{ job_key: string }>()
    .executeTakeFirstOrThrow();
  return (runId, stage) => createHmac('sha256', job_key).update(`${runId}/${stage}`).digest('hex');
}
