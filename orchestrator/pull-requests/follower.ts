import { randomUUID } from 'node:crypto';
import { messageOf } from '../../lib/util/errors.js';
import type { GithubWatch } from '../../lib/clients/github/watch.js';
import type { Log } from '../../lib/util/log.js';
import { redact } from '../../lib/util/secrets.js';
import { DAY_MS, HOUR_MS } from '../../lib/util/time.js';
import type { Config } from '../config/config.js';
import { type StoreContext, type IncidentStore, withIncidentStore } from '../store/incident-store.js';
import { claimPoll } from '../store/polls.js';
import { iso } from '../store/tables.js';
import { trackUntrackedPulls } from './tracking.js';
import { advance } from './advance.js';
import { markerOf } from './feedback.js';
import { Forges } from './github-clients.js';
import { getPull, pollSoon, type Pull, pullOf, savePull, WATCH_MS } from '../store/pull-requests.js';
import { fetchSnapshot } from './snapshot.js';
import { tell } from './updates.js';

const GIVE_UP_MS = 30 * DAY_MS;
const MAX_QUIET_FAILURES = 5;

/** Another replica has taken the pull request over, so what this one saw is out of date. */
class LeaseLost extends Error {}

/** A replica's turn with one pull request. `change` is the only way to write it. */
interface Turn {
  pull: Pull;
  change(work: (pull: Pull, incidentStore: IncidentStore) => Promise<unknown> | void): Promise<Pull>;
}

/** Polls each pull request that is due. It decides from what the forge shows now, never from an event. */
export class Follower {
  private readonly forges: Forges;

  constructor(
    private readonly stores: StoreContext,
    private readonly config: Config,
    private readonly log: Log,
    env: NodeJS.ProcessEnv,
    private readonly signal?: AbortSignal,
  ) {
    this.forges = new Forges(env, signal);
  }

  async pollDue(): Promise<void> {
    const { db, now } = this.stores;
    if (await claimPoll(db, 'pull requests', now(), this.everyMs))
      await trackUntrackedPulls(this.stores, this.config);
    const due = db.selectFrom('pull_requests').select('run_id').where('poll_at', '<=', iso(now()));
    const tips = new Map<string, Promise<string>>();
    for (const { run_id } of await due.orderBy('poll_at').execute()) {
      if (this.signal?.aborted) return;
      await this.withTurn(run_id, (turn) => this.poll(turn, tips));
    }
  }

  private get everyMs(): number {
    return this.stores.limits.pull_request_poll_seconds * 1000;
  }

  private async poll(turn: Turn, tips: Map<string, Promise<string>>): Promise<void> {
    const { github, busy_run_id, run_id } = turn.pull;
    try {
      const forge = await this.forges.of(github);
      const snapshot = await fetchSnapshot(forge, turn.pull, (branch) => {
        const key = `${github.git_url} ${branch}`;
        const tip = tips.get(key) ?? forge.tipOf(branch);
        tips.set(key, tip);
        return tip;
      });
      await turn.change((pull, incidentStore) =>
        advance(incidentStore, pull, snapshot, busy_run_id !== undefined),
      );
      await this.write(forge, turn);
    } catch (error) {
      if (this.signal?.aborted || error instanceof LeaseLost) return;
      this.log('warn', 'Cannot follow a pull request', { run_id, error: messageOf(error) });
      await turn.change((pull, incidentStore) => noteFailure(incidentStore, pull, error));
    }
  }

  /** What is stored is posted, and forgotten only then. After a crash in between, the marker shows that it is there. */
  private async write(forge: GithubWatch, turn: Turn): Promise<void> {
    const { number, comments, closing, state } = turn.pull;
    const posted = comments.length > 0 ? await forge.comments(number) : [];
    for (const { key, body } of comments) {
      const marker = markerOf(key);
      if (!posted.some((comment) => comment.body?.startsWith(marker)))
        await unlessForbidden(turn, 'comment on', forge.comment(number, `${marker}\n\n${body}`));
      await turn.change((pull) => void (pull.comments = pull.comments.filter((one) => one.key !== key)));
    }
    if (!closing || closing.is_done || state !== 'open') return;
    await unlessForbidden(turn, 'close', forge.close(number));
    await turn.change((pull, { tx, now }) => {
      pull.closing &&= { ...closing, is_done: true };
      return pollSoon(tx, now).where('run_id', '=', pull.run_id).execute();
    });
  }

