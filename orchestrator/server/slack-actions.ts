import { createHash, createHmac } from 'node:crypto';
import type { Context } from 'hono';
import { z } from 'zod';
import { redact } from '../../lib/util/secrets.js';
import { type Chains, DecisionError, listApprovers } from '../chains/chains.js';
import { MAX_FEEDBACK } from '../config/next-schema.js';
import { isSameSecret } from '../http/auth.js';
import { parseJsonBody, readBody } from '../http/body.js';
import { HttpError } from '../http/http-error.js';
import { FEEDBACK_INPUT } from '../notify/slack/blocks.js';
import { listPendingClicks, markClickHandled, saveClick } from '../store/chains.js';
import { iso } from '../store/tables.js';
import type { StoreContext } from '../store/transaction.js';

/** Slack's own rule. A replay within it is recognised by its stored id. */
const MAX_AGE_MS = 5 * 60_000;

const payloadSchema = z.object({
  type: z.literal('block_actions'),
  user: z.object({ id: z.string() }),
  channel: z.object({ id: z.string() }),
  actions: z.tuple([z.object({ action_id: z.enum(['approve', 'reject']), value: z.string().max(100) })]),
  state: z
    .object({
      values: z.record(
        z.string(),
        z.record(z.string(), z.object({ value: z.string().max(MAX_FEEDBACK).nullish() })),
      ),
    })
    .optional(),
});
const clickSchema = z.object({
  user: z.string(),
  channel: z.string(),
  run_id: z.string(),
  decision: z.enum(['approve', 'reject']),
  feedback: z.string().optional(),
});
type Click = z.infer<typeof clickSchema>;

/** Only stores the click, since Slack wants its answer within three seconds. */
export async function receiveClick(c: Context, { db, now }: StoreContext, env: NodeJS.ProcessEnv) {
  const body = await readBody(c);
  const timestamp = c.req.header('x-slack-request-timestamp') ?? '';
  const signature = c.req.header('x-slack-signature') ?? '';
  const secret = env.SLACK_SIGNING_SECRET?.trim();
  if (!secret) throw new HttpError(401, 'Set SLACK_SIGNING_SECRET to take clicks from Slack.');
  const expected = createHmac('sha256', secret).update(`v0:${timestamp}:`).update(body).digest('hex');
  if (!isSameSecret(signature, `v0=${expected}`)) throw new HttpError(401, "The signature is not Slack's.");
  if (!(Math.abs(now() - Number(timestamp) * 1000) <= MAX_AGE_MS))
    throw new HttpError(401, 'The request is over five minutes old, or this clock is wrong.');

  const text = new URLSearchParams(body.toString()).get('payload');
  const payload = payloadSchema.safeParse(text && parseJsonBody(text)).data;
  if (!payload) return;
  const [{ action_id: decision, value: run_id }] = payload.actions;
  const typed = payload.state?.values[FEEDBACK_INPUT]?.[FEEDBACK_INPUT]?.value;
  const feedback = typed ? redact(typed, env) : undefined;
  const click: Click = { user: payload.user.id, channel: payload.channel.id, run_id, decision, feedback };
  const id = createHash('sha256').update(body).digest('hex');
  await saveClick(db, { id, received_at: iso(now()), action: JSON.stringify(click) });
}

/** A click stays stored until its user has been looked up in Slack. */
export async function processClicks(
  { db, now }: StoreContext,
  chains: Chains,
  env: NodeJS.ProcessEnv,
): Promise<void> {
  for (const { id, action } of await listPendingClicks(db)) {
    await applyClick(clickSchema.parse(JSON.parse(action ?? '')), chains, env);
    await markClickHandled(db, id, now() - 3 * MAX_AGE_MS);
  }
}

async function applyClick(
  { user, channel, run_id, ...decision }: Click,
  chains: Chains,
  env: NodeJS.ProcessEnv,
): Promise<void> {
  const { findMemberName, slackClient } = await import('../notify/slack/client.js');
  const client = slackClient(env);
  const chain = await chains.find(run_id);
  const by = (await findMemberName(client, chain ? listApprovers(chain) : [], user)) ?? user;
  try {
    await chains.decide(run_id, { ...decision, by });
  } catch (error) {
    if (!(error instanceof DecisionError)) throw error;
    const blocks = [{ type: 'section', text: { type: 'plain_text', text: error.message.slice(0, 3000) } }];
    await client.chat
      .postEphemeral({ channel, user, text: 'Your decision was not accepted.', blocks })
      .catch(() => {});
  }
}
