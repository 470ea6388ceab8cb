// What earlier scans of a project have reported, so that nothing is raised twice.
import type { Kysely } from 'kysely';
import type { DispatchLimits } from '../config/schemas.js';
import { countOpenPullRequests, upsertPullRequest } from '../store/pull-requests.js';
import type { EndedRun, RunRequest } from '../store/run.js';
import { listFindings, replaceFindings } from '../store/scans.js';
import { hashParts, type Tables } from '../store/tables.js';

/** A scan that does not publish is recorded separately, so that its proposals block no real pull request. */
export function hashProject({ pipeline, github, publish }: RunRequest): string {
  const repo = github ? [github.api_url, github.owner, github.repo].join('/').toLowerCase() : pipeline.repo;
  return hashParts(repo || pipeline.id, pipeline.branch, pipeline.path, publish);
}

export async function addKnownFindings(
  db: Kysely<Tables>,
  limits: DispatchLimits,
  request: RunRequest,
): Promise<RunRequest> {
  const rows = await listFindings(db, hashProject(request));
  const { scan: open = 0 } = await countOpenPullRequests(db);
  const isUnderLimit = open < limits.open_scan_pull_requests;
  const known = Object.fromEntries(rows.map(({ id, status }) => [id, status]));
  return { ...request, scan: { known, may_open: isUnderLimit && request.scan?.may_open !== false } };
}

export function hasProposed({ request, report }: EndedRun): boolean {
  return report.outcome === 'pull_request' && (!request.publish || report.pull_request_url !== undefined);
}

/** Call it in a transaction. A scan that stopped early counts too, or each next one would pay for the same work. */
export async function saveFindings(db: Kysely<Tables>, run: EndedRun): Promise<void> {
  const { scan, stopped } = run.report;
  if (hasProposed(run)) await upsertPullRequest(db, run.id, { counts_against: 'scan' });
  if (!scan || stopped?.reason === 'cancel') return;

  const project = hashProject(run.request);
  const unparsed = new Set(scan.unparsed.map(({ file }) => file));
  const kept = (await listFindings(db, project)).filter(
    ({ status, file }) => status === 'proposed' || unparsed.has(file),
  );
  const next = new Map(kept.map((row) => [row.id, row]));
  for (const { id, file, status } of scan.findings) {
    if (next.get(id)?.status === 'proposed') continue;
    const isUnsent = status === 'proposed' && !hasProposed(run);
    next.set(id, { project, id, file, status: isUnsent ? 'waiting' : status });
  }
  await replaceFindings(db, project, [...next.values()]);
}
