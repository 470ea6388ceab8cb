import { errorMessage } from '../../lib/util/errors.js';
import { markStalePullRequests } from '../incidents/housekeeping.js';
import { GithubClients } from '../pull-requests/github-clients.js';
import { parsePullRequestNumber } from '../store/pull-requests.js';
import type { EndedRun, Run, RunRequest } from '../store/run.js';
import { type StoreContext, withLock } from '../store/transaction.js';
import { addKnownFindings, saveFindings } from './findings.js';

const GITHUB_TIMEOUT_MS = 20_000;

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
