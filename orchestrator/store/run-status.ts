// The one definition of a run's status. A row shows it, the filter selects by it, and the home page groups by it.
import { type Kysely, type RawBuilder, sql } from 'kysely';
import { z } from 'zod';
import { outcomeSchema } from '../../lib/contracts/run-report.js';
import { jsonField } from './json-field.js';
import { WATCH_MS } from './pull-requests.js';
import { iso, type Tables } from './tables.js';

/** Until something else happens, an ended run's status is its outcome. */
export const statusSchema = z.enum([
  ...outcomeSchema.options,
  'queued',
  'running',
  'retrying',
  'waiting',
  'approved',
  'rejected',
  'expired',
  'updated',
  'unfollowed',
  'merged',
  'worse',
  'reverted',
  'closed',
  'superseded',
  'resolved',
  'replaced',
  'same_cause',
  'incident_closed',
]);
export type Status = z.infer<typeof statusSchema>;

/** The run that opened the pull request which this one is about. */
const PROPOSER_ID = sql`case when runs.mode in ('follow_up', 'verify') then runs.earlier_id else runs.id end`;

/** Each run with its chain, its pull request and its incident. Version 0.1.0 gave scans a placeholder incident. */
export function joinRuns(db: Kysely<Tables>) {
  return db
    .selectFrom('runs')
    .leftJoin('chains', 'chains.run_id', 'runs.id')
    .leftJoin('pull_requests as pr', (join) => join.on('pr.run_id', '=', PROPOSER_ID.$castTo<string>()))
    .leftJoin('incidents', (join) =>
      join.onRef('incidents.id', '=', 'runs.incident_id').on('incidents.cause', '!=', 'scan'),
    );
}

/** Over `joinRuns`. The first that holds decides. */
function listRules(db: Kysely<Tables>, now: number): [Status, RawBuilder<unknown>][] {
  const incident = (key: string) => jsonField(db, 'incidents.facts', key);
  const isProposal = sql`runs.outcome = 'pull_request' and runs.mode != 'follow_up'`;
  const isFinding = sql`runs.outcome != 'pull_request'`;
  // A revert shares the thread of an incident, but is still wanted after that has closed.
  const isClosed = sql`incidents.closed_at is not null and runs.mode != 'revert'`;
  const isRepair = sql`runs.mode in ('repair', 'diagnose')`;
  const hasLaterRevert = sql`exists (select 1 from runs as later
    where later.earlier_id = runs.earlier_id and later.mode = 'revert' and later.id > runs.id)`;
  return [
    ['queued', sql`runs.state = 'queued'`],
    ['running', sql`runs.state = 'running'`],
    ['waiting', sql`chains.state = 'waiting' and incidents.closed_at is null`],
    ['reverted', sql`pr.reverted_at is not null`],
    ['worse', sql`pr.phase = 'worse'`],
    ['resolved', sql`pr.state = 'merged' and ${jsonField(db, 'pr.facts', 'resolved_at')} is not null`],
    ['merged', sql`pr.state = 'merged'`],
    ['closed', sql`pr.state = 'closed'`],
    ['superseded', sql`pr.state = 'superseded'`],
    // One that is seen to be open waits for a reviewer, even if its incident has closed.
    ['pull_request', sql`${isProposal} and pr.phase = 'open'`],
    ['approved', sql`${isFinding} and chains.state = 'continued' and chains.expires_at is not null`],
    ['rejected', sql`${isFinding} and chains.state = 'rejected'`],
    ['replaced', sql`${isFinding} and chains.state = 'continued'`],
    ['replaced', sql`${isFinding} and ${isRepair} and ${incident('run_id')} != runs.id`],
    ['replaced', sql`runs.mode = 'revert' and pr.number is null and ${hasLaterRevert}`],
    ['resolved', sql`${isClosed} and coalesce(${incident('closed')} = 'success', false)`],
    ['same_cause', sql`${isClosed} and ${incident('closed')} = 'merged'`],
    [
      'incident_closed',
      sql`${isClosed} and coalesce(${incident('closed')}, '') not in ('success', 'merged')`,
    ],
    [
      'retrying',
      sql`${isFinding} and ${isRepair} and incidents.closed_at is null and ${incident('retry_at')} is not null`,
    ],
    // In another pipeline, or in a pull request whose incident has closed.
    [
      'same_cause',
      sql`runs.outcome = 'nothing_to_do' and ${isRepair} and ${incident('alert_retries_at')} is not null`,
    ],
    ['expired', sql`${isFinding} and chains.state = 'expired'`],
    ['updated', sql`runs.outcome = 'pull_request' and runs.mode = 'follow_up'`],
    // Nothing will ever say what became of such a branch.
    [
      'unfollowed',
      sql`${isProposal} and pr.phase is null and (incidents.id is null or runs.mode = 'revert')
        and runs.ended_at < ${iso(now - WATCH_MS)}`,
    ],
    ...outcomeSchema.options.map((outcome): [Status, RawBuilder<unknown>] => [
      outcome,
      sql`runs.outcome = ${sql.lit(outcome)}`,
    ]),
  ];
}

export function selectStatus(db: Kysely<Tables>, now: number): RawBuilder<Status> {
  const cases = listRules(db, now).map(([status, holds]) => sql`when ${holds} then ${sql.lit(status)}`);
  return sql`case ${sql.join(cases, sql` `)} end`;
}

/**
 * The status's own rules are tested first, which spares most rows the others. Without `coalesce`, PostgreSQL expects
 * hardly any row to match, and so joins all of them before it takes a page.
 */
export function hasStatus(db: Kysely<Tables>, now: number, wanted: Status): RawBuilder<boolean> {
  const own = listRules(db, now).flatMap(([status, holds]) => (status === wanted ? [sql`(${holds})`] : []));
  return sql`(${sql.join(own, sql` or `)}) and coalesce(${selectStatus(db, now)} = ${wanted}, false)`;
}
