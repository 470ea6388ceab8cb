// What has happened since a run ended, with who did it and when.
import { html } from 'hono/html';
import { count } from '../../../../lib/util/text.js';
import type { RunView } from '../../../store/run-views.js';
import { type Content, when } from '../parts.js';

const CLOSINGS = {
  success: 'What failed has passed.',
  cooldown: 'Its alerts stopped, but no success was reported.',
  new_commit: 'The pipeline failed again on a new commit, which opened a new incident.',
  superseded: 'A newer incident took its place.',
  merged: 'Another incident has the same cause.',
};

export function history(base: string, view: RunView): Content {
  const lines = [describeChain(base, view), ...describePullRequest(view), ...describeIncident(base, view)];
  return lines.map((line) => line && html`<p>${line}</p>`);
}

export function runLink(base: string, id: string, text: string): Content {
  return html`<a href="${base}/runs/${id}">${text}</a>`;
}

function event(what: string, by: string | undefined, at: string | null | undefined): Content {
  return [what, by && ` by ${by}`, at && [' at ', when(at)], '. '];
}

function describeChain(base: string, { chain }: RunView): Content {
  if (!chain) return undefined;
  const { state, decided_by, decided_at, feedback, next_run_id, expires_at, reason } = chain;
  const said = feedback && `Feedback: “${feedback}” `;
  if (state === 'rejected') return [event('Rejected', decided_by, decided_at), said];
  if (state === 'expired') return event('Nobody decided before the approval expired', undefined, expires_at);
  if (state !== 'continued') return reason && `The next workflow did not start. ${reason}`;
  return [
    decided_by && event('Approved', decided_by, decided_at),
    said,
    next_run_id ? runLink(base, next_run_id, 'It continued in another run.') : 'It continued in another run.',
  ];
}

function describePullRequest({ pr }: RunView): Content[] {
  if (!pr || pr.state === 'open') return [];
  const { state, closed_at, closed_by, reverted_at, reverted_by } = pr;
  return [
    event(
      state === 'merged' ? 'Merged' : 'Closed',
      state === 'superseded' ? 'midwatch' : closed_by,
      closed_at,
    ),
    reverted_at && event('Reverted', reverted_by, reverted_at),
  ];
}

function describeIncident(base: string, view: RunView): Content[] {
  const { run, status, pr, chain, incident, sameCauseRunId } = view;
  const passed = pr?.resolved_at && [
    event('Resolved', undefined, pr.resolved_at),
    'The pipeline passed with the fix.',
  ];
  if (!incident) return [passed];
  const { run_id, closed, closed_at, retry_at } = incident;
  const isReplaced = status === 'replaced' && !chain?.next_run_id && run.request.mode !== 'revert';
  const replacement = isReplaced && run_id && runLink(base, run_id, 'A later run replaced this one.');
  if (closed_at) {
    const what = closed === 'success' ? 'Resolved' : 'The incident closed';
    const why = sameCauseRunId
      ? ['It has the same cause as ', runLink(base, sameCauseRunId, `run ${sameCauseRunId}`), '.']
      : closed && CLOSINGS[closed];
    return [replacement, passed || [event(what, undefined, closed_at), why]];
  }
  return [replacement, retry_at && ['midwatch will try again at ', when(retry_at), '.']];
}

export function describeOpenIncident({ incident }: RunView): Content {
  if (!incident || incident.closed_at) return undefined;
  const { alerts = 0, opened_at, last_alert_at } = incident;
  const latest = alerts > 1 && [', the latest at ', when(last_alert_at)];
  return ['The incident is open, with ', count(alerts, 'alert'), ' since ', when(opened_at), latest, '.'];
}
