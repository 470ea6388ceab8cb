import { Hono } from 'hono';
import { z } from 'zod';
import { type Chain, type Chains, DecisionError, listApprovers } from '../chains/chains.js';
import { bearer } from '../http/auth.js';
import { jsonBody } from '../http/body.js';
import { describeOperation } from '../http/describe-operation.js';
import { HttpError } from '../http/http-error.js';
import type { StoreContext } from '../store/transaction.js';
import { approvalSchema, decisionSchema, runPathSchema } from '../triggers/request-schemas.js';
import { receiveClick } from './slack-actions.js';

const listApprovals = describeOperation({
  summary: 'List the runs that wait for approval',
  description: 'Each has its next workflow, its approvers and when it expires.',
  response: [200, 'Oldest first.', z.object({ approvals: z.array(approvalSchema) })],
});
const decideApproval = describeOperation({
  summary: "Approve or reject a run's next workflow",
  description:
    '`by` is not verified, so whoever holds the token can decide as any approver. Answers 403 if `by` is not an approver, 409 if the run is not waiting, and 422 if the step needs `feedback`.',
  parameters: { path: runPathSchema },
  body: decisionSchema,
  response: [200, 'Decided.', approvalSchema],
});
const slackAction = describeOperation({
  summary: 'Receive a click on an approval button in Slack',
  description:
    'Signed with `SLACK_SIGNING_SECRET`. A request over five minutes old is refused, and a replay is ignored.',
  credential: 'slack',
  response: [200, 'Stored.'],
});

const STATUSES = { unknown: 404, not_approver: 403, not_waiting: 409, needs_feedback: 422 } as const;

export function chainDocument(chain: Chain) {
  const { run, step, state, expires_at, next_run_id = null } = chain;
  return {
    run_id: run.id,
    pipeline_id: run.request.pipeline.id,
    title: run.report.title,
    state,
    next: step?.workflow,
    approvers: listApprovers(chain),
    expires_at,
    next_run_id,
  };
}

export function chainRoutes(stores: StoreContext, chains: Chains, env: NodeJS.ProcessEnv): Hono {
  const app = new Hono();
  const auth = bearer(env.MIDWATCH_TOKEN?.trim() || undefined);
  app.get('/approvals', listApprovals, auth, async (c) =>
    c.json({ approvals: (await chains.waiting()).map(chainDocument) }),
  );
  app.post('/approvals/:id', decideApproval, auth, async (c) => {
    const decision = await jsonBody(c, decisionSchema);
    const typed = c.req.param('id').toLowerCase();
    const id = typed.slice(0, 60).replace(/[^\da-z]/g, '_');
    const chain = await chains.decide(id, decision).catch((error: unknown) => {
      throw error instanceof DecisionError ? new HttpError(STATUSES[error.why], error.message) : error;
    });
    return c.json(chainDocument(chain));
  });
  app.post('/slack/actions', slackAction, async (c) => {
    await receiveClick(c, stores, env);
    return c.body(null, 200);
  });
  return app;
}
