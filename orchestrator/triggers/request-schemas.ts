import { z } from 'zod';
import { outcomeSchema, reportSchema } from '../../lib/contracts/run-report.js';
import { spendSchema } from '../../lib/contracts/run-spec.js';
import { MAX_FEEDBACK } from '../config/next-schema.js';
import { paramsSchema } from '../dispatch/requests.js';
import { triggerSchema } from '../incidents/trigger.js';

const pipelineId = paramsSchema.shape.pipeline_id;
const runId = z.string().regex(/^[0-9a-z]{1,64}$/, "must be a run's id.");

/** Strict, so that no parameter can raise a cap or name a repository. */
export const runParamsSchema = paramsSchema.extend({
  pipeline_id: z.union([pipelineId, z.int()], "must be the pipeline's id, as text or a whole number."),
  status: triggerSchema.shape.status.default('failed'),
});

export const runHeadersSchema = z.object({
  'idempotency-key': z.string().min(1).max(255, 'must be at most 255 characters.').optional(),
});

export const runPathSchema = z.object({ id: runId });

export const pageQuerySchema = z.strictObject({
  limit: z.coerce.number().int().min(1).max(200).default(50),
  before: runId.optional().describe("The previous page's `next`."),
});

export const triggerQuerySchema = z.strictObject({
  pipeline_id: pipelineId.optional().describe('Replaces the pipeline that the payload names.'),
  workflow: z.string().default('fix-broken-pipeline'),
  commit: z.string().optional().describe('The commit that ran, which few payloads hold.'),
});

export const errorSchema = z.object({ error: z.string() });
export const runAcceptedSchema = z.object({
  run_id: runId.nullable().describe('Null for a success.'),
  run_ids: z.array(runId).optional().describe('With no parameters: one for each pipeline.'),
});
export const triggersAcceptedSchema = z.object({
  triggers: z.int().describe('0 for an event that is ignored.'),
  run_ids: z.array(runId),
});

const runSummarySchema = z.object({
  run_id: runId,
  workflow: z.string(),
  pipeline_id: z.string(),
  state: z.enum(['queued', 'running', 'ended']),
  outcome: outcomeSchema.nullable(),
  title: z.string().nullable(),
  ...spendSchema.shape,
  created_at: z.iso.datetime(),
  started_at: z.iso.datetime().nullable(),
  ended_at: z.iso.datetime().nullable(),
});
export const runPageSchema = z.object({ runs: z.array(runSummarySchema), next: runId.nullable() });
export const runDocumentSchema = reportSchema.partial().extend({
  ...runSummarySchema.shape,
  caveats: z.array(z.string()),
  pull_request_file: z.string().optional(),
});

export const decisionSchema = z.strictObject({
  by: z.string().trim().min(1).max(200).describe('The person, as the list of approvers names them.'),
  decision: z.enum(['approve', 'reject']),
  feedback: z.string().max(MAX_FEEDBACK).optional().describe("For the next run's agent."),
});

export const approvalSchema = z.looseObject({
  run_id: z.string(),
  state: z.string(),
  approvers: z.array(z.string()),
  next_run_id: z.string().nullable(),
});
