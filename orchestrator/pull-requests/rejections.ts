import type { Kysely } from 'kysely';
import type { RunRequest } from '../store/run.js';
import type { Tables } from '../store/tables.js';
import { keyOf, pullOf, pulls } from '../store/pull-requests.js';

const MAX_REMEMBERED = 200;

/** Adds the patches that people have closed or reverted on this pipeline, so that none is proposed again. */
export async function withRejections(db: Kysely<Tables>, request: RunRequest): Promise<RunRequest> {
  if (!['repair', 'diagnose', 'scan'].includes(request.mode ?? 'repair')) return request;
  const rows = await pulls(db)
    .where('pipeline', '=', keyOf(request.pipeline.id))
    .where((eb) => eb.or([eb('state', '=', 'closed'), eb('reverted_at', 'is not', null)]))
    .orderBy('run_id', 'desc')
    .limit(MAX_REMEMBERED)
    .execute();
  const patches = rows.map(pullOf).flatMap(({ kind, patch_ids }) => (kind === 'revert' ? [] : patch_ids));
  return patches.length > 0 ? { ...request, rejected_patches: [...new Set(patches)] } : request;
}
