import { setTimeout as sleep } from 'node:timers/promises';
import type { Kysely } from 'kysely';
import { messageOf } from '../../lib/util/errors.js';
import type { Log } from '../../lib/util/log.js';
import { redact, redactAll } from '../../lib/util/secrets.js';
import { clip } from '../../lib/util/text.js';
import { claimDue, hasDue, type Channel, type Claim } from '../store/outbox.js';
import type { Tables } from '../store/tables.js';
import { noticeSchema } from './notice.js';
import { RateLimited, type Notifier } from './notifier.js';

const POLL_MS = 250;
const FIRST_RETRY_MS = 1000;
const LONGEST_RETRY_MS = 300_000;

interface Options {
  db: Kysely<Tables>;
  log: Log;
  env: NodeJS.ProcessEnv;
  /** How long a silent courier keeps a notice from the others. */
  leaseMs: number;
  now?: () => number;
}

interface Route {
  channel: Channel;
  needs: string[];
  open(env: NodeJS.ProcessEnv, log: Log, now: () => number): Promise<Notifier>;
}

const ROUTES: Route[] = [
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

interface Lane extends Route {
  notifier?: Notifier;
  pausedUntil?: number;
  hasWarned?: boolean;
  work?: Promise<void>;
}

/** Empties the outbox. Any number of replicas may each run one. */
export class OutboxWorker {
  private readonly lanes: Lane[] = ROUTES.map((route) => ({ ...route }));
  private readonly now: () => number;

  constructor(private readonly options: Options) {
    this.now = options.now ?? Date.now;
  }

  /** Resolves when nothing is due; after `stop`, when what is in flight has ended. It never rejects. */
  async deliverDue(stop?: AbortSignal): Promise<void> {
    // While one channel is slow, the other keeps taking what arrives.
    do {
      const work = this.lanes.map(
        (lane) => (lane.work ??= this.drain(lane, stop).finally(() => (lane.work = undefined))),
      );
      const all = Promise.all(work);
      await (stop?.aborted ? all : Promise.race([all, sleep(POLL_MS, undefined, { ref: false })]));
    } while (this.lanes.some((lane) => lane.work !== undefined));
  }

  private async drain(lane: Lane, stop?: AbortSignal): Promise<void> {
    const { db, log, env, leaseMs } = this.options;
    try {
      const missing = lane.needs.filter((name) => !env[name]?.trim());
      if (missing.length > 0) {
        if (lane.hasWarned || !(await hasDue(db, lane.channel, this.now()))) return;
        lane.hasWarned = true;
        return log('warn', `Notices for ${lane.channel} wait in the outbox. Set ${missing.join(' and ')}.`);
      }
      while (!stop?.aborted && this.now() >= (lane.pausedUntil ?? 0)) {
        const claim = await claimDue(db, lane.channel, this.now(), leaseMs);
        if (!claim) return;
        await this.deliver(lane, claim);
      }
    } catch (error) {
      lane.pausedUntil = this.now() + FIRST_RETRY_MS;
      log('error', 'Cannot use the outbox.', { channel: lane.channel, error: messageOf(error) });
    }
  }

  private async deliver(lane: Lane, claim: Claim): Promise<void> {
    const { log, env, leaseMs } = this.options;
    // A lost lease shows at the next `remember`.
    const heartbeat = setInterval(() => void claim.renew(this.now() + leaseMs).catch(() => {}), leaseMs / 3);
    try {
      lane.notifier ??= await lane.open(env, log, this.now);
      const notice = noticeSchema.parse(JSON.parse(claim.row.notice));
      const againAt = await lane.notifier.deliver({
        notice: { ...redactAll(notice, env), id: notice.id, audience: notice.audience },
        memory: JSON.parse(claim.row.memory),
        remember: (memory) => claim.remember(memory),
      });
      await claim.finish(againAt);
    } catch (error) {
      const backOffMs = Math.min(FIRST_RETRY_MS * 2 ** claim.row.failures, LONGEST_RETRY_MS);
      const retryAt = this.now() + (error instanceof RateLimited ? error.waitMs : backOffMs);
      if (error instanceof RateLimited) lane.pausedUntil = retryAt;
      log('warn', 'A notice was not delivered, and will be tried again.', {
        channel: lane.channel,
        notice_id: claim.row.notice_id,
        error: clip(redact(messageOf(error), env), 1000),
        retry_at: new Date(retryAt).toISOString(),
      });
      await claim.fail(retryAt);
    } finally {
      clearInterval(heartbeat);
    }
  }
}
