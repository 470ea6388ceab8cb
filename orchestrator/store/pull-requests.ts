// What the dispatcher remembers of one pull request. Change it only inside `withLedger`.
import type { Kysely, Selectable } from 'kysely';
import { z } from 'zod';
import { feedbackSchema, mergeSchema } from '../../lib/contracts/follow-up.js';
import { githubRepoSchema } from '../../lib/contracts/run-spec.js';
import { DAY_MS } from '../../lib/util/time.js';
import { hashOf } from './incident-store.js';
import { iso, type Tables } from './tables.js';

/** How long a merged pull request waits for production, and a closed one is watched for reopening. */
export const WATCH_MS = 7 * DAY_MS;
/** A burst of webhooks or alerts becomes one poll. */
const HASTE_MS = 1000;

/** What a proof holds for. `has_passed`: production has passed without the pull request. */
const groundSchema = z.object({ base: z.string(), head: z.string(), has_passed: z.boolean() });
export type Ground = z.infer<typeof groundSchema>;

/** One report from production, as far as it concerns this pull request. */
const resultSchema = z.object({
  /** When that run began, or the nearest to it that its source says. */
  at: z.string(),
  received_at: z.string(),
  commit: z.string().optional(),
  /** Whether it ran the merged code. Absent until that has been looked up. */
  has_fix: z.boolean().optional(),
  /** `part`: some of what the fix reaches may have yet to run. */
  passed: z.enum(['all', 'part']).optional(),
  /** The failure that the fix was for, or one that does not say where it is. */
  persists: z.boolean(),
  /** The nodes that the fix reaches and that failed otherwise. */
  failing: z.array(z.string()),
});
export type Result = z.infer<typeof resultSchema>;

const factsSchema = z.object({
  kind: z.enum(['repair', 'scan', 'revert']),
  github: githubRepoSchema,
  url: z.string(),
  /** The run whose proof its description shows. */
  proof_run_id: z.string(),
  patch_ids: z.array(z.string()),
  /** When the forge last answered, and how often it has not since. */
  seen_at: z.string().optional(),
  failures: z.number().default(0),

  /** The follow-up or verification that has yet to be settled. */
  busy_run_id: z.string().optional(),
  proven: groundSchema.optional(),
  has_passed: z.boolean().default(false),
  moved: z.object({ to: groundSchema, first_at: z.number(), last_at: z.number() }).optional(),
  reproofs: z.number().default(0),
  reproved_at: z.number().default(0),
  /** Why the last follow-up left it as it was. */
  trouble: z.string().optional(),

  /** How it looked when its comments were last read, and whether they were read twice like that. */
  read: z.object({ stamp: z.string(), is_settled: z.boolean() }).optional(),
  seen: z.array(z.string()).default([]),
  feedback: z.array(feedbackSchema).default([]),
  feedback_runs: z.number().default(0),
  /** Comments to post. The key is random, so that nobody can forge the sign that one is already there. */
  comments: z.array(z.object({ key: z.string(), body: z.string() })).default([]),
  /** midwatch has decided to close it, as long as this is its head. */
  closing: z.object({ head: z.string(), is_done: z.boolean() }).optional(),
  /** A person reopened it, so midwatch never closes it again. */
  is_kept: z.boolean().optional(),

  merge: mergeSchema.optional(),
  results: z.array(resultSchema).default([]),
  /** Results received until then have been acted on. */
  judged_at: z.string().optional(),
  verifications: z.number().default(0),
  resolved_at: z.string().optional(),
});

type Row = Selectable<Tables['pull_requests']>;
const placeSchema = z.object({ incident_id: z.string(), number: z.number() });
export type Pull = z.infer<typeof factsSchema> &
  z.infer<typeof placeSchema> &
  Pick<Row, 'run_id' | 'state' | 'phase' | 'closed_at' | 'first_review_at' | 'reverted_at'>;

export function newFacts(facts: z.input<typeof factsSchema>): string {
  return JSON.stringify(factsSchema.parse(facts));
}

export function pullOf(row: Row): Pull {
  const { run_id, state, phase, closed_at, first_review_at, reverted_at } = row;
  const facts = factsSchema.parse(JSON.parse(row.facts));
  return {
    run_id,
    state,
    phase,
    closed_at,
    first_review_at,
    reverted_at,
    ...placeSchema.parse(row),
    ...facts,
  };
}

export function pulls(db: Kysely<Tables>) {
  return db.selectFrom('pull_requests').selectAll();
}

export async function findPull(db: Kysely<Tables>, runId: string): Promise<Pull | undefined> {
  const row = await pulls(db).where('run_id', '=', runId).executeTakeFirst();
  return row && pullOf(row);
}

export async function getPull(db: Kysely<Tables>, runId: string): Promise<Pull> {
  return pullOf(await pulls(db).where('run_id', '=', runId).executeTakeFirstOrThrow());
}

export async function savePull(db: Kysely<Tables>, pull: Pull): Promise<void> {
  const { run_id, state, phase, closed_at, first_review_at, reverted_at } = pull;
  await db
    .updateTable('pull_requests')
    .set({ state, phase, closed_at, first_review_at, reverted_at, facts: newFacts(pull) })
    .where('run_id', '=', run_id)
    .execute();
}

/** Add which pull requests, and execute it. It never puts a poll off. */
export function pollSoon(db: Kysely<Tables>, now: number) {
  const soon = iso(now + HASTE_MS);
  return db
    .updateTable('pull_requests')
    .set({ poll_at: soon })
    .where((eb) => eb.or([eb('poll_at', 'is', null), eb('poll_at', '>', soon)]));
}

/** For the columns `pipeline` and `repo`, whose names come in any letter case. */
export function keyOf(name: string): string {
  return hashOf(name.toLowerCase());
}
