import { html } from 'hono/html';
import { listBackfills } from '../../../../lib/summary/later.js';
import { listPreparations } from '../../../../lib/summary/proof.js';
import { isOpenRevert } from '../../../store/open-work.js';
import type { EndedRun } from '../../../store/run.js';
import type { StoredEvent } from '../../../store/run-store.js';
import type { RunView } from '../../../store/run-views.js';
import { command, type Content, list, next, note, paragraph, when, words } from '../parts.js';
import { describePause } from '../pause.js';
import { hasFailedSinceDecision } from '../status.js';
import { approvalCommands, findProposer, revertCommand, type ServerAddress } from './commands.js';
import { runLink } from './history.js';

/** What the reader should do now. Work that is settled asks for nothing. */
export function nextStep(server: ServerAddress, view: RunView, events: StoredEvent[]): Content {
  const { run, status, pr, chain, incident, pause } = view;
  if (run.state === 'queued') {
    const isPaused = pause && run.destination && run.uses_model && run.request.mode !== 'scan';
    if (isPaused) return [html`<p><b>midwatch has paused its runs.</b></p>`, describePause(pause)];
    return paragraph(run.waiting ?? 'It starts as soon as a concurrency slot is free.');
  }
  if (run.state === 'running') {
    const latest = events.map(({ event }) => event).findLast((event) => event.type === 'progress');
    return [
      paragraph(latest?.message),
      note(html`Nothing to do yet. <a href="#timeline">The timeline</a> updates by itself.`),
    ];
  }
  const { report, request } = run;
  const fixByHand =
    hasFailedSinceDecision(view) &&
    next('The pipeline has failed again since. It needs a fix from a person.');
  switch (status) {
    case 'waiting': {
      const workflow = request.next?.[report.outcome]?.workflow ?? 'the next workflow';
      const deadline = chain?.expires_at && [' by ', when(chain.expires_at)];
      return [
        next([words(`To start \`${workflow}\`, approve it`), deadline, ':']),
        approvalCommands(server, run),
      ];
    }
    case 'worse':
      return undoMerge(server, view);
    case 'merged':
      if (request.mode === 'revert')
        return report.recovery?.length
          ? next(html`Follow <a href="#recovery">the recovery steps</a>, if nobody has.`)
          : undefined;
      return pr?.phase === 'merged'
        ? paragraph("Nothing to do. midwatch will check the pipeline's next run against the proof.")
        : fixByHand;
    case 'reverted': {
      const revert = view.related.find(
        (other) => other.run.request.mode === 'revert' && other.status === 'merged',
      );
      const steps = revert
        ? runLink(server.base, revert.run.id, "The revert's page")
        : "The revert's description";
      return [
        html`<p>${steps} says how to restore the data.</p>`,
        incident && !incident.closed && next('The original failure needs a fix from a person.'),
      ];
    }
    case 'closed':
      return [paragraph('midwatch will not propose this patch again.'), fixByHand];
    case 'superseded':
      return [paragraph('The base branch no longer needs this change.'), fixByHand];
    case 'rejected':
      return fixByHand;
    case 'unfollowed':
      return paragraph('midwatch cannot see whether this was merged, and has stopped listing it for review.');
    case 'pull_request':
    case 'updated':
      return review(view, run);
    case 'same_cause':
      return !incident?.closed && next(report.next_step && words(report.next_step));
    case 'resolved':
    case 'approved':
    case 'replaced':
    case 'retrying':
    case 'incident_closed':
      return undefined;
    default:
      return [next(report.next_step && words(report.next_step)), command(report.command)];
  }
}

function undoMerge(server: ServerAddress, view: RunView): Content {
  const { id, request } = findProposer(view);
  const revert = view.related.findLast(
    ({ run, status }) =>
      isOpenRevert({ mode: run.request.mode, status }) && run.request.earlier?.run_id === id,
  );
  // One that was not published cannot be merged.
  if (!revert || (!revert.run.request.publish && request.publish))
    return [next('If the fix is at fault, this proposes a revert:'), revertCommand(server, view)];
  const link = runLink(server.base, revert.run.id, 'the revert');
  return next(
    revert.status === 'pull_request'
      ? ['Review ', link, '.']
      : ['Wait for ', link, ', which is in progress.'],
  );
}

function review({ incident }: RunView, { report, request }: EndedRun): Content {
  const { pull_request_url, branch, proof, next_step } = report;
  const unpublished = branch
    ? words(`Review the local branch \`${branch}\`.`)
    : html`Review <a href="#diff">the diff</a>, and apply it yourself. There is no branch, since the
        repository is remote and midwatch ran without <code>--publish</code>.`;
  const before = list(proof && listPreparations(proof), words);
  const hasPassed = incident?.closed === 'success' && request.mode !== 'revert';
  return [
    paragraph(hasPassed && 'The pull request is still open, and may no longer be needed.'),
    next([pull_request_url ? 'Review the pull request.' : unpublished, next_step && [' ', words(next_step)]]),
    command(report.command),
    before && [html`<p><b>Before merging</b> (<a href="#rollback">how</a>):</p>`, before],
    list(proof && listBackfills(proof), words),
  ];
}
