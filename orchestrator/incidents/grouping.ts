import { mergeExposures } from '../../lib/contracts/exposures.js';
import { MINUTE_MS } from '../../lib/util/time.js';
import { queueRun } from '../dispatch/queue.js';
import { byLatestAlert, type Cause, type Incident } from '../store/incident.js';
import { causeKey, nodeKey } from '../store/incident-keys.js';
import { countOpenPullRequests } from '../store/pull-requests.js';
import { hashParts, iso } from '../store/tables.js';
import type { Transaction } from '../store/transaction.js';
import { addCauses, appendCapped, isAboutFreshness, isSameCause, mayShareCause, toCause } from './cause.js';
import type { PipelineInvocation } from './invocation.js';
import { retryOnAlert } from './retries.js';
import { trackFailingNode } from './successes.js';
import type { FailedNode } from './trigger.js';

/** How long a pipeline's second incident may wait to be announced. */
const ANNOUNCE_WITHIN_MS = 2 * MINUTE_MS;
/** A fault that comes this often in a row is not transient, so a Job looks at it. */
const MAX_TRANSIENT_FAILURES = 3;

/** Puts each failure in the open incident of its cause, or a new one. Returns those incidents. */
export async function groupFailures(
  tx: Transaction,
  invocation: PipelineInvocation,
  failures: FailedNode[],
): Promise<Incident[]> {
  const touched = new Set<Incident>();
  // Roots first, so that an incident is named after its cause and not after a downstream failure.
  const named = invocation.configError
    ? []
    : failures.toSorted((a, b) => (a.upstream?.length ?? 0) - (b.upstream?.length ?? 0));
  const causes = named.map(toCause);
  const open = await listCandidates(tx, invocation, causes);
  const hasOthers = open.length > 0;
  for (const [at, failure] of (named.length > 0 ? named : [undefined]).entries()) {
    const cause = causes[at];
    const known = cause && open.find((incident) => hasCause(incident, cause));
    const found = known ?? open.find((incident) => !cause || mayExplain(incident, cause));
    const incident =
      (await replaceIfNotTransient(tx, invocation, known, failure)) ??
      (await joinOrOpen(tx, invocation, found, failure));
    if (incident === found && !known && !incident.is_refused) {
      if (!failure?.is_victim) incident.doubted_at = tx.time;
      if (cause) incident.guesses = addCauses(incident.guesses, [cause]);
    }
    if (cause) trackFailingNode(incident, cause);
    if (!found && hasOthers) incident.announce_at = iso(tx.now + ANNOUNCE_WITHIN_MS);
    if (incident !== found) open.splice(found ? open.indexOf(found) : 0, found ? 1 : 0, incident);
    if (failure?.exposures)
      incident.exposures = mergeExposures([...(incident.exposures ?? []), ...failure.exposures]);
    touched.add(incident);
  }
  for (const incident of touched) {
    incident.alerts += 1;
    incident.last_alert_at = tx.time;
    const at = new Date(invocation.at ?? tx.now).toISOString();
    if (at > (incident.failed_at ?? '')) incident.failed_at = at;
    await retryOnAlert(tx, incident, invocation.request);
    await tx.incidents.save(incident);
  }
  return [...touched];
}

export function listAlertKeys(scope: string, causes: Cause[]): string[] {
  return causes.length > 0 ? causes.map((cause) => causeKey(scope, cause)) : [nodeKey(scope)];
}

/** The open incidents that know one of the failures. If that leaves any to guess, the latest too. */
async function listCandidates(
  tx: Transaction,
  invocation: PipelineInvocation,
  causes: Cause[],
): Promise<Incident[]> {
  const { scope, configError } = invocation;
  const known = await tx.incidents.listByKeys(listAlertKeys(scope, causes));
  const isKnown = (cause: Cause) => known.some((incident) => hasCause(incident, cause));
  const recent = causes.length > 0 && causes.every(isKnown) ? [] : await tx.incidents.listRecent(scope);
  return [...new Map([...recent, ...known].map((incident) => [incident.id, incident])).values()]
    .filter(({ is_refused }) => Boolean(is_refused) === Boolean(configError))
    .sort(byLatestAlert);
}

