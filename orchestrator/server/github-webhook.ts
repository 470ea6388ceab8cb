// A webhook only brings a poll forward. Nothing in it is trusted, so a replay or a lost delivery does no harm.
import { createHmac } from 'node:crypto';
import { Hono } from 'hono';
import { z } from 'zod';
import { isSameSecret } from '../http/auth.js';
import { parseJsonBody, readBody } from '../http/body.js';
import { describeOperation } from '../http/describe-operation.js';
import { HttpError } from '../http/http-error.js';
import { pollSoon } from '../store/pull-request-polls.js';
import { hashName } from '../store/pull-requests.js';
import type { StoreContext } from '../store/transaction.js';

const numbered = z.object({ number: z.int32() }).nullish();
const eventSchema = z.object({
  repository: z.object({ full_name: z.string() }),
  pull_request: numbered,
  issue: numbered,
  ref: z.string().nullish(),
});

const operation = describeOperation({
  summary: 'Receive a GitHub webhook',
  description: "Signed with `GITHUB_WEBHOOK_SECRET`. It only makes a pull request's next poll happen sooner.",
  credential: 'github',
  response: [202, 'Accepted.'],
});

export function webhookRoutes({ db, now }: StoreContext, env: NodeJS.ProcessEnv): Hono {
  return new Hono().post('/', operation, async (c) => {
    const secret = env.GITHUB_WEBHOOK_SECRET?.trim();
    if (!secret) throw new HttpError(401, 'Set GITHUB_WEBHOOK_SECRET to take webhooks from GitHub.');
    const bytes = await readBody(c);
    const expected = `sha256=${createHmac('sha256', secret).update(bytes).digest('hex')}`;
    if (!isSameSecret(c.req.header('x-hub-signature-256') ?? '', expected))
      throw new HttpError(401, 'X-Hub-Signature-256 does not match the body and GITHUB_WEBHOOK_SECRET.');

    const text = bytes.toString();
    const json = text.startsWith('payload=') ? (new URLSearchParams(text).get('payload') ?? '') : text;
    const event = eventSchema.safeParse(parseJsonBody(json)).data;
    const number = (event?.pull_request ?? event?.issue)?.number;
    if (event && (number || event.ref?.startsWith('refs/heads/'))) {
      const repo = hashName(event.repository.full_name);
      await pollSoon(db, now(), number ? { repo, number } : { repo, phase: 'open' });
    }
    return c.json({ status: 'accepted' }, 202);
  });
}
