// Which run proposes a patch. Call these only inside `withLock`.
import type { Kysely } from 'kysely';
import type { Run } from './run.js';
import { hashParts, parseRun, type Tables } from './tables.js';

/** Gives the patch to this run, unless another is publishing it or has it open. Then it returns that run. */
export async function claimPatch(db: Kysely<Tables>, run: Run, patchId: string): Promise<Run | undefined> {
  const { pipeline, github, publish } = run.request;
  const repo = publish && github ? github.git_url.toLowerCase() : pipeline.repo;
  const patch_key = hashParts(repo, pipeline.branch, patchId);
  const rows = await db
    .selectFrom('runs')
    .leftJoin('pull_requests as pr', 'pr.run_id', 'runs.id')
    .leftJoin('incidents', 'incidents.id', 'runs.incident_id')
    .selectAll('runs')
    .select(['pr.state as pr_state', 'pr.number', 'pr.is_stale', 'incidents.closed_at'])
    .where('patch_key', '=', patch_key)
    .where('runs.id', '!=', run.id)
    .execute();
  const holder = rows.find(({ state, outcome, settled, pr_state, number, is_stale, closed_at }) => {
    if (state !== 'ended') return true;
    if (outcome !== 'pull_request') return false;
    // Nothing says when a local branch is merged, so it counts for as long as its incident is open.
    return !settled || (pr_state === 'open' && !is_stale && (number !== null || !closed_at));
  });
  if (holder) return parseRun(holder);
  await db.updateTable('runs').set({ patch_key }).where('id', '=', run.id).execute();
  return undefined;
}
