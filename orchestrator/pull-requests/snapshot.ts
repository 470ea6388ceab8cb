// All the reading that one poll does. It happens outside any transaction, since a forge can be slow.
import type { z } from 'zod';
import { mergeSchema } from '../../lib/contracts/follow-up.js';
import type { ForgePull, GithubWatch } from '../../lib/clients/github/watch.js';
import { type Discussion, readDiscussion } from './feedback.js';
import type { Pull } from '../store/pull-requests.js';

type Merge = z.infer<typeof mergeSchema>;

export interface PullRequestSnapshot {
  /** Absent once it is known to be merged, since that cannot change. */
  found?: ForgePull;
  /** The tip of the base branch, while it is open. */
  base?: string;
  read?: Pull['read'];
  discussion?: Discussion;
  merge?: Merge;
  /** For the commits that production has reported: whether each holds the merge, if the forge knows. */
  holds: Map<string, boolean | undefined>;
}

export async function fetchSnapshot(
  forge: GithubWatch,
  pull: Pull,
  tipOf: GithubWatch['tipOf'],
): Promise<PullRequestSnapshot> {
  const snapshot: PullRequestSnapshot = { holds: new Map(), merge: pull.merge };
  if (pull.state !== 'merged') {
    const found = (snapshot.found = await forge.pull(pull.number));
    if (found.state === 'open') snapshot.base = await tipOf(found.base.ref);
    if (found.merged) snapshot.merge = await mergeOf(forge, pull.number, found);
    // Times have whole seconds, so a second reading catches what came in the same one as the first.
    const stamp = `${found.updated_at} ${found.comments}`;
    const isSame = pull.read?.stamp === stamp;
    snapshot.read = { stamp, is_settled: isSame };
    if (!isSame || !pull.read?.is_settled) snapshot.discussion = await readDiscussion(forge, pull);
  }
  if (!snapshot.merge) return snapshot;
  const merged = snapshot.merge.commit;
  for (const { commit, has_fix } of pull.results) {
    if (commit && has_fix === undefined && !snapshot.holds.has(commit))
      snapshot.holds.set(commit, merged ? await forge.holds(commit, merged) : undefined);
  }
  return snapshot;
}

export async function mergeOf(forge: GithubWatch, number: number, found: ForgePull): Promise<Merge> {
  const commit = mergeSchema.shape.commit.safeParse(found.merge_commit_sha).data;
  return { commit, subjects: await forge.subjects(number) };
}
