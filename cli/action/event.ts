import { readFile } from 'node:fs/promises';
import { z } from 'zod';
import { UsageError } from '../../lib/util/errors.js';
import type { GithubRepo } from '../../lib/contracts/run-spec.js';

const EVENTS = ['pull_request', 'pull_request_review'];

const runnerSchema = z.object({
  GITHUB_EVENT_PATH: z.string(),
  GITHUB_REPOSITORY: z.string().regex(/^[\w.-]+\/[\w.-]+$/),
  GITHUB_API_URL: z.url(),
  GITHUB_SERVER_URL: z.url(),
  GITHUB_RUN_ID: z.string(),
  RUNNER_TEMP: z.string(),
});

const sideSchema = z.object({
  sha: z.string().regex(/^[\da-f]{40,64}$/),
  ref: z.string(),
  /** `null`: a fork that has been deleted. */
  repo: z.object({ id: z.int() }).nullable(),
});
const eventSchema = z.object({
  action: z.string(),
  repository: z.object({ id: z.int(), default_branch: z.string() }),
  pull_request: z.object({
    number: z.int(),
    title: z.string(),
    html_url: z.url(),
    user: z.object({ id: z.int() }),
    base: sideSchema,
    head: sideSchema,
  }),
});

/** The pull request as it was when the workflow was triggered. */
export type PullRequestEvent = Awaited<ReturnType<typeof readEvent>>;

export async function readEvent(env: NodeJS.ProcessEnv) {
  const name = env.GITHUB_EVENT_NAME;
  if (name === 'pull_request_target') {
    throw new UsageError(
      "midwatch does not run on pull_request_target: a check runs the change's code, and that event would expose your secrets to a fork. Use pull_request.",
    );
  }
  const runner = runnerSchema.safeParse(env).data;
  if (!name || !runner) {
    throw new UsageError('This command is for a GitHub Actions runner. Elsewhere, use `midwatch check`.');
  }
  if (!EVENTS.includes(name)) {
    throw new UsageError(`The event ${name} has no pull request. Run this on ${EVENTS.join(' and ')}.`);
  }
  const event = eventSchema.safeParse(JSON.parse(await readFile(runner.GITHUB_EVENT_PATH, 'utf8'))).data;
  if (!event) throw new UsageError(`${runner.GITHUB_EVENT_PATH} does not describe a pull request.`);

  const { repository, pull_request: pullRequest } = event;
  const [owner = '', repo = ''] = runner.GITHUB_REPOSITORY.split('/');
  const site = `${runner.GITHUB_SERVER_URL}/${runner.GITHUB_REPOSITORY}`;
  return {
    ...pullRequest,
    action: event.action,
    github: { api_url: runner.GITHUB_API_URL, git_url: `${site}.git`, owner, repo } satisfies GithubRepo,
    isFork: pullRequest.head.repo?.id !== repository.id,
    isForDefaultBranch: pullRequest.base.ref === repository.default_branch,
    runUrl: `${site}/actions/runs/${runner.GITHUB_RUN_ID}`,
    tempDir: runner.RUNNER_TEMP,
  };
}
