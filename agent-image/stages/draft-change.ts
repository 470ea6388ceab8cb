import type { Proof } from '../../lib/contracts/proof.js';
import { refusalsOf } from '../guard/index.js';
import { blocked } from '../proof/prove.js';
import type { Edits } from '../repo/repository.js';
import type { Workspace } from '../workspace.js';
import { proofOf } from './check.js';

/** Proves a commit with these edits on top. They come from an agent, so the patch rules apply. */
export async function proveDraft(workspace: Workspace, head: string, edits: Edits): Promise<Proof> {
  const { repository, job } = workspace;
  const revision = await repository.edit(head, edits);
  const refusals = await refusalsOf(repository.git, head, revision, job.spec.pipeline.path);
  return refusals.length > 0 ? blocked('refused-patch', refusals) : proofOf(workspace, revision);
}
