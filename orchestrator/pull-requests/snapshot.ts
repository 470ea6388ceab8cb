// All the reading that one poll does. It happens outside any transaction, since GitHub can be slow.
import type { GithubPullRequest, GithubWatch } from '../../lib/clients/github/watch.js';
import { mergeSchema } from '../../lib/contracts/follow-up.js';
import type { PullRequest } from '../store/pull-requests.js';
import { type Discussion, readDiscussion } from './feedback.js';

export interface PullRequestSnapshot {
  /** Absent once it is known to be merged, since that cannot change. */
  found?: GithubPullRequest;
  /** The tip of the base branch, while it is open. */
  base?: string;
  read?: PullRequest['read'];
  discussion?: Discussion;
  merge?: PullRequest['merge'];
  /** Who has just merged or closed it. */
  closedBy?: string;
  /** For the commits that production has reported: whether each contains the merge, if GitHub knows. */
  containsMerge: Map<string, boolean | undefined>;
}

export async function fetchSnapshot(
  client: GithubWatch,
  pr: PullRequest,
  fetchTip: GithubWatch['readBranchTip'],
): Promise<PullRequestSnapshot> {
  const snapshot: PullRequestSnapshot = { containsMerge: new Map(), merge: pr.merge };
  if (pr.state !== 'merged') {
    const found = (snapshot.found = await client.pull(pr.number));
    if (found.state === 'open') snapshot.base = await fetchTip(found.base.ref);
    if (found.merged) snapshot.merge = await fetchMerge(client, pr.number, found);
    if (found.merged) snapshot.closedBy = found.merged_by?.login;
    // The name is only for display, so failing to read it must not hide that the pull request has closed.
    else if (found.state === 'closed' && pr.state === 'open' && !pr.closing)
      snapshot.closedBy = await client.readCloser(pr.number).catch(() => undefined);
    // Times have whole seconds, so a second read catches what arrived in the same second as the first.
    const stamp = `${found.updated_at} ${found.comments}`;
    const isSame = pr.read?.stamp === stamp;
    snapshot.read = { stamp, is_settled: isSame };
    if (!isSame || !pr.read?.is_settled) snapshot.discussion = await readDiscussion(client, pr);
  }
  if (!snapshot.merge) return snapshot;
  const merged = snapshot.merge.commit;
  for (const { commit, has_fix } of pr.results) {
    if (commit && has_fix === undefined && !snapshot.containsMerge.has(commit))
      snapshot.containsMerge.set(commit, merged ? await client.containsCommit(commit, merged) : undefined);
  }
  return snapshot;
}

export async function fetchMerge(client: GithubWatch, number: number, found: GithubPullRequest) {
  const commit = mergeSchema.shape.commit.safeParse(found.merge_commit_sha).data;
  return { commit, subjects: await client.subjects(number) };
}
