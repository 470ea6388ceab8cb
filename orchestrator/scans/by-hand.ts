import { followPullRequests } from '../incidents/housekeeping.js';
import { type Books, withLedger } from '../incidents/ledger.js';
import type { EndedRun, RunRequest } from '../run.js';
import { rememberScan, withMemory } from './memory.js';

/** A scan that a person starts keeps the dispatcher's memory and cap only if it publishes. Otherwise it shows all. */
export async function withManners(
  books: Books,
  request: RunRequest,
  say: (message: string) => void,
  run: (request: RunRequest) => Promise<EndedRun>,
): Promise<EndedRun> {
  if (request.mode !== 'scan' || !request.publish) return run(request);
  await followPullRequests(books, (_, message) => say(message));
  const settled = await withMemory(books.db, books.limits, request);
  if (!settled.scan?.may_open) say('This scan opens no pull request: open_scan_pull_requests is reached');
  const ended = await run(settled);
  await withLedger(books, ({ tx }) => rememberScan(tx, ended));
  return ended;
}