  /** Of several replicas, one gets it. A webhook that comes meanwhile still brings the next poll forward. */
  private async withTurn(id: string, use: (turn: Turn) => Promise<void>): Promise<void> {
    const { db, limits, now } = this.stores;
    const leaseMs = limits.failover_seconds * 1000;
    const holder = randomUUID();
    const planned = iso(now() + this.everyMs);
    const row = await db
      .updateTable('pull_requests')
      .set({ holder, held_until: iso(now() + leaseMs), poll_at: planned })
      .where('run_id', '=', id)
      .where('poll_at', '<=', iso(now()))
      .where((eb) => eb.or([eb('held_until', 'is', null), eb('held_until', '<', iso(now()))]))
      .returningAll()
      .executeTakeFirst();
    if (!row) return;
    const held = (on = db) =>
      on.updateTable('pull_requests').where('run_id', '=', id).where('holder', '=', holder);
    const renew = (on = db) =>
      held(on)
        .set({ held_until: iso(now() + leaseMs) })
        .executeTakeFirst();
    const renewal = setInterval(() => void renew().catch(() => {}), leaseMs / 3);
    const turn: Turn = {
      pull: pullOf(row),
      change: (work) =>
        withIncidentStore(this.stores, async (incidentStore) => {
          if (!(await renew(incidentStore.tx)).numUpdatedRows) throw new LeaseLost();
          const pull = await getPull(incidentStore.tx, id);
          await work(pull, incidentStore);
          await savePull(incidentStore.tx, pull);
          return (turn.pull = pull);
        }),
    };
    try {
      await use(turn);
      await held()
        .set({ poll_at: this.nextPoll(turn.pull) })
        .where('poll_at', '=', planned)
        .execute();
    } finally {
      clearInterval(renewal);
      await held().set({ holder: null, held_until: null }).execute();
    }
  }

  private nextPoll({ phase, state, closed_at, failures, comments }: Pull): string | null {
    const now = this.stores.now();
    const slowest = Math.max(HOUR_MS, this.everyMs);
    if (phase || comments.length > 0) return iso(now + Math.min(slowest, this.everyMs * 2 ** failures));
    const mayReopen = state !== 'merged' && closed_at !== null && Date.parse(closed_at) + WATCH_MS > now;
    return mayReopen ? iso(now + slowest) : null;
  }
}

async function noteFailure(incidentStore: IncidentStore, pull: Pull, error: unknown): Promise<void> {
  pull.failures += 1;
  const since = pull.seen_at ?? (await incidentStore.runs.get(pull.run_id)).created_at;
  if (Date.parse(since) + GIVE_UP_MS < incidentStore.now) Object.assign(pull, { phase: null, comments: [] });
  if (pull.failures !== MAX_QUIET_FAILURES) return;
  const text = `midwatch cannot read the pull request, and keeps trying: ${redact(messageOf(error))}`;
  await tell(incidentStore, pull.incident_id, { id: `${pull.run_id}-cannot-read`, text, url: pull.url });
}

async function unlessForbidden(turn: Turn, verb: 'comment on' | 'close', work: Promise<void>): Promise<void> {
  try {
    await work;
  } catch (error) {
    const { isForbidden } = await import('../../lib/clients/github/watch.js');
    if (!isForbidden(error)) throw error;
    const why = verb === 'close' ? ', which its base no longer needs' : '';
    await turn.change(({ incident_id, run_id, url }, incidentStore) =>
      tell(incidentStore, incident_id, {
        id: `${run_id}-cannot-${verb.split(' ')[0]}`,
        title: `midwatch may not ${verb} a pull request`,
        text: `midwatch may not ${verb} its pull request${why}. Set GITHUB_COMMENT_TOKEN to a token with write access to pull requests.`,
        url,
      }),
    );
  }
}