function hasCause({ causes, guesses }: Incident, cause: Cause): boolean {
  return [causes, guesses].some((list) => list.some((other) => isSameCause(other, cause)));
}

async function replaceIfNotTransient(
  tx: Transaction,
  invocation: PipelineInvocation,
  known: Incident | undefined,
  failure: FailedNode | undefined,
): Promise<Incident | undefined> {
  if (!known?.transient_failures || invocation.conclusion?.outcome !== 'retry') return undefined;
  if (++known.transient_failures < MAX_TRANSIENT_FAILURES) return undefined;
  await tx.incidents.close(known, 'superseded');
  return openIncident(tx, { ...invocation, conclusion: undefined }, failure, known.commits);
}

function mayExplain({ causes, guesses, covers, is_busy }: Incident, cause: Cause): boolean {
  const isSameNode = causes.some(({ node }) => node === cause.node);
  if (!isSameNode && isAboutFreshness({ causes }) !== Boolean(cause.is_freshness)) return false;
  // An incident whose alerts named no node takes the first that does, until its run says what failed.
  if (causes.length + guesses.length === 0) return is_busy;
  return (covers.includes(cause.node) && !isSameNode) || causes.some((other) => mayShareCause(other, cause));
}

/** A new commit ends an incident whose run is over, unless its pull request still waits for a person or for production. */
export async function joinOrOpen(
  tx: Transaction,
  invocation: PipelineInvocation,
  found: Incident | undefined,
  failure?: FailedNode,
): Promise<Incident> {
  if (!found) return openIncident(tx, invocation, failure, []);
  const { commit } = invocation.request.failure;
  if (!commit || found.commits.some((seen) => seen.startsWith(commit) || commit.startsWith(seen)))
    return found;
  if (found.commits.length > 0 && (await isFinished(tx, found))) {
    await tx.incidents.close(found, 'new_commit');
    // A late alert from an old commit then opens nothing.
    return openIncident(tx, invocation, failure, found.commits);
  }
  found.commits = appendCapped(found.commits, commit);
  return found;
}

async function isFinished(tx: Transaction, { id, run_id }: Incident): Promise<boolean> {
  if ((await tx.runs.get(run_id)).is_pending || (await countOpenPullRequests(tx.db, run_id)).repair)
    return false;
  return !(await tx.incidents.isKeptOpen(id, 'new_commit'));
}

function openIncident(
  tx: Transaction,
  invocation: PipelineInvocation,
  failed: FailedNode | undefined,
  oldCommits: string[],
): Promise<Incident> {
  const { scope, request, audience, conclusion, configError } = invocation;
  const cause = failed && toCause(failed);
  const { error } = failed ?? request.failure;
  // The stale tables of another source have an incident of their own.
  const sources = request.failure.sources?.filter((node) => cause && mayShareCause(toCause({ node }), cause));
  const failure = { ...request.failure, node: failed?.node, error, sources };
  const hash = hashParts(cause?.node, cause?.error, Boolean(configError));
  return tx.incidents.insert(scope, hash, async (incident_id) => {
    const recurrences = cause && (await tx.incidents.countRecurrences(scope, hash));
    const run_id = await queueRun(tx, { ...request, failure, recurrences }, { incident_id }, { configError });
    if (conclusion && !configError) {
      const symptom = failed && { node: failed.node, error: failed.error ?? '' };
      await tx.runs.conclude(run_id, { ...conclusion, symptom, evidence: [], tried: [], found_by: 'triage' });
    }
    return {
      pipeline_id: request.pipeline.id,
      run_id,
      audience,
      failure: { ...failure, nodes: undefined },
      alerts: 0,
      causes: cause ? [cause] : [],
      guesses: [],
      covers: [],
      commits: failure.commit ? appendCapped(oldCommits, failure.commit) : oldCommits,
      doubted_at: cause || configError ? undefined : tx.time,
      is_busy: true,
      transient_failures: conclusion?.outcome === 'retry' ? 1 : undefined,
      is_refused: configError ? true : undefined,
    };
  });
}
