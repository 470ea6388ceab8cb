import { githubToken } from '../../lib/clients/github/auth.js';
import type { GithubWatch } from '../../lib/clients/github/watch.js';
import type { GithubRepo } from '../../lib/contracts/run-spec.js';

/** An App's token lasts an hour. */
const KEEP_MS = 45 * 60_000;

/** One client for each repository, so that its token and its cached responses are reused. */
export class GithubClients {
  private readonly known = new Map<string, { client: GithubWatch; until: number }>();

  constructor(
    private readonly env: NodeJS.ProcessEnv,
    private readonly signal?: AbortSignal,
  ) {}

  async get(repo: GithubRepo): Promise<GithubWatch> {
    const known = this.known.get(repo.git_url);
    if (known && known.until > Date.now()) return known.client;
    const token = await githubToken(repo, 'comment', this.env, this.signal);
    if (!token) throw new Error('The dispatcher has no GitHub credential. Set GITHUB_COMMENT_TOKEN.');
    const { githubWatch } = await import('../../lib/clients/github/watch.js');
    const client = githubWatch(repo, token, this.signal);
    this.known.set(repo.git_url, { client, until: Date.now() + KEEP_MS });
    return client;
  }
}
