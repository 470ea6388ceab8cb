import type { WebClient } from '@slack/web-api';
import { z } from 'zod';
import type { Message } from './blocks.js';
import { CHANNEL_ID, findChannel } from './client.js';

/** The allowed clock skew between this machine and Slack. */
const SKEW_MS = 300_000;

export const postedSchema = z.object({ channel: z.string(), ts: z.string() });
export type Posted = z.infer<typeof postedSchema>;

/** A channel by name or id; or a thread, whose channel is an id. */
export interface PostTarget {
  channel: string;
  thread_ts?: string;
}

const taggedSchema = z.object({
  ts: z.string(),
  metadata: z
    .object({ event_payload: z.object({ tag: z.string() }) })
    .optional()
    .catch(undefined),
  blocks: z.array(z.object({ block_id: z.string().optional() })).optional(),
});

/** The tag is a block's id too, since Slack may drop metadata of a type that the app has not declared. */
export async function postTagged(
  client: WebClient,
  target: PostTarget,
  tag: string,
  { text, blocks, isBroadcast }: Message,
) {
  const reply = await client.chat.postMessage({
    ...(target.thread_ts && isBroadcast
      ? { ...target, thread_ts: target.thread_ts, reply_broadcast: true }
      : target),
    text,
    blocks: blocks.map((block, index) => (index === 0 ? { ...block, block_id: tag } : block)),
    metadata: { event_type: 'midwatch_notice', event_payload: { tag } },
    parse: 'none',
    unfurl_links: false,
    unfurl_media: false,
  });
  return postedSchema.parse(reply);
}

/** The message that `postTagged` posted at or after `since`, if any. */
export async function findTagged(client: WebClient, target: PostTarget, tag: string, since: number) {
  const channel = CHANNEL_ID.test(target.channel)
    ? target.channel
    : (await findChannel(client, target.channel))?.id;
  if (!channel) return undefined;
  const oldest = String(Math.floor((since - SKEW_MS) / 1000));
  let cursor: string | undefined;
  do {
    const query = { channel, oldest, cursor, limit: 200, include_all_metadata: true };
    const page = await (target.thread_ts
      ? client.conversations.replies({ ...query, ts: target.thread_ts })
      : client.conversations.history(query));
    const found = z
      .array(taggedSchema)
      .parse(page.messages)
      .find(({ metadata, blocks }) => metadata?.event_payload.tag === tag || blocks?.[0]?.block_id === tag);
    if (found) return { channel, ts: found.ts };
    cursor = page.response_metadata?.next_cursor;
  } while (cursor);
  return undefined;
}
