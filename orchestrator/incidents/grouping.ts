import type { Audience } from '../notify/notice.js';
import { isHeld } from '../pull-requests/updates.js';
import type { RunRequest } from '../store/run.js';
import type { Conclusion, FailedNode } from './trigger.js';
import { type Cause, causeOf, isSameCause, mayShareCause } from './cause.js';
import { hashOf, type Incident, type IncidentStore } from '../store/incident-store.js';

/** An incident remembers this many failures and commits. */
const MAX_REMEMBERED = 200;
/** A fault that comes this often in a row is not transient, so a Job looks at it. */
const MAX_TRANSIENT_FAILURES = 3;

/** One invocation of one pipeline. `request.failure` holds its commit, target, variables and selection. */
export interface PipelineInvocation {
  scope: string;
  request: RunRequest;
  audience: Audience;
  at?: string;
  /** Why the pipeline cannot be run, such as that nobody configured it. */
  refusal?: string;
  conclusion?: Conclusion;
}

/** Puts each failure in the open incident of its cause, or a new one. Returns those incidents. */
export async function fileFailures(
  incidentStore: IncidentStore,
  pipelineRun: PipelineInvocation,
  failures: FailedNode[],
): Promise<Incident[]> {
  const open = (await incidentStore.openIn(pipelineRun.scope)).filter(
    ({ is_refused }) => Boolean(is_refused) === Boolean(pipelineRun.refusal),
  );
  const touched = new Set<Incident>();
  // Roots first, so that an incident is named after its cause and not after a victim.
  const named = pipelineRun.refusal
    ? []
    : failures.toSorted((a, b) => (a.upstream?.length ?? 0) - (b.upstream?.length ?? 0));
  for (const failure of named.length > 0 ? named : [undefined]) {
    const cause = failure && causeOf(failure);
    const known =
      cause &&
      open.find((incident) =>
        [...incident.causes, ...incident.guesses].some((other) => isSameCause(other, cause)),
      );
    const found = known ?? open.find((incident) => !cause || mayExplain(incident, cause));
    const incident =
      (await reopenIfLasting(incidentStore, pipelineRun, known, failure)) ??
      (await joinOrOpen(incidentStore, pipelineRun, found, failure));
    if (incident === found && !known && !incident.is_refused) {
      if (!failure?.is_victim) incident.doubted_at = incidentStore.time;
      if (cause) incident.guesses = remember(incident.guesses, cause);
    }
    if (incident !== found) open.splice(found ? open.indexOf(found) : 0, found ? 1 : 0, incident);
    touched.add(incident);
  }
  for (const incident of touched) {
    incident.alerts += 1;
    incident.last_alert_at = incidentStore.time;
    const at = new Date(pipelineRun.at ?? incidentStore.now).toISOString();
    if (at > (incident.failed_at ?? '')) incident.failed_at = at;
    await incidentStore.save(incident);
  }
  return [...touched];
}

async function reopenIfLasting(
  incidentStore: IncidentStore,
  pipelineRun: PipelineInvocation,
  known: Incident | undefined,
  failure: FailedNode | undefined,
): Promise<Incident | undefined> {
  if (!known?.transient_failures || pipelineRun.conclusion?.outcome !== 'retry') return undefined;
  if (++known.transient_failures < MAX_TRANSIENT_FAILURES) return undefined;
  await incidentStore.close(known, 'superseded');
  return openIncident(incidentStore, { ...pipelineRun, conclusion: undefined }, failure, known.commits);
}

function mayExplain({ causes, guesses, covers, is_busy }: Incident, cause: Cause): boolean {
  // An incident whose alerts named no node takes the first that does, until its run says what failed.
  if (causes.length + guesses.length === 0) return is_busy;
  const failedOtherwise = causes.some(({ node }) => node === cause.node);
  return (
    (covers.includes(cause.node) && !failedOtherwise) || causes.some((other) => mayShareCause(other, cause))
  );
}

/** A new commit ends an incident whose run is over, unless its pull request still waits for a person or for production. */
export async function joinOrOpen(
  incidentStore: IncidentStore,
  pipelineRun: PipelineInvocation,
  found: Incident | undefined,
  failure?: FailedNode,
): Promise<Incident> {
  if (!found) return openIncident(incidentStore, pipelineRun, failure, []);
  const { commit } = pipelineRun.request.failure;
  if (!commit || found.commits.some((seen) => seen.startsWith(commit) || commit.startsWith(seen)))
    return found;
  const run = await incidentStore.tx
    .selectFrom('runs')
    .select(['settled', 'pull_request'])
    .where('id', '=', found.run_id)
    .executeTakeFirstOrThrow();
  const isOver = found.commits.length > 0 && run.settled && run.pull_request !== 'open';
  if (isOver && !(await isHeld(incidentStore.tx, found.id, 'new_commit'))) {
    await incidentStore.close(found, 'new_commit');
    // A late alert from an old commit is then no news.
    return openIncident(incidentStore, pipelineRun, failure, found.commits);
  }
  found.commits = remember(found.commits, commit);
  return found;
}

function openIncident(
  incidentStore: IncidentStore,
  pipelineRun: PipelineInvocation,
  failed: FailedNode | undefined,
  oldCommits: string[],
): Promise<Incident> {
  const { scope, request, audience, refusal, conclusion } = pipelineRun;
  const cause = failed && causeOf(failed);
  const failure = {
    ...request.failure,
    node: failed?.node,
    error: failed ? failed.error : request.failure.error,
  };
  const hash = hashOf(cause?.node, cause?.error, Boolean(refusal));
  return incidentStore.insert(scope, hash, async (incident_id) => {
    const recurrences = cause && (await incidentStore.recurrencesOf(scope, hash));
    const run_id = await incidentStore.runs.create({ ...request, failure, recurrences }, { incident_id });
    if (refusal) await incidentStore.runs.stop(run_id, { reason: 'usage', message: refusal });
    else if (conclusion) {
      const symptom = failed && { node: failed.node, error: failed.error ?? '' };
      await incidentStore.runs.conclude(run_id, {
        ...conclusion,
        symptom,
        evidence: [],
        tried: [],
        found_by: 'triage',
      });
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
      commits: failure.commit ? remember(oldCommits, failure.commit) : oldCommits,
      doubted_at: cause || refusal ? undefined : incidentStore.time,
      is_busy: true,
      transient_failures: conclusion?.outcome === 'retry' ? 1 : undefined,
      is_refused: refusal ? true : undefined,
    };
  });
}

export function remember<T>(list: T[], ...items: T[]): T[] {
  return [...list, ...items].slice(-MAX_REMEMBERED);
}
