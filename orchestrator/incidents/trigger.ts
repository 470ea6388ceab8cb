import { z } from 'zod';
import { affectedExposureSchema } from '../../lib/contracts/exposures.js';
import { reportSchema } from '../../lib/contracts/run-report.js';
import { failureSchema } from '../../lib/contracts/run-spec.js';

const failedNodeSchema = z.object({
  /** A dbt unique id, or the name of a model, test or task in the repository. */
  node: z.string(),
  error: z.string().optional(),
  /** All that the node reads, directly or not, when the source knows. Named like `node`. */
  upstream: z.array(z.string()).optional(),
  /** The dashboards that it leaves stale or wrong, when the source knows. */
  exposures: z.array(affectedExposureSchema).optional(),
  /** It never ran, because one of `upstream` failed. So it has no cause of its own. */
  is_victim: z.boolean().optional(),
});
export type FailedNode = z.infer<typeof failedNodeSchema>;

const conclusionSchema = reportSchema
  .pick({ title: true, root_cause: true, next_step: true, command: true })
  .extend({ outcome: z.enum(['retry', 'escalate', 'nothing_to_do']) });
export type Conclusion = z.infer<typeof conclusionSchema>;

/** The parameters of a workflow whose kind is `revert`. */
export const revertParamsSchema = z.strictObject({
  run_id: z.string().trim().min(1).max(100).describe('The run whose merged fix to undo.'),
  reason: z.string().max(4000).optional(),
  publish: z
    .boolean()
    .optional()
    .describe('`false`: open no pull request. `true`: refuse the request if midwatch may not open one.'),
});

/** What every source's payload becomes: one invocation of one pipeline, and how it went. */
export const triggerSchema = z.object({
  source: z.string(),
  workflow: z.string(),
  pipeline_id: z.string(),
  status: z.enum(['failed', 'succeeded']),
  /** A second delivery with the same source and key is the same trigger. */
  key: z.string().optional(),
  /** When it happened, if the source says. */
  at: z.iso.datetime().optional(),
  /** Empty when the source knows only that the pipeline failed. */
  failures: z.array(failedNodeSchema),
  /** Nothing failed but `failures`, and they are named by dbt's ids. */
  is_complete: z.boolean().optional(),
  /** What a source that names no node can say about the failure. */
  error: z.string().optional(),
  /** The nodes that passed. Absent from a success: the whole pipeline did. */
  passed: z.array(z.string()).optional(),
  invocation: failureSchema.omit({ node: true, nodes: true, sources: true, error: true }),
  /** What the dispatcher can conclude from the error alone. A new incident then needs no Job. */
  conclusion: conclusionSchema.optional(),
  /** A notification to send, even if the incident is known. */
  alert: z.object({ title: z.string(), text: z.string() }).optional(),
  /** It asks for a new run, such as a scan, so one that has ended is not reused. */
  is_fresh: z.boolean().optional(),
  /** It asks to undo a fix, and says nothing about a pipeline. */
  revert: revertParamsSchema.optional(),
});
export type Trigger = z.infer<typeof triggerSchema>;
