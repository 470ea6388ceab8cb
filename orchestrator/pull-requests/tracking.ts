import type { Config } from '../config/config.js';
import { type StoreContext, type IncidentStore, withIncidentStore } from '../store/incident-store.js';
import type { Audience } from '../notify/notice.js';
import type { EndedRun, Run } from '../store/run.js';
import { runOf } from '../store/tables.js';
import { keyOf, newFacts } from '../store/pull-requests.js';
import { incidentFor, tell } from './updates.js';

export function audienceOf(config: Config, { request }: Run): Audience {
  const workflow = config.workflows.find(({ name }) => name === request.workflow);
  return { ...workflow?.notifications, owner: request.pipeline.owner };
}

export function numberOf(url: string | undefined): number | undefined {
  const digits = /\/pulls?\/(\d{1,9})$/.exec(url ?? '')?.[1];
  return digits ? Number(digits) : undefined;
}

/** Starts to follow the run's pull request, if it opened one on a forge. It is safe to repeat. */
export async function adopt(
  incidentStore: IncidentStore,
  run: EndedRun,
  audience: Audience = {},
): Promise<void> {
  const { github, mode, pipeline, earlier } = run.request;
  const { pull_request_url: url, base_commit: base, head_commit: head, patch_id } = run.report;
  const number = numberOf(url);
  if (!github || !url || !number) return;
  const reverted = mode === 'revert' && earlier ? await incidentStore.runs.find(earlier.run_id) : undefined;
  const incident_id = await incidentFor(incidentStore, reverted ?? run, audience);
  await incidentStore.tx
    .insertInto('pull_requests')
    .values({
      run_id: run.id,
      state: 'open',
      phase: 'unseen',
      incident_id,
      pipeline: keyOf(pipeline.id),
      repo: keyOf(`${github.owner}/${github.repo}`),
      number,
      poll_at: incidentStore.time,
      facts: newFacts({
        kind: mode === 'scan' || mode === 'revert' ? mode : 'repair',
        github,
        url,
        proof_run_id: run.id,
        patch_ids: patch_id ? [patch_id] : [],
        proven: base && head ? { base, head, has_passed: false } : undefined,
      }),
    })
    .onConflict((conflict) => conflict.column('run_id').doNothing())
    .execute();
  if (mode !== 'revert') return;
  const text = 'A pull request that reverts the fix is open.';
  await tell(incidentStore, incident_id, { id: run.id, title: 'a revert is ready for review', text, url });
}

/** Those of runs that a person started, and of runs from before pull requests were followed. */
export async function trackUntrackedPulls(stores: StoreContext, config: Config): Promise<void> {
  const rows = await stores.db
    .selectFrom('runs')
    .leftJoin('pull_requests', 'pull_requests.run_id', 'runs.id')
    .selectAll('runs')
    .where('pull_requests.run_id', 'is', null)
    .where('outcome', '=', 'pull_request')
    .where('mode', 'in', ['repair', 'scan', 'revert'])
    .where('settled', '=', 1)
    .where('report', 'like', '%"pull_request_url":"%')
    .orderBy('runs.id')
    .execute();
  for (const run of rows.map(runOf)) {
    if (run.state !== 'ended') continue;
    const original = run.request.mode === 'revert' ? run.request.earlier?.run_id : undefined;
    await withIncidentStore(stores, async (incidentStore) =>
      adopt(incidentStore, run, audienceOf(config, (await incidentStore.runs.find(original ?? '')) ?? run)),
    );
  }
}
