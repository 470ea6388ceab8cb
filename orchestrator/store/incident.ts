import type { Selectable } from 'kysely';
import { z } from 'zod';
import { affectedExposureSchema } from '../../lib/contracts/exposures.js';
import { failureSchema } from '../../lib/contracts/run-spec.js';
import { announcedStatusSchema, audienceSchema, closingSchema, type Update, updateSchema } from './notice.js';
import { hashParts, type Tables } from './tables.js';

const MAX_UPDATES = 50;

/** A failure, without what differs from one occurrence to the next. */
const causeSchema = z.object({
  node: z.string(),
  error: z.string(),
  upstream: z.array(z.string()),
  /** The node is a source, and its freshness check failed. */
  is_freshness: z.boolean().optional(),
  /** A hash of the error without the node's own name. Absent when many causes give that error, as with a failed test. */
  error_hash: z.string().optional(),
});
export type Cause = z.infer<typeof causeSchema>;

export const factsSchema = z.object({
  pipeline_id: z.string(),
  run_id: z.string(),
  audience: audienceSchema,
  /** The first alert, as it came. */
  failure: failureSchema,
  alerts: z.number(),
  /** When the latest failure happened, by its source's clock. */
  failed_at: z.string().optional(),
  /** Failures known to be this incident, and those that only look like it. */
  causes: z.array(causeSchema),
  guesses: z.array(causeSchema),
  /** Nodes that its run found to fail with it. */
  covers: z.array(z.string()),
  /** Hashes of what its runs reproduced and measured. See incidents/same-cause.ts. */
  origins: z.array(z.string()).optional(),
  /** The nodes that its run saw fail, without those that only wait for them. */
  faults: z.array(z.string()).optional(),
  /** The nodes that must still pass before it is resolved. See incidents/successes.ts. */
  failing: z.array(z.string()).optional(),
  commits: z.array(z.string()),
  /** The dashboards that its alerts said are affected. */
  exposures: z.array(affectedExposureSchema).optional(),
  /** When an alert last joined that may hide another cause. */
  doubted_at: z.string().optional(),
  /** The result of its latest repair or recheck is not recorded yet. */
  is_busy: z.boolean(),
  rechecked_at: z.string().optional(),
  /** A config error kept its run from starting. */
  is_refused: z.boolean().optional(),
  /** How often it has failed since the dispatcher classed it as transient. */
  transient_failures: z.number().optional(),
  /** Its latest run met an outage. When the next one is queued. */
  retry_at: z.string().optional(),
  /** Its latest run gave no answer of its own. From when an alert queues another. */
  alert_retries_at: z.string().optional(),
  /** Set while its runs cannot finish: how many have followed the first. */
  retries: z.number().optional(),
  /** How the run before its latest ended, if the latest is another try. */
  last_outcome: z.string().optional(),
  /** Its readers already have its run's result, in another incident's thread. */
  is_repeat: z.boolean().optional(),
  /** Its first message waits until then for its run, which may show that it repeats an open incident. */
  announce_at: z.string().optional(),
  /** See `digestKeys`. */
  keys_digest: z.string().optional(),
  closed: closingSchema.optional(),
  /** With `closed: 'merged'`: the incident that has its cause. */
  merged_into: z.string().optional(),
  /** What the thread last announced. Only its message reads this: the state is in `pull_requests`. */
  pull_request: announcedStatusSchema.optional(),
  updates: z.array(updateSchema).optional(),
});
export type Facts = z.infer<typeof factsSchema>;
export type Incident = Facts & { id: string; scope: string; last_alert_at: string };

/** Adds a reply to its thread, once for each id. */
export function addUpdate(incident: Incident, update: Update): void {
  incident.updates = appendOnce(incident.updates ?? [], update);
}

export function appendOnce<T extends { id: string }>(sent: T[], next: T): T[] {
  return sent.some(({ id }) => id === next.id) ? sent : [...sent, next].slice(-MAX_UPDATES);
}

export function byLatestAlert(a: Incident, b: Incident): number {
  return Date.parse(b.last_alert_at) - Date.parse(a.last_alert_at);
}

export function hashScope(workflow: string, pipelineId: string): string {
  return hashParts(workflow, pipelineId.toLowerCase());
}

export function parseIncident({
  id,
  scope,
  last_alert_at,
  facts,
}: Pick<Selectable<Tables['incidents']>, 'id' | 'scope' | 'last_alert_at' | 'facts'>): Incident {
  return { id, scope, last_alert_at, ...factsSchema.parse(JSON.parse(facts)) };
}
