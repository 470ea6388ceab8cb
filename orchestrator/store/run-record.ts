import type { Kysely } from 'kysely';
import {
  appendEvent,
  type ProofRecord,
  type RecordEvent,
  recordOf,
} from '../../lib/contracts/record/record.js';
import type { EndedRun } from './run.js';
import type { Tables } from './tables.js';

/** The record that the run wrote, or one of how it ended without a change, followed by what has happened since. */
export async function recordOfRun(db: Kysely<Tables>, run: EndedRun): Promise<ProofRecord> {
  const { id, request, report, created_at, ended_at } = run;
  const judged = {
    subject: { pipeline_id: request.pipeline.id, run_id: id },
    commits: { base: report.extent?.commit ?? null, head: null },
    patch: { sha256: null },
    proof: report.proof,
  };
  const pull = await db.selectFrom('pull_requests').selectAll().where('run_id', '=', id).executeTakeFirst();
  const later: RecordEvent[] = [
    {
      type: 'ended',
      at: ended_at,
      detail: { outcome: report.outcome, pull_request: report.pull_request_url },
    },
    ...(pull?.closed_at ? [{ type: pull.state, at: pull.closed_at }] : []),
    ...(pull?.reverted_at ? [{ type: 'reverted', at: pull.reverted_at }] : []),
  ];
  return later.reduce(appendEvent, report.record ?? recordOf(judged, { type: 'requested', at: created_at }));
}
