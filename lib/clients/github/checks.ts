import type { Octokit } from '@octokit/rest';
import { z } from 'zod';
import type { GithubRepo } from '../../contracts/run-spec.js';
import { clip } from '../../util/text.js';
import { githubClient, isForbidden } from './client.js';

const MAX_DESCRIPTION = 140;

/** `null`: the account has been deleted. */
const userSchema = z.object({ id: z.int(), login: z.string() }).nullable();
const commentSchema = z.object({
  id: z.int(),
  user: userSchema,
  body: z.string().default(''),
  html_url: z.string(),
});
export type Comment = z.infer<typeof commentSchema>;

const reviewSchema = z.object({
  id: z.int(),
  user: userSchema,
  state: z.string(),
  commit_id: z.string().nullable(),
  submitted_at: z.iso.datetime({ offset: true }).nullish(),
});
export type Review = z.infer<typeof reviewSchema>;

const pullSchema = z.object({
  state: z.enum(['open', 'closed']),
  merged: z.boolean(),
  merge_commit_sha: z.string().nullish(),
  merged_at: z.string().nullish(),
  merged_by: userSchema.optional(),
  head: z.object({ sha: z.string() }),
  base: z.object({ ref: z.string() }),
});
export type CurrentPullRequest = z.infer<typeof pullSchema>;

export type GithubChecks = ReturnType<typeof githubChecks>;

/** The API calls that a check makes on its pull request. Lists are read in full, since the last review decides. */
export function githubChecks(github: GithubRepo, token: string, number: number) {
  const { api_url, owner, repo } = github;
  const client = githubClient(api_url, token);
  const { issues, pulls, users } = client.rest;
  const issue = { owner, repo, issue_number: number };
  const pull = { owner, repo, pull_number: number };

  return {
    pull: async () => pullSchema.parse((await pulls.get(pull)).data),

    reviews: async () =>
      z.array(reviewSchema).parse(await client.paginate(pulls.listReviews, { ...pull, per_page: 100 })),

    comments: async () =>
      z.array(commentSchema).parse(await client.paginate(issues.listComments, { ...issue, per_page: 100 })),

    /** `undefined` for a workflow's or an App's token, which cannot look up its own login. */
    login: () =>
      users.getAuthenticated().then(
        ({ data }) => userSchema.parse(data)?.login,
        (error: unknown) => (isForbidden(error) ? undefined : Promise.reject(error)),
      ),

    async saveComment(body: string, comment_id?: number): Promise<Comment> {
      const { data } = await (comment_id
        ? issues.updateComment({ owner, repo, comment_id, body })
        : // A retry after a lost reply would post it twice.
          issues.createComment({ ...issue, body, request: { retries: 0 } }));
      return commentSchema.parse(data);
    },

    setStatus: (sha: string, context: string, status: CommitStatus, target_url: string) =>
      postStatus(client, github, { ...status, sha, context, target_url }),
  };
}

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
