import { Hono } from 'hono';
import { bearer } from '../http/auth.js';
import { jsonBody, readBody } from '../http/body.js';
import { HttpError } from '../http/http-error.js';
import { decisionSchema } from '../triggers/request-schemas.js';
import type { StoreContext } from '../store/incident-store.js';
import { approversOf, type Chain } from '../chains/chain.js';
import { type Chains, Declined } from '../chains/chains.js';
import { receiveClick } from './slack-actions.js';

const STATUSES = { unknown: 404, not_approver: 403, not_waiting: 409, needs_feedback: 422 } as const;

export function chainDocument(chain: Chain) {
  const { run, step, state, expires_at, next_run_id = null } = chain;
  const { title } = run.report;
  return {
    run_id: run.id,
    pipeline_id: run.request.pipeline.id,
    title,
    state,
    next: step?.workflow,
    approvers: approversOf(chain),
    expires_at,
    next_run_id,
  };
}

export function chainRoutes(stores: StoreContext, chains: Chains, env: NodeJS.ProcessEnv): Hono {
  const app = new Hono();
  const auth = bearer(env.MIDWATCH_TOKEN?.trim() || undefined);
  app.get('/approvals', auth, async (c) =>
    c.json({ approvals: (await chains.waiting()).map(chainDocument) }),
  );
  app.post('/approvals/:id', auth, async (c) => {
    const decision = await jsonBody(c, decisionSchema);
    const id = c.req
      .param('id')
      .toLowerCase()
      .slice(0, 60)
      .replace(/[^\da-z]/g, '_');
    const chain = await chains.decide(id, decision).catch((error: unknown) => {
      throw error instanceof Declined ? new HttpError(STATUSES[error.why], error.message) : error;
    });
    return c.json(chainDocument(chain));
  });
  app.post('/slack/actions', async (c) => {
    const [timestamp, signature] = ['x-slack-request-timestamp', 'x-slack-signature'].map((name) =>
      c.req.header(name),
    );
    await receiveClick(
      stores,
      { body: await readBody(c), timestamp, signature },
      env.SLACK_SIGNING_SECRET?.trim(),
    );
    return c.body(null, 200);
  });
  return app;
}
