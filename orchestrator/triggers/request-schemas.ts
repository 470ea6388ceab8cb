import { z } from 'zod';
import { outcomeSchema, reportSchema } from '../../lib/contracts/run-report.js';
import { spendSchema } from '../../lib/contracts/run-spec.js';
import { MAX_FEEDBACK } from '../config/next-schema.js';
import { paramsSchema } from '../incidents/requests.js';
import { triggerSchema } from '../incidents/trigger.js';

const params = paramsSchema.shape;
const pipelineId = params.pipeline_id;
const runId = z.string().regex(/^[0-9a-z]{1,64}$/, "must be a run's id.");

/** Strict, so that no parameter can raise a limit or name a repository. */
export const runParamsSchema = paramsSchema.extend({
  pipeline_id: z
    .union([pipelineId, z.int()], "must be the pipeline's id, as text or a whole number.")
    .describe("The pipeline's id, as text or a whole number."),
  status: triggerSchema.shape.status
    .default('failed')
    .describe("A success is the whole pipeline's, or only that of `node` if it is given."),
  started_at: params.started_at.describe(
    'When the failed run began, as ISO time in UTC. Time travel uses it.',
  ),
  node: params.node.describe(
    "The model, test or task in the repository. A scheduler's task id belongs in `error`.",
  ),
  error: params.error.describe("The error's text."),
  commit: params.commit.describe('The commit that ran.'),
  target: params.target.describe('The dbt target.'),
  vars: params.vars.describe("dbt's `--vars`, as an object."),
  select: params.select.describe("dbt's `--select`, as a list."),
  exclude: params.exclude.describe("dbt's `--exclude`, as a list."),
});

export const runHeadersSchema = z.object({
  'idempotency-key': z
    .string()
    .min(1)
    .max(255, 'must be at most 255 characters.')
    .optional()
    .describe('A repeat with the same key counts once.'),
});

export const runPathSchema = z.object({ id: runId.describe("The run's id.") });

export const pageQuerySchema = z.strictObject({
  limit: z.coerce.number().int().min(1).max(200).default(50).describe('The most runs on the page.'),
  before: runId.optional().describe("The previous page's `next`."),
});

export const triggerQuerySchema = z.strictObject({
  pipeline_id: pipelineId.optional().describe('Replaces the pipeline that the payload names.'),
  workflow: z.string().default('fix-broken-pipeline').describe('The workflow to run.'),
  commit: z.string().optional().describe('The commit that ran, which most payloads leave out.'),
});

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
  by: z.string().trim().min(1).max(200).describe('Who decides, as written in the list of approvers.'),
  decision: z.enum(['approve', 'reject']).describe('`approve` starts the next workflow.'),
  feedback: z.string().max(MAX_FEEDBACK).optional().describe("For the next run's agent."),
});

export const approvalSchema = z.looseObject({
  run_id: z.string(),
  state: z.string(),
  approvers: z.array(z.string()),
  next_run_id: z.string().nullable(),
});
