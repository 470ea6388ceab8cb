// The JSON in `pull_requests.facts`.
import { z } from 'zod';
import { feedbackSchema, mergeSchema } from '../../lib/contracts/follow-up.js';
import { githubRepoSchema } from '../../lib/contracts/run-spec.js';

/** The commits that a proof is valid for. `has_passed`: production has passed without the pull request. */
const basisSchema = z.object({ base: z.string(), head: z.string(), has_passed: z.boolean() });
export type ProofBasis = z.infer<typeof basisSchema>;

/** One report from production, as far as it concerns this pull request. */
const resultSchema = z.object({
  /** When that run began, or the closest time that its source gives. */
  at: z.string(),
  received_at: z.string(),
  commit: z.string().optional(),
  /** Whether it ran the merged code. Absent until that has been looked up. */
  has_fix: z.boolean().optional(),
  /** `part`: some of what the fix reaches may not have run yet. */
  passed: z.enum(['all', 'part']).optional(),
  /** The failure that the fix was for, or one that names no node. */
  persists: z.boolean(),
  /** The nodes that the fix reaches and that failed otherwise. */
  failing: z.array(z.string()),
  /** With `persists`, the node that still fails. */
  node: z.string().optional(),
  /** The start of that node's error, or of the first in `failing`. */
  error: z.string().optional(),
});
export type ProductionResult = z.infer<typeof resultSchema>;

/** Why production is worse after the merge, and when that was seen. */
const problemSchema = z.object({ text: z.string(), at: z.string(), error: z.string().optional() });
export type ProductionProblem = z.infer<typeof problemSchema>;

export const factsSchema = z.object({
  kind: z.enum(['repair', 'scan', 'revert']),
  github: githubRepoSchema,
  url: z.string(),
  /** The run whose proof its description shows. */
  proof_run_id: z.string(),
  patch_ids: z.array(z.string()),
  /** The last successful poll, and how many have failed since. */
  seen_at: z.string().optional(),
  failures: z.number().default(0),

  /** The follow-up or verification whose result is not recorded yet. */
  busy_run_id: z.string().optional(),
  proven: basisSchema.optional(),
  has_passed: z.boolean().default(false),
  moved: z.object({ to: basisSchema, first_at: z.number(), last_at: z.number() }).optional(),
  reproofs: z.number().default(0),
  reproved_at: z.number().default(0),
  /** Why the last follow-up left it as it was. */
  trouble: z.string().optional(),

  /** Its update time and comment count at the last read of its comments, and whether two reads in a row saw that. */
  read: z.object({ stamp: z.string(), is_settled: z.boolean() }).optional(),
  seen: z.array(z.string()).default([]),
  feedback: z.array(feedbackSchema).default([]),
  feedback_runs: z.number().default(0),
  /** Comments to post. The key is random, so that nobody can fake the marker of a posted one. */
  comments: z.array(z.object({ key: z.string(), body: z.string() })).default([]),
  /** midwatch has decided to close it, as long as this is its head. */
  closing: z.object({ head: z.string(), is_done: z.boolean() }).optional(),
  /** A person reopened it, so midwatch never closes it again. */
  is_kept: z.boolean().optional(),

  /** The logins of who merged or closed it, and of who merged its revert. */
  closed_by: z.string().optional(),
  reverted_by: z.string().optional(),

  merge: mergeSchema.optional(),
  results: z.array(resultSchema).default([]),
  /** Results received until then have been acted on. */
  judged_at: z.string().optional(),
  verifications: z.number().default(0),
  problem: problemSchema.optional(),
  resolved_at: z.string().optional(),
});
