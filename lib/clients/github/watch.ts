import type { Octokit } from '@octokit/rest';
import { z } from 'zod';
import type { GithubRepo } from '../../contracts/run-spec.js';
import { githubClient, httpStatus, isForbidden } from './client.js';

const PAGE = 50;
const MAX_PAGES = 20;
const MAX_CACHED = 500;

/** Gitea gives times in its own zone. */
const time = z.string().transform((text) => new Date(text).toISOString());
const userSchema = z.object({ id: z.number(), login: z.string(), type: z.string().optional() }).nullish();
export type GithubUser = z.infer<typeof userSchema>;

const pullSchema = z.object({
  state: z.enum(['open', 'closed']),
  merged: z.boolean(),
  merged_at: time.nullish(),
  merged_by: userSchema,
  closed_at: time.nullish(),
  updated_at: time,
  merge_commit_sha: z.string().nullish(),
  comments: z.number().optional(),
  head: z.object({ sha: z.string() }),
  base: z.object({ ref: z.string() }),
});
export type GithubPullRequest = z.infer<typeof pullSchema>;

const commentSchema = z.object({
  id: z.number(),
  user: userSchema,
  body: z.string().nullish(),
  created_at: time,
  updated_at: time,
  path: z.string().optional(),
  diff_hunk: z.string().optional(),
});
export type GithubComment = z.infer<typeof commentSchema>;

const reviewSchema = z.object({
  id: z.number(),
  user: userSchema,
  body: z.string().nullish(),
  state: z.string(),
  submitted_at: time.nullish(),
  dismissed: z.boolean().optional(),
});
export type GithubReview = z.infer<typeof reviewSchema>;

const commitSchema = z.object({
  sha: z.string(),
  parents: z.array(z.object({ sha: z.string() })),
  commit: z.object({ message: z.string() }),
});

export type GithubWatch = ReturnType<typeof githubWatch>;

/** The dispatcher's API calls on an existing pull request: read it, comment on it and close it. */
export function githubWatch({ api_url, owner, repo }: GithubRepo, token: string, signal?: AbortSignal) {
  const client = githubClient(api_url, token, signal);
  const root = `/repos/${owner}/${repo}`;
  const get = cachedGet(client);

  async function list<T extends z.ZodType>(path: string, schema: T): Promise<z.output<T>[]> {
    const all: z.output<T>[] = [];
    for (let page = 1; page <= MAX_PAGES; page++) {
      // Gitea calls the size `limit`, and ignores it for some lists.
      const query = `per_page=${PAGE}&limit=${PAGE}&page=${page}`;
      const items = z.array(schema).parse(await get(`${root}${path}?${query}`));
      if (page > 1 && JSON.stringify(items[0]) === JSON.stringify(all[0])) break;
      all.push(...items);
      if (items.length !== PAGE) break;
    }
    return all;
  }

  return {
    pull: async (number: number) => pullSchema.parse(await get(`${root}/pulls/${number}`)),
    comments: (number: number) => list(`/issues/${number}/comments`, commentSchema),
    reviews: (number: number) => list(`/pulls/${number}/reviews`, reviewSchema),
    inlineComments: (number: number, review: number) =>
      list(`/pulls/${number}/reviews/${review}/comments`, commentSchema),

    /** GitHub gives it only with the issue, and Gitea not at all. */
    async readCloser(number: number): Promise<string | undefined> {
      const issue = z.object({ closed_by: userSchema }).parse(await get(`${root}/issues/${number}`));
      return issue.closed_by?.login;
    },

    async readBranchTip(branch: string): Promise<string> {
      const { commit } = z
        .object({ commit: z.object({ sha: z.string().optional(), id: z.string().optional() }) })
        .parse(await get(`${root}/branches/${encodeURIComponent(branch)}`));
      return z.string().parse(commit.sha ?? commit.id);
    },

    /** The subjects of the commits that a rebase would replay, oldest first, as `git log --format=%s` gives them. */
    async subjects(number: number): Promise<string[]> {
      const commits = await list(`/pulls/${number}/commits`, commitSchema);
      // GitHub lists the oldest first, and Gitea the newest.
      const isNewestFirst = commits[0]?.parents.some(({ sha }) => commits.some((other) => other.sha === sha));
      return (isNewestFirst ? commits.toReversed() : commits)
        .filter(({ parents }) => parents.length === 1)
        .map(({ commit }) => (commit.message.split(/\r?\n\s*\n/)[0] ?? '').trim().replace(/\s*\n/g, ' '));
    },

    /** Whether `ancestor` is in the history of `commit`. `undefined`: GitHub does not know that commit. */
    async containsCommit(commit: string, ancestor: string): Promise<boolean | undefined> {
      if (!/^[0-9a-f]{7,64}$/i.test(commit)) return undefined;
      if (ancestor.startsWith(commit.toLowerCase())) return true;
      try {
        const compared = await get(`${root}/compare/${commit}...${ancestor}?per_page=1`);
        return z.object({ total_commits: z.number() }).parse(compared).total_commits === 0;
      } catch (error) {
        if (isForbidden(error) || httpStatus(error) === 422) return undefined;
        throw error;
      }
    },

    /** `undefined`: this token lacks the permission to check. */
    async canWrite(login: string): Promise<boolean | undefined> {
      try {
        const answer = await get(`${root}/collaborators/${encodeURIComponent(login)}/permission`);
        const { permission } = z.object({ permission: z.string() }).parse(answer);
        return ['write', 'admin', 'owner'].includes(permission);
      } catch (error) {
        if (!isForbidden(error)) throw error;
        return httpStatus(error) === 404 ? false : undefined;
      }
    },

    async comment(issue_number: number, body: string): Promise<void> {
      // A retry after a lost reply would post it twice. The caller checks for the comment, then retries.
      await client.rest.issues.createComment({ owner, repo, issue_number, body, request: { retries: 0 } });
    },

    async close(pull_number: number): Promise<void> {
      await client.rest.pulls.update({ owner, repo, pull_number, state: 'closed' });
    },
  };
}

/** GitHub does not count a request that it answers with 304 against the quota. */
function cachedGet(client: Octokit) {
  const cache = new Map<string, { etag: string; data: unknown }>();
  return async (url: string): Promise<unknown> => {
    const known = cache.get(url);
    try {
      const headers = known ? { 'if-none-match': known.etag } : {};
      const response = await client.request({ method: 'GET', url, headers });
      const data: unknown = response.data;
      if (cache.size >= MAX_CACHED) cache.clear();
      if (response.headers.etag) cache.set(url, { etag: response.headers.etag, data });
      return data;
    } catch (error) {
      if (known && httpStatus(error) === 304) return known.data;
      throw error;
    }
  };
}
