// What earlier scans of a project have told, so that nothing is raised twice.
import type { Kysely } from 'kysely';
import type { DispatchLimits } from '../config/schemas.js';
import { hashOf } from '../store/incident-store.js';
import type { EndedRun, RunRequest } from '../store/run.js';
import type { Tables } from '../store/tables.js';

/** Both databases limit a statement's parameters. */
const ROWS_PER_INSERT = 500;

/** A scan that does not publish is remembered apart, so that its proposals hold back no real pull request. */
export function projectOf({ pipeline, github, publish }: RunRequest): string {
  const repo = github ? [github.api_url, github.owner, github.repo].join('/').toLowerCase() : pipeline.repo;
  return hashOf(repo || pipeline.id, pipeline.branch, pipeline.path, publish);
}

export async function openScanPullRequests(db: Kysely<Tables>): Promise<number> {
  const open = db.selectFrom('runs').select('id').where('pull_request', '=', 'open');
  return (await open.where('mode', '=', 'scan').execute()).length;
}

export async function withMemory(
  db: Kysely<Tables>,
  limits: DispatchLimits,
  request: RunRequest,
): Promise<RunRequest> {
  const rows = await findingsOf(db, projectOf(request));
  const hasRoom = (await openScanPullRequests(db)) < limits.open_scan_pull_requests;
  const known = Object.fromEntries(rows.map(({ id, status }) => [id, status]));
  return { ...request, scan: { known, may_open: hasRoom && request.scan?.may_open !== false } };
}

export function hasProposed({ request, report }: EndedRun): boolean {
  return report.outcome === 'pull_request' && (!request.publish || report.pull_request_url !== undefined);
}

/** Call it in a transaction. A scan that stopped short counts too, or each next one would pay for the same work. */
export async function rememberScan(tx: Kysely<Tables>, run: EndedRun): Promise<void> {
  const { scan, stopped } = run.report;
  if (hasProposed(run))
    await tx.updateTable('runs').set({ pull_request: 'open' }).where('id', '=', run.id).execute();
  if (!scan || stopped?.reason === 'cancel') return;

  const project = projectOf(run.request);
  const unparsed = new Set(scan.unparsed.map(({ file }) => file));
  const kept = (await findingsOf(tx, project)).filter(
    ({ status, file }) => status === 'proposed' || unparsed.has(file),
  );
  const next = new Map(kept.map((row) => [row.id, row]));
  for (const { id, file, status } of scan.findings) {
    if (next.get(id)?.status === 'proposed') continue;
    next.set(id, {
      project,
      id,
      file,
      status: status === 'proposed' && !hasProposed(run) ? 'waiting' : status,
    });
  }
  // PostgreSQL refuses a NUL in text, and a Job's words are untrusted.
  const rows = [...next.values()].filter(({ id, file }) => id.length <= 500 && !(id + file).includes('\0'));
  await tx.deleteFrom('scan_findings').where('project', '=', project).execute();
  for (let at = 0; at < rows.length; at += ROWS_PER_INSERT)
    await tx
      .insertInto('scan_findings')
      .values(rows.slice(at, at + ROWS_PER_INSERT))
      .execute();
}

function findingsOf(db: Kysely<Tables>, project: string) {
  return db.selectFrom('scan_findings').selectAll().where('project', '=', project).execute();
}
