// What earlier scans of a project have reported, so that nothing is raised twice.
import type { Kysely } from 'kysely';
import { errorMessage } from '../../lib/util/errors.js';
import type { DispatchLimits } from '../config/schemas.js';
import { markStalePullRequests } from '../incidents/housekeeping.js';
import { GithubClients } from '../pull-requests/github-clients.js';
import { countOpenPullRequests, parsePullRequestNumber, upsertPullRequest } from '../store/pull-requests.js';
import type { EndedRun, Run, RunRequest } from '../store/run.js';
import { listFindings, replaceFindings } from '../store/scans.js';
import { hashParts, type Tables } from '../store/tables.js';
import { type StoreContext, withLock } from '../store/transaction.js';

const GITHUB_TIMEOUT_MS = 20_000;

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

/** A manual scan uses the stored findings and the pull request limit only if it publishes. Otherwise it shows every finding. */
export async function runWithScanHistory(
  stores: StoreContext,
  request: RunRequest,
  say: (message: string) => void,
  run: (request: RunRequest) => Promise<EndedRun>,
): Promise<EndedRun> {
  if (request.mode !== 'scan' || !request.publish) return run(request);
  await markStalePullRequests(stores, (one) =>
    isOpenOnGithub(one).catch((error: unknown) => {
      say(`Cannot read a pull request: ${errorMessage(error)}`);
      return undefined;
    }),
  );
  const prepared = await addKnownFindings(stores.db, stores.limits, request);
  if (!prepared.scan?.may_open) say('This scan opens no pull request: open_scan_pull_requests is reached');
  const ended = await run(prepared);
  await withLock(stores, ({ db }) => saveFindings(db, ended));
  return ended;
}

/** There may be no dispatcher running to keep the count of open pull requests up to date. */
async function isOpenOnGithub(run: Run): Promise<boolean | undefined> {
  const { github } = run.request;
  const number = run.state === 'ended' && parsePullRequestNumber(run.report.pull_request_url);
  if (!github || !number) return undefined;
  const client = await new GithubClients(process.env, AbortSignal.timeout(GITHUB_TIMEOUT_MS)).get(github);
  return (await client.pull(number)).state === 'open';
}
