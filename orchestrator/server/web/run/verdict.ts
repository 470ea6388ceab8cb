import { html } from 'hono/html';
import type { Report } from '../../../../lib/contracts/run-report.js';
import { VERDICT_LABELS } from '../../../../lib/contracts/verdict.js';
import { describeData } from '../../../../lib/summary/data.js';
import { describeTests, listReasons } from '../../../../lib/summary/proof.js';
import { clip, count } from '../../../../lib/util/text.js';
import type { Status } from '../../../store/run-status.js';
import type { StoredEvent } from '../../../store/run-store.js';
import type { RunView } from '../../../store/run-views.js';
import {
  block,
  type Content,
  type Html,
  list,
  mark,
  note,
  outsideLink,
  paragraph,
  when,
  words,
} from '../parts.js';
import { describeOwner, describeStatus, findProblem } from '../status.js';
import type { ServerAddress } from './commands.js';
import { describeOpenIncident, history } from './history.js';
import { nextStep } from './next-step.js';

const MAX_FINDINGS = 3;
const MAX_CAUSE_LENGTH = 600;
/** Where somebody has yet to decide on the strength of the proof. */
const UNDECIDED: Status[] = [
  'pull_request',
  'updated',
  'unfollowed',
  'waiting',
  'expired',
  'escalate',
  'operation',
  'failed',
  'capped',
];

/** The first screen: the present state, and what to do. */
export function verdict(server: ServerAddress, view: RunView, events: StoredEvent[]): Html {
  const { run, status } = view;
  const [tone, label] = describeStatus(view);
  const report = run.state === 'ended' ? run.report : undefined;
  const url = report?.pull_request_url ?? run.request.earlier?.pull_request_url;
  const isToReview = status === 'pull_request' || status === 'updated';
  const isAboutFix = status === 'worse' || (run.request.mode === 'revert' && !report?.pull_request_url);
  const text = isAboutFix ? "Open the fix's pull request" : 'Open the pull request';
  const link = outsideLink(url, text, isToReview ? 'button' : '');
  return html`<section id="verdict" class="verdict ${tone}">
    <h2>${mark(tone, label)}</h2>
    ${[
      status === 'worse' && problem(view),
      report && stopCause(report),
      report && UNDECIDED.includes(status) && proofResult(report),
      history(server.base, view),
      nextStep(server, view, events),
      link && html`<p>${link}</p>`,
      note(describeOpenIncident(view)),
      note(describeOwner(view)),
    ]}
  </section>`;
}

function problem(view: RunView): Content {
  const { text, at, error } = findProblem(view);
  return [html`<p>${words(text)}${at && [' Seen at ', when(at), '.']}</p>`, block(error)];
}

function stopCause({ outcome, stopped, root_cause }: Report): Content {
  const hasStopped = stopped ?? (outcome === 'failed' || outcome === 'capped');
  return hasStopped && paragraph(clip(stopped?.message ?? root_cause, MAX_CAUSE_LENGTH));
}

function proofResult({ verdict, proof }: Report): Content {
  const findings = proof ? listReasons(proof) : [];
  const unchecked = proof?.unchecked.length ?? 0;
  const rest = findings.length - MAX_FINDINGS;
  return [
    paragraph(verdict && `${VERDICT_LABELS[verdict]}.`),
    list(findings.slice(0, MAX_FINDINGS), words),
    rest > 0 && html`<p><a href="#checks">${count(rest, 'more finding')}</a></p>`,
    proof && html`<p><b>Data:</b> ${words(describeData(proof))}</p>`,
    proof && !proof.without_data && html`<p><b>Tests:</b> ${describeTests(proof)}</p>`,
    unchecked > 0 && html`<p><a href="#checks">${count(unchecked, 'thing')} not checked</a></p>`,
  ];
}
