import { WebAPIRateLimitedError, type WebClient } from '@slack/web-api';
import { z } from 'zod';
import type { Log } from '../../../lib/util/log.js';
import type { Notice } from '../../store/notice.js';
import { type Delivery, hashTag, type Notifier, RateLimited } from '../notifier.js';
import { formatDetail, hasOutcomeToReport } from '../wording.js';
import { detailMessage, headMessage, type Message, nameOnly, updateMessage } from './blocks.js';
import { findMention, slackClient, slackErrorCode } from './client.js';
import { findTagged, type Posted, postedSchema, postTagged, type PostTarget } from './tagged.js';

/** The minimum delay before an edit that changes only the count. */
const COUNT_EDIT_MS = 5000;
const CANNOT_EDIT = ['message_not_found', 'edit_window_closed', 'cant_update_message'];

const memorySchema = z.object({
  head: postedSchema.optional(),
  /** What the first message shows: a digest of everything but the alert count, the count, and when it was set. */
  shown: z.object({ digest: z.string(), count: z.number(), at: z.number() }).optional(),
  /** The run, or else the notice, whose detail is in the thread. */
  replied: z.string().optional(),
  /** The updates that are in the thread. */
  told: z.array(z.string()).optional(),
  /** A post that Slack may have accepted although its response was lost. */
  attempt: z.object({ tag: z.string(), at: z.number() }).optional(),
});
type Memory = z.infer<typeof memorySchema>;

interface Thread {
  notice: Notice;
  memory: Memory;
  save(change: Memory): Promise<void>;
}

/** One message for each notice, edited in place, with the outcome's detail as a reply. */
export class SlackNotifier implements Notifier {
  private readonly client: WebClient;

  constructor(
    env: NodeJS.ProcessEnv,
    private readonly log: Log,
    private readonly now: () => number = Date.now,
  ) {
    this.client = slackClient(env);
  }

  async deliver({ notice, memory: stored, remember }: Delivery): Promise<number | undefined> {
    const memory = memorySchema.parse(stored);
    // Its alert is in the other incident's thread.
    if (notice.kind === 'incident' && notice.closed === 'merged' && !memory.head && !memory.attempt)
      return undefined;
    const thread = { notice, memory, save: (change: Memory) => remember(Object.assign(memory, change)) };
    try {
      const againAt = await this.ensureHead(thread);
      await this.ensureDetail(thread);
      await this.ensureUpdates(thread);
      return againAt;
    } catch (error) {
      throw error instanceof WebAPIRateLimitedError ? new RateLimited(error.retryAfter * 1000) : error;
    }
  }

  private async ensureHead(thread: Thread): Promise<number | undefined> {
    const { notice, memory } = thread;
    const target = { channel: notice.audience.slack ?? '' };
    const tag = hashTag(notice.id);
    const count = notice.kind === 'incident' ? notice.count : 1;
    const digest = hashTag(headMessage(notice.kind === 'incident' ? { ...notice, count: 1 } : notice));
    if (memory.shown?.digest === digest) {
      if (memory.shown.count === count) return undefined;
      if (this.now() < memory.shown.at + COUNT_EDIT_MS) return memory.shown.at + COUNT_EDIT_MS;
    }

    // These may get no reply, so the first message carries the mention.
    const needsMention = notice.kind === 'alert' || (notice.kind === 'approval' && !notice.fate);
    const message = headMessage(notice, needsMention ? await this.mention(notice) : undefined);
    let head = memory.head ?? (await this.recover(thread, target, tag));
    // If an edit's response is lost, the message's content is unknown.
    if (head) await thread.save({ head, shown: undefined });
    if (!head || !(await this.edit(head, message))) {
      if (head) await thread.save({ head: undefined, replied: undefined });
      head = await this.post(thread, target, tag, message);
    }
    const attempt = memory.attempt?.tag === tag ? undefined : memory.attempt;
    await thread.save({ head, attempt, shown: { digest, count, at: this.now() } });
    return undefined;
  }

  /** An edit notifies nobody, so an incident's reply carries the mention. */
  private async ensureDetail(thread: Thread): Promise<void> {
    const { notice, memory } = thread;
    const isIncident = notice.kind === 'incident';
    const subject = isIncident ? notice.run_id : notice.id;
    const hasDetail = isIncident ? hasOutcomeToReport(notice) : formatDetail(notice).length > 0;
    if (!memory.head || !hasDetail || memory.replied === subject) return;
    const target = { channel: memory.head.channel, thread_ts: memory.head.ts };
    const tag = hashTag(notice.id, subject);
    if (!(await this.recover(thread, target, tag))) {
      const mention = !isIncident || notice.closed === 'success' ? undefined : await this.mention(notice);
      await this.post(thread, target, tag, detailMessage(notice, mention));
    }
    await thread.save({ replied: subject, attempt: undefined });
  }

  private async ensureUpdates(thread: Thread): Promise<void> {
    const { notice, memory } = thread;
    if (!memory.head || notice.kind !== 'incident') return;
    const target = { channel: memory.head.channel, thread_ts: memory.head.ts };
    for (const update of notice.updates ?? []) {
      if (memory.told?.includes(update.id)) continue;
      const tag = hashTag(notice.id, 'update', update.id);
      if (!(await this.recover(thread, target, tag))) {
        const mention = update.is_urgent ? await this.mention(notice) : undefined;
        await this.post(thread, target, tag, updateMessage(update, mention));
      }
      await thread.save({ told: [...(memory.told ?? []), update.id], attempt: undefined });
    }
  }

  /** Slack has no idempotency key. The attempt is stored first, so that a retry searches for it. */
  private async post(thread: Thread, target: PostTarget, tag: string, message: Message): Promise<Posted> {
    const earlier = thread.memory.attempt?.tag === tag ? thread.memory.attempt : undefined;
    await thread.save({ attempt: earlier ?? { tag, at: this.now() } });
    try {
      return await postTagged(this.client, target, tag, message);
    } catch (error) {
      if (slackErrorCode(error) || error instanceof WebAPIRateLimitedError)
        await thread.save({ attempt: earlier });
      throw error;
    }
  }

  private async recover({ memory }: Thread, target: PostTarget, tag: string): Promise<Posted | undefined> {
    if (memory.attempt?.tag !== tag) return undefined;
    return findTagged(this.client, target, tag, memory.attempt.at).catch((error: unknown) => {
      if (!slackErrorCode(error)) throw error;
      // A duplicate is better than a lost message.
      this.log('warn', 'Cannot read Slack, so a message may be posted twice.', {
        error: slackErrorCode(error),
      });
      return undefined;
    });
  }

  /** `false` when the message is deleted or locked. */
  private async edit(head: Posted, message: Message): Promise<boolean> {
    try {
      await this.client.chat.update({ ...head, ...message, parse: 'none' });
      return true;
    } catch (error) {
      if (CANNOT_EDIT.includes(slackErrorCode(error) ?? '')) return false;
      throw error;
    }
  }

  private async mention(notice: Notice): Promise<string | undefined> {
    const { on_call, owner } = notice.audience;
    const who = notice.kind === 'approval' ? notice.approvers[0] : (on_call ?? owner);
    if (!who) return undefined;
    const mention = await findMention(this.client, who).catch((error: unknown) => {
      if (!slackErrorCode(error)) throw error;
      this.log('warn', `Cannot mention ${who} in Slack.`, { error: slackErrorCode(error) });
      return undefined;
    });
    return mention ?? nameOnly(who);
  }
}
