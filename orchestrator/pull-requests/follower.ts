import type { GithubWatch } from '../../lib/clients/github/watch.js';
import { errorMessage } from '../../lib/util/errors.js';
import type { Log } from '../../lib/util/log.js';
import { redact } from '../../lib/util/secrets.js';
import { DAY_MS, HOUR_MS } from '../../lib/util/time.js';
import type { Config } from '../config/config.js';
import { backoff } from '../store/backoff.js';
import { claimPoll } from '../store/polls.js';
import {
  type LeasedPullRequest,
  LeaseLost,
  listDuePolls,
  pollSoon,
  withDuePullRequest,
} from '../store/pull-request-polls.js';
import { type PullRequest, WATCH_MS } from '../store/pull-requests.js';
import { iso } from '../store/tables.js';
import type { StoreContext, Transaction } from '../store/transaction.js';
import { applySnapshot } from './advance.js';
import { commentMarker } from './feedback.js';
import { GithubClients } from './github-clients.js';
import { fetchSnapshot } from './snapshot.js';
import { notify, trackManualRuns } from './updates.js';

const GIVE_UP_MS = 30 * DAY_MS;
const MAX_QUIET_FAILURES = 5;

/** Polls each pull request that is due. It decides from what GitHub shows now, never from an event. */
export class Follower {
  private readonly clients: GithubClients;

  constructor(
    private readonly stores: StoreContext,
    private readonly config: Config,
    private readonly log: Log,
    env: NodeJS.ProcessEnv,
    private readonly signal?: AbortSignal,
  ) {
    this.clients = new GithubClients(env, signal);
  }

  async pollDue(): Promise<void> {
    const { db, now } = this.stores;
    if (await claimPoll(db, 'pull requests', now(), this.everyMs))
      await trackManualRuns(this.stores, this.config);
    const tips = new Map<string, Promise<string>>();
    for (const { run_id } of await listDuePolls(db, now())) {
      if (this.signal?.aborted) return;
      await withDuePullRequest(this.stores, run_id, async (leased) => {
        await this.poll(leased, tips);
        return this.nextPoll(leased.pr);
      });
    }
  }

  private get everyMs(): number {
    return this.stores.limits.pull_request_poll_seconds * 1000;
  }

  private async poll(leased: LeasedPullRequest, tips: Map<string, Promise<string>>): Promise<void> {
    const { github, busy_run_id, run_id } = leased.pr;
    try {
      const client = await this.clients.get(github);
      const snapshot = await fetchSnapshot(client, leased.pr, (branch) => {
        const key = `${github.git_url} ${branch}`;
        const tip = tips.get(key) ?? client.readBranchTip(branch);
        tips.set(key, tip);
        return tip;
      });
      await leased.update((pr, tx) => applySnapshot(tx, pr, snapshot, busy_run_id !== undefined));
      await this.writeToGithub(client, leased);
    } catch (error) {
      if (this.signal?.aborted || error instanceof LeaseLost) return;
      this.log('warn', 'Cannot follow a pull request', { run_id, error: errorMessage(error) });
      await leased.update((pr, tx) => recordFailure(tx, pr, error));
    }
  }

  /** A stored comment is deleted only once it is posted. After a crash in between, its marker prevents a repeat. */
  private async writeToGithub(client: GithubWatch, leased: LeasedPullRequest): Promise<void> {
    const { number, comments, closing, state } = leased.pr;
    const posted = comments.length > 0 ? await client.comments(number) : [];
    for (const { key, body } of comments) {
      const marker = commentMarker(key);
      if (!posted.some((comment) => comment.body?.startsWith(marker)))
        await notifyIfForbidden(leased, 'comment on', client.comment(number, `${marker}\n\n${body}`));
      await leased.update((pr) => void (pr.comments = pr.comments.filter((one) => one.key !== key)));
    }
    if (!closing || closing.is_done || state !== 'open') return;
    await notifyIfForbidden(leased, 'close', client.close(number));
    await leased.update((pr, { db, now }) => {
      pr.closing &&= { ...closing, is_done: true };
      return pollSoon(db, now, { run_id: pr.run_id });
    });
  }

  private nextPoll({ phase, state, closed_at, failures, comments }: PullRequest): string | null {
    const now = this.stores.now();
    const slowest = Math.max(HOUR_MS, this.everyMs);
    if (phase || comments.length > 0) return iso(now + backoff(this.everyMs, failures, slowest));
    const mayReopen = state !== 'merged' && closed_at !== null && Date.parse(closed_at) + WATCH_MS > now;
    return mayReopen ? iso(now + slowest) : null;
  }
}

async function recordFailure(tx: Transaction, pr: PullRequest, error: unknown): Promise<void> {
  pr.failures += 1;
  const since = pr.seen_at ?? (await tx.runs.get(pr.run_id)).created_at;
  if (Date.parse(since) + GIVE_UP_MS < tx.now) Object.assign(pr, { phase: null, comments: [] });
  if (pr.failures !== MAX_QUIET_FAILURES) return;
  const text = `midwatch cannot read the pull request, and keeps trying: ${redact(errorMessage(error))}`;
  await notify(tx, pr, { id: `${pr.run_id}-cannot-read`, text, url: pr.url });
}

async function notifyIfForbidden(
  leased: LeasedPullRequest,
  verb: 'comment on' | 'close',
  work: Promise<void>,
): Promise<void> {
  try {
    await work;
  } catch (error) {
    const { isForbidden } = await import('../../lib/clients/github/client.js');
    if (!isForbidden(error)) throw error;
    const why = verb === 'close' ? ', which its base no longer needs' : '';
    await leased.update((pr, tx) =>
      notify(tx, pr, {
        id: `${pr.run_id}-cannot-${verb.split(' ')[0]}`,
        title: `midwatch may not ${verb} a pull request`,
        text: `midwatch may not ${verb} its pull request${why}. Set GITHUB_COMMENT_TOKEN to a token with write access to pull requests.`,
        url: pr.url,
      }),
    );
  }
}
