// What a run needs from an earlier run to follow up its pull request, check it after the merge, or revert it.
import { createHash } from 'node:crypto';
import { z } from 'zod';
import { BRANCH_PREFIX } from './branch-names.js';
import { proofSchema, rollbackStepSchema } from './proof.js';

const earlierRunSchema = z.object({
  run_id: z.string(),
  /** What its pull request was for. */
  kind: z.enum(['repair', 'scan', 'revert']),
  title: z.string(),
  root_cause: z.string(),
  evidence: z.array(z.string()),
  next_step: z.string().optional(),
  /** The node that failed, or the model that a scan rewrote. */
  node: z.string().optional(),
  /** From a run in diagnose mode. */
  patch: z.string().optional(),
  pull_request_url: z.string().optional(),
  /** From a revert: the remaining recovery steps. */
  recovery: z.array(rollbackStepSchema).optional(),
  proof: proofSchema.pick({ tables: true, rollback: true, consumers: true }).optional(),
});
export type EarlierRun = z.infer<typeof earlierRunSchema>;

/** A comment from a reviewer with write access, or from an approver. */
export const feedbackSchema = z.object({ author: z.string(), text: z.string() });

export const mergeSchema = z.object({
  /** The merge commit, according to GitHub. Absent: commit messages are searched for the run's id. */
  commit: z
    .string()
    .regex(/^[0-9a-f]{40,64}$/)
    .optional(),
  /** The subjects of the pull request's commits, oldest first. They distinguish a rebase from a squash. */
  subjects: z.array(z.string()),
  /** How many production runs were reported since the merge. Absent when nothing reports. */
  production_runs: z.int().optional(),
});

export const followUpShape = {
  earlier: earlierRunSchema.optional(),
  feedback: z.array(feedbackSchema).optional(),
  /** With `follow_up`: the branch of the pull request to update. */
  pull_request_branch: z.string().regex(BRANCH_PREFIX).optional(),
  /** With `revert`. */
  merge: mergeSchema.optional(),
  /** The patch ids of the pull requests that were closed without merging. */
  rejected_patches: z.array(z.string()).optional(),
};

/** Identifies a set of edits, ignoring line numbers, whitespace and letter case. */
export function hashPatch(diff: string): string {
  const lines = diff.split('\n').filter((line) => /^[+-]/.test(line));
  return createHash('sha256').update(lines.join('').replace(/\s+/g, '').toLowerCase()).digest('hex');
}
