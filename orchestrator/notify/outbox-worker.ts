import { setTimeout as sleep } from 'node:timers/promises';
import type { Kysely } from 'kysely';
import { errorMessage } from '../../lib/util/errors.js';
import type { Log } from '../../lib/util/log.js';
import { redact, redactAll } from '../../lib/util/secrets.js';
import { clip } from '../../lib/util/text.js';
import { backoff } from '../store/backoff.js';
import { noticeSchema } from '../store/notice.js';
import { type Channel, findDueNotice, type LeasedNotice, leaseNextNotice } from '../store/outbox.js';
import type { Tables } from '../store/tables.js';
import { type Notifier, RateLimited } from './notifier.js';

const POLL_MS = 250;
const FIRST_RETRY_MS = 1000;
const LONGEST_RETRY_MS = 300_000;

interface Options {
  db: Kysely<Tables>;
  log: Log;
  env: NodeJS.ProcessEnv;
  /** How long a worker that stops responding keeps a notice from the others. */
  leaseMs: number;
  now?: () => number;
}

interface ChannelState {
  channel: Channel;
  needs: string[];
  open(env: NodeJS.ProcessEnv, log: Log, now: () => number): Promise<Notifier>;
  notifier?: Notifier;
  pausedUntil?: number;
  hasWarned?: boolean;
  work?: Promise<void>;
}

const CHANNELS: ChannelState[] = [
  {
    channel: 'slack',
    needs: ['SLACK_BOT_TOKEN'],
    open: async (env, log, now) =>
      new (await import('./slack/slack-notifier.js')).SlackNotifier(env, log, now),
  },
  {
    channel: 'email',
    needs: ['SMTP_URL', 'MIDWATCH_EMAIL_FROM'],
    open: async (env, log) => new (await import('./email/email-notifier.js')).EmailNotifier(env, log),
  },
];

/** Empties the outbox. Any number of replicas may each run one. */
export class OutboxWorker {
  private readonly channels = CHANNELS.map((setup) => ({ ...setup }));
  private readonly now: () => number;

  constructor(private readonly options: Options) {
    this.now = options.now ?? Date.now;
  }

  /** Resolves when nothing is due; after `stop`, when what is in flight has ended. It never rejects. */
  async deliverDue(stop?: AbortSignal): Promise<void> {
    // While one channel is slow, the other keeps taking what arrives.
    do {
      const work = this.channels.map(
        (state) => (state.work ??= this.drain(state, stop).finally(() => (state.work = undefined))),
      );
      const all = Promise.all(work);
      await (stop?.aborted ? all : Promise.race([all, sleep(POLL_MS, undefined, { ref: false })]));
    } while (this.channels.some((state) => state.work !== undefined));
  }

  private async drain(state: ChannelState, stop?: AbortSignal): Promise<void> {
    const { db, log, env, leaseMs } = this.options;
    try {
      const missing = state.needs.filter((name) => !env[name]?.trim());
      if (missing.length > 0) {
        if (state.hasWarned || !(await findDueNotice(db, state.channel, this.now()))) return;
        state.hasWarned = true;
        return log('warn', `Notices for ${state.channel} wait in the outbox. Set ${missing.join(' and ')}.`);
      }
      while (!stop?.aborted && this.now() >= (state.pausedUntil ?? 0)) {
        const leased = await leaseNextNotice(db, state.channel, this.now, leaseMs);
        if (!leased) return;
        await leased.lease.keepDuring(db, () => this.deliver(state, leased));
      }
    } catch (error) {
      state.pausedUntil = this.now() + FIRST_RETRY_MS;
      log('error', 'Cannot use the outbox.', { channel: state.channel, error: errorMessage(error) });
    }
  }

  private async deliver(state: ChannelState, leased: LeasedNotice): Promise<void> {
    const { log, env } = this.options;
    try {
      state.notifier ??= await state.open(env, log, this.now);
      const notice = noticeSchema.parse(JSON.parse(leased.row.notice));
      const againAt = await state.notifier.deliver({
        notice: {
          ...redactAll(notice, env, { keepsPatches: false }),
          id: notice.id,
          audience: notice.audience,
        },
        memory: JSON.parse(leased.row.memory),
        remember: (memory) => leased.remember(memory),
      });
      await leased.finish(againAt);
    } catch (error) {
      const backOffMs = backoff(FIRST_RETRY_MS, leased.row.failures, LONGEST_RETRY_MS);
      const retryAt = this.now() + (error instanceof RateLimited ? error.waitMs : backOffMs);
      if (error instanceof RateLimited) state.pausedUntil = retryAt;
      log('warn', 'A notice was not delivered, and will be tried again.', {
        channel: state.channel,
        notice_id: leased.row.notice_id,
        error: clip(redact(errorMessage(error), env), 1000),
        retry_at: new Date(retryAt).toISOString(),
      });
      await leased.fail(retryAt);
    }
  }
}
