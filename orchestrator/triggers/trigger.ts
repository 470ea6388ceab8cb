import { z } from 'zod';
import { failureSchema } from '../../lib/run-spec.js';

const failedNodeSchema = z.object({
  /** A dbt unique id, or the name of a model, test or task in the repository. */
  node: z.string(),
  error: z.string().optional(),
  /** All that the node reads, directly or not, when the source knows. Named like `node`. */
  upstream: z.array(z.string()).optional(),
});
export type FailedNode = z.infer<typeof failedNodeSchema>;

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
  /** What a source that names no node can say about the failure. */
  error: z.string().optional(),
  /** The nodes that passed. Absent from a success: the whole pipeline did. */
  passed: z.array(z.string()).optional(),
  invocation: failureSchema.omit({ node: true, error: true }),
});
export type Trigger = z.infer<typeof triggerSchema>;
