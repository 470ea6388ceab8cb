import { type Logger, LogLevel, WebAPIPlatformError, WebClient } from '@slack/web-api';
import { z } from 'zod';
import { UsageError } from '../../../lib/util/errors.js';
import { SEND_TIMEOUT_MS } from '../notifier.js';

const ignore = () => {};
/** The SDK's own lines would break the JSON log. */
const SILENT: Logger = {
  debug: ignore,
  info: ignore,
  warn: ignore,
  error: ignore,
  setLevel: ignore,
  setName: ignore,
  getLevel: () => LogLevel.ERROR,
};

/** After these errors, it is unknown whether the request took effect. */
const SERVER_FAULTS = /^(internal_error|fatal_error|service_unavailable|request_timeout|ratelimited)$/;

/** It never retries: only the outbox knows whether that is safe. */
export function slackClient(env: NodeJS.ProcessEnv): WebClient {
  const url = env.SLACK_API_URL?.trim();
  if (url && !/^https?:$/.test(URL.parse(url)?.protocol ?? '')) {
    throw new UsageError('SLACK_API_URL is not an http(s) URL. Correct it, or unset it.');
  }
  return new WebClient(env.SLACK_BOT_TOKEN?.trim(), {
    slackApiUrl: url ? url.replace(/\/*$/, '/') : undefined,
    timeout: SEND_TIMEOUT_MS,
    retryConfig: { retries: 0 },
    rejectRateLimitedCalls: true,
    logger: SILENT,
  });
}

/** Slack's error code for a request that definitely failed, such as `missing_scope`. */
export function slackErrorCode(error: unknown): string | undefined {
  const code = error instanceof WebAPIPlatformError ? error.data.error : '';
  // The SDK gives a proxy's HTML page as the code.
  return /^\w+$/.test(code) && !SERVER_FAULTS.test(code) ? code : undefined;
}

export const CHANNEL_ID = /^[CGD][A-Z\d]{8,}$/;
const MEMBER_ID = /^[UW][A-Z\d]{8,}$/;

/** A channel, by name or id. Private ones are seen only with `groups:read`, and as a member. */
export async function findChannel(client: WebClient, given: string) {
  if (CHANNEL_ID.test(given)) return (await client.conversations.info({ channel: given })).channel;
  const name = given.replace(/^#/, '').toLowerCase();
  const search = async (types: string) => {
    let cursor: string | undefined;
    do {
      const page = await client.conversations.list({ types, cursor, limit: 1000, exclude_archived: true });
      const channel = page.channels?.find((one) => one.name === name);
      if (channel) return channel;
      cursor = page.response_metadata?.next_cursor;
    } while (cursor);
    return undefined;
  };
  return (await search('public_channel')) ?? search('private_channel').catch(ignoreRefusal);
}

/** The markup that notifies an email address's user, or a user group by its handle. */
export async function findMention(client: WebClient, who: string): Promise<string | undefined> {
  if (MEMBER_ID.test(who)) return `<@${who}>`;
  if (z.email().safeParse(who).success) {
    const { user } = await client.users.lookupByEmail({ email: who });
    return user?.id && `<@${user.id}>`;
  }
  const { usergroups } = await client.usergroups.list({});
  const group = usergroups?.find(({ handle }) => handle === who.replace(/^@/, '').toLowerCase());
  return group?.id && `<!subteam^${group.id}>`;
}

/** Which of these email addresses and member ids belongs to this member. */
export async function findMemberName(client: WebClient, names: string[], member: string) {
  for (const name of names.filter((each) => MEMBER_ID.test(each) || z.email().safeParse(each).success)) {
    const mention = await findMention(client, name).catch(ignoreRefusal);
    if (mention === `<@${member}>`) return name;
  }
  return undefined;
}

function ignoreRefusal(error: unknown): undefined {
  if (!slackErrorCode(error)) throw error;
}
