// Chains, and the Slack clicks that approve them.
import type { Kysely } from 'kysely';
import { z } from 'zod';
import { IS_SERVICE_RUN, iso, type Tables } from './tables.js';

export const chainFactsSchema = z.object({
  decided_by: z.string().optional(),
  decided_at: z.string().optional(),
  feedback: z.string().optional(),
  next_run_id: z.string().optional(),
  /** Why it ended without a decision. */
  reason: z.string().optional(),
});

export type ChainRow = Tables['chains'];

export function findChainRow(db: Kysely<Tables>, runId: string): Promise<ChainRow | undefined> {
  return db.selectFrom('chains').selectAll().where('run_id', '=', runId).executeTakeFirst();
}

export function listWaitingChains(db: Kysely<Tables>): Promise<ChainRow[]> {
  return db.selectFrom('chains').selectAll().where('state', '=', 'waiting').orderBy('run_id').execute();
}

/** Those whose run has ended, whose approval has expired, or whose incident has closed. */
export function listDueChains(db: Kysely<Tables>, now: number): Promise<{ run_id: string }[]> {
  return db
    .selectFrom('chains')
    .innerJoin('runs', 'runs.id', 'chains.run_id')
    .leftJoin('incidents', (join) =>
      join.onRef('incidents.id', '=', 'runs.incident_id').on('audience', 'is', null),
    )
    .select('run_id')
    .where('chains.state', 'in', ['running', 'waiting'])
    .where((eb) =>
      eb.or([
        eb.and([eb('chains.state', '=', 'running'), eb('runs.settled', '=', 1), IS_SERVICE_RUN]),
        eb('chains.expires_at', '<=', iso(now)),
        eb.and([eb('chains.state', '=', 'waiting'), eb('incidents.closed_at', 'is not', null)]),
      ]),
    )
    .execute();
}

export async function saveChainRow(db: Kysely<Tables>, { run_id, ...row }: ChainRow): Promise<void> {
  await db.updateTable('chains').set(row).where('run_id', '=', run_id).execute();
}

/** A replay of a stored click changes nothing. */
export async function saveClick(db: Kysely<Tables>, click: Tables['slack_actions']): Promise<void> {
  await db
    .insertInto('slack_actions')
    .values(click)
    .onConflict((conflict) => conflict.doNothing())
    .execute();
}

export function listPendingClicks(db: Kysely<Tables>) {
  return db
    .selectFrom('slack_actions')
    .selectAll()
    .where('action', 'is not', null)
    .orderBy('received_at')
    .execute();
}

/** Also deletes the handled clicks from before `pruneBefore`. */
export async function markClickHandled(db: Kysely<Tables>, id: string, pruneBefore: number): Promise<void> {
  await db.updateTable('slack_actions').set({ action: null }).where('id', '=', id).execute();
  const handled = db.deleteFrom('slack_actions').where('action', 'is', null);
  await handled.where('received_at', '<', iso(pruneBefore)).execute();
}
