import { messageOf } from '../../lib/errors.js';
import { githubToken } from '../../lib/forge/github-auth.js';
import type { Log } from '../../lib/log.js';
import type { Run } from '../run.js';
import { pruneOutbox } from '../store/outbox.js';
import { iso, runOf } from '../store/tables.js';
import { type Books, type Ledger, withLedger } from './ledger.js';

const HOUR_MS = 3_600_000;
const UNREADABLE_SCAN_HOURS = 30 * 24;
const FORGE_TIMEOUT_MS = 20_000;

/** What time alone makes due. Every replica may do it, as often as it likes. */
export async function keepHouse(books: Books, log: Log, signal?: AbortSignal): Promise<void> {
  await withLedger(books, closeQuietIncidents);
  await prune(books);
  await followPullRequests(books, log, signal);
}

async function closeQuietIncidents(ledger: Ledger): Promise<void> {
  const quietSince = iso(ledger.now - ledger.limits.cooldown_hours * HOUR_MS);
  const open = ledger.tx.selectFrom('incidents').select('id').where('closed_at', 'is', null);
  for (const { id } of await open.where('last_alert_at', '<', quietSince).execute()) {
    const incident = await ledger.get(id);
    if (!incident.is_busy) await ledger.close(incident, 'cooldown');
  }
}

/** Reports stay. Transcripts go, since they quote production's rows. */
async function prune({ db, limits, now }: Books): Promise<void> {
  const before = iso(now() - limits.transcript_days * 24 * HOUR_MS);
  const old = db.selectFrom('runs').select('id').where('ended_at', '<', before).where('event_count', '>', 0);
  for (const { id } of await old.execute()) {
    await db.deleteFrom('run_events').where('run_id', '=', id).execute();
    await db.updateTable('runs').set({ event_count: 0 }).where('id', '=', id).execute();
  }
  await db.deleteFrom('triggers').where('received_at', '<', before).execute();
  await pruneOutbox(db, before);
}

/**
 * One that cannot be looked up, such as a local branch, counts as open for as long as its incident is.
 * A scan leaves no open incident, so its pull request goes by age.
 */
export async function followPullRequests(
  { db, limits, now }: Books,
  log: Log,
  signal?: AbortSignal,
): Promise<void> {
  const rows = await db
    .selectFrom('runs')
    .leftJoin('incidents', 'incidents.id', 'runs.incident_id')
    .selectAll('runs')
    .select('incidents.closed_at')
    .where('pull_request', '=', 'open')
    .execute();
  for (const row of rows) {
    if (signal?.aborted) return;
    const run = runOf(row);
    const state = await stateOnForge(run, signal).catch((error: unknown) => {
      log('warn', 'Cannot read a pull request', { run_id: row.id, error: messageOf(error) });
      return undefined;
    });
    const hours = run.request.publish ? UNREADABLE_SCAN_HOURS : limits.cooldown_hours;
    const seemsOpen =
      row.mode === 'scan' ? (row.ended_at ?? '') > iso(now() - hours * HOUR_MS) : !row.closed_at;
    if (state ? state === 'open' : seemsOpen) continue;
    await db.updateTable('runs').set({ pull_request: 'closed' }).where('id', '=', row.id).execute();
  }
}

async function stateOnForge(run: Run, stop?: AbortSignal): Promise<string | undefined> {
  const { github } = run.request;
  if (run.state !== 'ended' || !run.report.pull_request_url || !run.report.branch || !github)
    return undefined;
  const signal = AbortSignal.any([AbortSignal.timeout(FORGE_TIMEOUT_MS), ...(stop ? [stop] : [])]);
  const token = await githubToken(github, 'read', process.env, signal);
  if (!token) return undefined;
  const { githubPulls } = await import('../../lib/forge/github-pulls.js');
  return (await githubPulls(github, token, signal).find(run.report.branch))?.state;
}
