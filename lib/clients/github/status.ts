import type { Octokit } from '@octokit/rest';
import type { GithubRepo } from '../../contracts/run-spec.js';
import { clip } from '../../util/text.js';

const MAX_DESCRIPTION = 140;

export interface CommitStatus {
  state: 'pending' | 'success' | 'failure' | 'error';
  description: string;
}

/** It is safe to repeat: a commit shows only the latest status of each context. */
export async function postStatus(
  client: Octokit,
  { owner, repo }: GithubRepo,
  status: CommitStatus & { sha: string; context: string; target_url?: string },
): Promise<void> {
  // GitHub refuses four-byte characters here.
  const description = clip(status.description.replace(/[^\0-\uFFFF]/gu, ''), MAX_DESCRIPTION);
  await client.rest.repos.createCommitStatus({ owner, repo, ...status, description });
}
