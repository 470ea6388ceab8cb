import { messageOf } from '../../lib/util/errors.js';
import { releasePullRequests } from '../incidents/housekeeping.js';
import { type StoreContext, withIncidentStore } from '../store/incident-store.js';
import { numberOf } from '../pull-requests/tracking.js';
import { Forges } from '../pull-requests/github-clients.js';
import type { EndedRun, Run, RunRequest } from '../store/run.js';
import { rememberScan, withMemory } from './findings.js';

const FORGE_TIMEOUT_MS = 20_000;

/** A scan that a person starts keeps the dispatcher's memory and cap only if it publishes. Otherwise it shows all. */
export async function withManners(
  stores: StoreContext,
  request: RunRequest,
  say: (message: string) => void,
  run: (request: RunRequest) => Promise<EndedRun>,
): Promise<EndedRun> {
  if (request.mode !== 'scan' || !request.publish) return run(request);
  await releasePullRequests(stores, (one) =>
    isOpenOnForge(one).catch((error: unknown) => {
      say(`Cannot read a pull request: ${messageOf(error)}`);
      return undefined;
    }),
  );
  const settled = await withMemory(stores.db, stores.limits, request);
  if (!settled.scan?.may_open) say('This scan opens no pull request: open_scan_pull_requests is reached');
  const ended = await run(settled);
  await withIncidentStore(stores, ({ tx }) => rememberScan(tx, ended));
  return ended;
}

/** No dispatcher may be running to keep the count of open pull requests true. */
async function isOpenOnForge(run: Run): Promise<boolean | undefined> {
  const { github } = run.request;
  const number = run.state === 'ended' && numberOf(run.report.pull_request_url);
  if (!github || !number) return undefined;
  const forge = await new Forges(process.env, AbortSignal.timeout(FORGE_TIMEOUT_MS)).of(github);
  return (await forge.pull(number)).state === 'open';
}
