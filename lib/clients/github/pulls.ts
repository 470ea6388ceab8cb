import { z } from 'zod';
import type { GithubRepo } from '../../contracts/run-spec.js';
import { Outage } from '../../util/errors.js';
import { githubClient, httpStatus } from './client.js';

const sideSchema = z.object({
  ref: z.string(),
  label: z.string().nullish(),
  repo: z.object({ id: z.number() }).nullish(),
});
const pullSchema = z.object({
  number: z.int(),
  html_url: z.string(),
  state: z.string().optional(),
  user: z.object({ login: z.string() }).nullish(),
  head: sideSchema,
  base: sideSchema,
});
export type ListedPullRequest = z.infer<typeof pullSchema>;

type Description = { title: string; body: string };

/** One repository's pull requests. */
export function githubPulls({ api_url, owner, repo }: GithubRepo, token: string, signal?: AbortSignal) {
  const client = githubClient(api_url, token, signal);
  const { pulls } = client.rest;

  /** Closed ones count too: a fix that was rejected must not be proposed again. */
  async function find(branch: string): Promise<ListedPullRequest | undefined> {
    const query = { owner, repo, head: `${owner}:${branch}`, state: 'all', per_page: 100 } as const;
    for await (const { data } of client.paginate.iterator(pulls.list, query)) {
      // Gitea ignores the `head` filter, and keeps a deleted branch's name only as the label.
      const page = z.array(pullSchema).parse(data);
      const pull = page.find(
        ({ head, base }) => [head.ref, head.label].includes(branch) && head.repo?.id === base.repo?.id,
      );
      if (pull) return pull;
    }
    return undefined;
  }

  /** Those from the repository's own branches into `base`. */
  async function listOpen(base: string): Promise<ListedPullRequest[]> {
    const all = await client.paginate(pulls.list, { owner, repo, base, state: 'open', per_page: 100 });
    // Gitea ignores the `base` filter.
    return z
      .array(pullSchema)
      .parse(all)
      .filter((pull) => pull.base.ref === base && pull.head.repo?.id === pull.base.repo?.id);
  }

  async function open(pull: Description & { head: string; base: string }): Promise<ListedPullRequest> {
    try {
      return pullSchema.parse((await pulls.create({ owner, repo, ...pull })).data);
    } catch (error) {
      // A duplicate of this Job, or an attempt whose reply was lost, may have opened it. Gitea returns 409 for that.
      const mayExist = error instanceof Outage || [409, 422].includes(httpStatus(error) ?? 0);
      const existing = mayExist && (await find(pull.head));
      if (existing) return existing;
      throw error;
    }
  }

  /** Takes `login` and `org/team` names, and returns those that could not be asked. It never throws. */
  async function requestReviews(pull: ListedPullRequest, names: string[]): Promise<string[]> {
    if (names.length === 0) return [];
    try {
      await pulls.requestReviewers({
        owner,
        repo,
        pull_number: pull.number,
        reviewers: names.filter((name) => !name.includes('/')),
        team_reviewers: names.flatMap((name) => name.split('/').slice(1)),
      });
      return [];
    } catch (error) {
      // One bad name fails the whole request, so the others are asked one by one.
      if (names.length === 1 || ![404, 422].includes(httpStatus(error) ?? 0)) return names;
      const failed: string[] = [];
      for (const name of names) failed.push(...(await requestReviews(pull, [name])));
      return failed;
    }
  }

  async function update({ number }: ListedPullRequest, text: Description): Promise<void> {
    await pulls.update({ owner, repo, pull_number: number, ...text });
  }

  return { find, listOpen, open, update, requestReviews };
}
