import { join } from 'node:path';
import { stateFolder } from '../config/home.js';
import { latestFindings, type Run } from './run.js';

/** What `--json` and the HTTP API give for each run of a list. */
export function runSummary(run: Run) {
  const ended = run.state === 'ended' ? run : undefined;
  return {
    run_id: run.id,
    workflow: run.request.workflow,
    pipeline_id: run.request.pipeline.id,
    state: run.state,
    outcome: ended?.report.outcome ?? null,
    title: (ended?.report ?? run.checkpoint)?.title ?? null,
    ...run.spent,
    created_at: run.created_at,
    started_at: run.started_at ?? null,
    ended_at: ended?.ended_at ?? null,
  };
}

/** What `--json` and the HTTP API give for one run. Until the run ends, its findings are those of its last checkpoint. */
export function runDocument(run: Run) {
  const sameAs = run.state === 'ended' ? run.report.same_as : undefined;
  return {
    ...runSummary(run),
    // A script that looks for the fix finds it where it always was.
    branch: sameAs?.branch,
    pull_request_url: sameAs?.pull_request_url,
    ...latestFindings(run),
    // `midwatch runs proof` gives it, with what has happened since.
    record: undefined,
    caveats: run.request.caveats,
    pull_request_file: pullRequestFile(run),
  };
}

/** Where the Markdown of a pull request that stayed on this machine is kept. */
export function pullRequestFile(run: Run): string | undefined {
  const isLocal = run.state === 'ended' && run.report.pull_request_body && !run.report.pull_request_url;
  return isLocal ? join(stateFolder('pull-requests'), `${run.id}.md`) : undefined;
}
