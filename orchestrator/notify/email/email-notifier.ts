import { createTransport } from 'nodemailer';
import { z } from 'zod';
import { UsageError } from '../../../lib/util/errors.js';
import type { Log } from '../../../lib/util/log.js';
import type { Notice } from '../../store/notice.js';
import { listEmailRecipients } from '../../store/outbox.js';
import { type Delivery, hashTag, type Notifier, SEND_TIMEOUT_MS } from '../notifier.js';
import type { Part } from '../parts.js';
import {
  formatDetail,
  formatUpdate,
  hasOutcomeToReport,
  isHighSeverity,
  summariseNotice,
} from '../wording.js';

const memorySchema = z.object({
  /** Oldest first. `settled` are the addresses that accepted it, or rejected it permanently. */
  sent: z
    .array(
      z.object({ key: z.string(), subject: z.string(), settled: z.array(z.string()), done: z.boolean() }),
    )
    .default([]),
});
const rejectionsSchema = z.object({
  rejectedErrors: z.array(z.object({ recipient: z.string(), responseCode: z.number() })).default([]),
});

/** Plain text. SMTP has no way to check what was accepted, so a crash may repeat a mail, under the same Message-ID. */
export class EmailNotifier implements Notifier {
  private readonly transport;
  private readonly sender;

  constructor(
    env: NodeJS.ProcessEnv,
    private readonly log: Log,
  ) {
    this.transport = smtpTransport(env);
    this.sender = readSender(env);
  }

  async deliver({ notice, memory, remember }: Delivery): Promise<undefined> {
    const { sent } = memorySchema.parse(memory);
    const messageId = (key: string) => `<${hashTag(notice.id, key)}@${this.sender.domain}>`;
    for (const { key, subject, text } of buildEmails(notice)) {
      const known = sent.find((one) => one.key === key);
      if (known?.done) continue;
      const record = known ?? { key, subject, settled: [], done: false };
      if (!known) sent.push(record);
      const first = sent[0] === record ? undefined : sent[0];
      const to = listEmailRecipients(notice.audience).filter((address) => !record.settled.includes(address));
      const deferred = await this.send(to, {
        text,
        messageId: messageId(key),
        priority: isHighSeverity(notice) ? 'high' : undefined,
        // Gmail starts a new thread when the subject changes.
        subject: first ? `Re: ${first.subject}` : subject,
        inReplyTo: first && messageId(first.key),
        references: first && messageId(first.key),
      });
      record.settled.push(...to.filter((address) => !deferred.includes(address.toLowerCase())));
      record.done = deferred.length === 0;
      await remember({ sent });
      if (!record.done) throw new Error(`The mail server deferred ${deferred.join(', ')}.`);
    }
  }

  /** Returns the addresses to try again, in lower case. */
  private async send(to: string[], mail: Record<string, string | undefined>): Promise<string[]> {
    if (to.length === 0) return [];
    const headers = { 'Auto-Submitted': 'auto-generated' };
    const info = await this.transport.sendMail({ ...mail, from: this.sender.from, to, headers });
    const { rejectedErrors } = rejectionsSchema.parse(info);
    for (const { recipient, responseCode } of rejectedErrors) {
      this.log('warn', `The mail server did not accept ${recipient}.`, { code: responseCode });
    }
    return rejectedErrors.filter((one) => one.responseCode < 500).map((one) => one.recipient.toLowerCase());
  }
}

/** Every email that this notice needs, in order. */
function buildEmails(notice: Notice) {
  if (notice.kind !== 'incident') return [buildEmail(notice.kind, notice, formatDetail(notice))];
  const emails = hasOutcomeToReport(notice)
    ? [buildEmail(`outcome ${notice.run_id}`, { ...notice, closed: undefined }, formatDetail(notice))]
    : [];
  for (const update of notice.updates ?? [])
    if (update.is_urgent) emails.push(buildEmail(`update ${update.id}`, notice, formatUpdate(update)));
  if (notice.closed === 'success') emails.push(buildEmail('resolved', notice));
  return emails;
}

function buildEmail(key: string, notice: Notice, detail: Part[] = []) {
  const { title, parts, footer } = summariseNotice(notice);
  const format = ({ label, text }: Part) => `${label}\n${text.replace(/^/gm, '  ')}`;
  const sections = [...parts.map(format), ...(detail.length > 0 ? ['---'] : []), ...detail.map(format)];
  const subject = notice.kind === 'alert' ? title : `[midwatch] ${title}`;
  return { key, subject, text: `${[title, ...sections, footer].join('\n\n')}\n` };
}

/** One connection for each message. The URL's query may set nodemailer's options, such as `requireTLS`. */
export function smtpTransport(env: NodeJS.ProcessEnv) {
  const url = env.SMTP_URL?.trim() ?? '';
  const parsed = URL.parse(url);
  if (!parsed?.hostname || !/^smtps?:$/.test(parsed.protocol)) {
    throw new UsageError(
      'SMTP_URL must look like smtp://HOST:587 or smtps://HOST:465, with any login percent-encoded.',
    );
  }
  for (const name of ['connectionTimeout', 'greetingTimeout', 'socketTimeout', 'dnsTimeout']) {
    if (!parsed.searchParams.has(name)) parsed.searchParams.set(name, String(SEND_TIMEOUT_MS));
  }
  return createTransport(parsed.href);
}

export function readSender(env: NodeJS.ProcessEnv): { from: string; domain: string } {
  const from = env.MIDWATCH_EMAIL_FROM?.trim() ?? '';
  const domain = /[^\s<]@([\w.-]+)>?$/.exec(from)?.[1];
  if (!domain)
    throw new UsageError(
      'MIDWATCH_EMAIL_FROM must be the address to send from, such as midwatch@example.com.',
    );
  return { from, domain };
}
