import { createTransport } from 'nodemailer';
import { UsageError } from '../../../lib/util/errors.js';
import { SEND_TIMEOUT_MS } from '../notifier.js';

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
