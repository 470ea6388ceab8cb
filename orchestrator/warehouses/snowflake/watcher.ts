import { setTimeout as sleep } from 'node:timers/promises';
import { errorMessage } from '../../../lib/util/errors.js';
import { redact } from '../../../lib/util/secrets.js';
import { HOUR_MS } from '../../../lib/util/time.js';
import { type Session, SnowflakeError } from '../../../lib/warehouses/snowflake/session.js';
import { getWorkflow } from '../../config/config.js';
import { FIX_WORKFLOW } from '../../incidents/requests.js';
import { backoff } from '../../store/backoff.js';
import { enqueueNotice } from '../../store/outbox.js';
import { claimPoll, ensurePoll } from '../../store/polls.js';
import { withLock } from '../../store/transaction.js';
import { logIn, snowflakeSettings } from './account.js';
import type { WatchContext } from './failures.js';
import type { ExecutionKind } from './history.js';
import { firstCursor, pollHistory } from './history-poll.js';
import { RequestTable } from './requests.js';
import { sweepAsDispatcher } from './sweeper.js';
import { watchesHistory } from './watched.js';

/** How often a replica asks the store whether a shared poll is due. */
const CLAIM_EVERY_MS = 10_000;
const MAX_BACKOFF_MS = 15 * 60_000;
const FAILURES_BEFORE_ALERT = 3;
const KINDS: ExecutionKind[] = ['task', 'dynamic table'];

/** The dispatcher's polls of one account, over one session. */
export class Watcher {
  private session?: Promise<Session>;
  private readonly requests: RequestTable;

  constructor(
    private readonly watch: WatchContext,
    private readonly env: NodeJS.ProcessEnv,
  ) {
    this.requests = new RequestTable(watch.config, watch.dispatcherApi);
  }

  async run(signal: AbortSignal): Promise<void> {
    const { config, log } = this.watch;
    const { account, request_seconds, history_minutes } = snowflakeSettings(config);
    const historyMs = watchesHistory(config) ? history_minutes * 60_000 : 0;
    await this.start();
    log('info', 'Watching Snowflake', { account, request_seconds, history_minutes: historyMs / 60_000 });
    await Promise.all([
      this.repeat('requests', request_seconds * 1000, signal, () => this.pollRequests(signal)),
      this.repeat('history', historyMs, signal, () => this.pollHistory(signal), { isShared: true }),
      this.repeat('sandboxes', HOUR_MS, signal, () => this.sweep(signal), { isShared: true }),
    ]);
    await this.close();
  }

  /** Stores the cursors before the first login, so that what fails while Snowflake is unreachable is not lost. */
  async start(): Promise<void> {
    const { db, now } = this.watch.stores;
    for (const kind of KINDS) await ensurePoll(db, this.pollName(kind), firstCursor(now()));
  }

  pollRequests(signal?: AbortSignal): Promise<void> {
    return this.withSession((session) => this.requests.poll(session, signal), signal);
  }

  async pollHistory(signal?: AbortSignal): Promise<void> {
    const problems: unknown[] = [];
    for (const kind of KINDS) {
      const poll = { name: this.pollName(kind), kind };
      await this.withSession((session) => pollHistory(this.watch, session, poll, signal), signal).then(
        // The warehouse is awake, so it costs little to read the requests in full.
        (hasWoken) => hasWoken && this.requests.invalidate(),
        (error: unknown) => problems.push(error),
      );
    }
    if (problems.length > 0) throw problems[0];
  }

  async sweep(signal?: AbortSignal): Promise<void> {
    const { config, stores, log } = this.watch;
    const sweep = (session: Session) =>
      sweepAsDispatcher(session, snowflakeSettings(config), stores.now(), signal);
    const schemas = await this.withSession(sweep, signal);
    if (schemas.length > 0) log('info', 'Dropped expired sandboxes', { schemas });
  }

  async close(): Promise<void> {
    const { session } = this;
    this.session = undefined;
    await (await session?.catch(() => undefined))?.close();
  }

  private pollName(poll: string): string {
    return `snowflake/${snowflakeSettings(this.watch.config).account?.toLowerCase()}/${poll}`;
  }

  /** A session can expire or break. The poll after that logs in again. */
  private async withSession<T>(work: (session: Session) => Promise<T>, signal?: AbortSignal): Promise<T> {
    const settings = snowflakeSettings(this.watch.config);
    const opening = (this.session ??= logIn(settings, 'dispatcher', this.env, signal));
    try {
      return await work(await opening);
    } catch (error) {
      const isSessionUsable = error instanceof SnowflakeError && !error.code.startsWith('39');
      if (!isSessionUsable && this.session === opening) await this.close();
      throw error;
    }
  }

  /** A shared poll is made by one replica each time. Failures back off, since each try may wake the warehouse. */
  private async repeat(
    name: string,
    everyMs: number,
    signal: AbortSignal,
    work: () => Promise<void>,
    { isShared = false } = {},
  ): Promise<void> {
    if (everyMs === 0) return;
    const { stores, log } = this.watch;
    const pauseMs = isShared ? Math.min(everyMs, CLAIM_EVERY_MS) : everyMs;
    let failures = 0;
    while (!signal.aborted) {
      try {
        if (!isShared || (await claimPoll(stores.db, this.pollName(name), stores.now(), everyMs))) {
          await work();
          failures = 0;
        }
      } catch (error) {
        if (signal.aborted) return;
        log('error', `Cannot poll Snowflake's ${name}`, { error: errorMessage(error) });
        if (++failures >= FAILURES_BEFORE_ALERT) await this.alert(name, error).catch(() => {});
      }
      const backoffMs = backoff(pauseMs, failures, Math.max(pauseMs, MAX_BACKOFF_MS));
      await sleep(backoffMs, undefined, { signal }).catch(() => {});
    }
  }

  /** Silence would look like healthy pipelines. One message a day for each poll. */
  private alert(name: string, error: unknown): Promise<void> {
    const { notifications, owner } = getWorkflow(this.watch.config, FIX_WORKFLOW);
    return withLock(this.watch.stores, (tx) =>
      enqueueNotice(tx, {
        kind: 'alert',
        id: `snowflake-${name}-${tx.time.slice(0, 10)}`,
        audience: { ...notifications, owner },
        title: `Cannot poll Snowflake's ${name}`,
        text: `${redact(errorMessage(error))}\nmidwatch keeps trying, and catches up when it can. Run \`midwatch doctor\`.`,
      }),
    );
  }
}
