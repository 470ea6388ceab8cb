import { html } from 'hono/html';
import { isAtLeast, sortWorstFirst, VERDICT_LABELS } from '../../../../lib/contracts/verdict.js';
import { count } from '../../../../lib/util/text.js';
import type { RunView } from '../../../store/run-views.js';
import {
  command,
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
import { describeStatus, latestFindings } from '../status.js';

const MAX_FINDINGS = 3;

/** The first screen: the status, and what to do. */
export function verdict(view: RunView): Html {
  const { run } = view;
  const [tone, status] = describeStatus(view);
  const report = run.state === 'ended' ? run.report : undefined;
  const findings = sortWorstFirst(report?.proof?.findings ?? []).filter((finding) =>
    isAtLeast(finding.verdict, 'warn'),
  );
  const rest = findings.length - MAX_FINDINGS;
  const owner = latestFindings(run)?.owner ?? run.request.pipeline.owner;
  const url = report?.pull_request_url ?? run.request.earlier?.pull_request_url;
  const link = outsideLink(url, 'Open the pull request', 'button');
  return html`<section id="verdict" class="verdict ${tone}">
    <h2>${mark(tone, status)}</h2>
    ${[
      paragraph(
        report?.verdict && `${view.pr?.closed_at ? 'At the time: ' : ''}${VERDICT_LABELS[report.verdict]}.`,
      ),
      paragraph(report?.stopped?.message !== report?.root_cause && report?.stopped?.message),
      list(findings.slice(0, MAX_FINDINGS), ({ message }) => words(message)),
      rest > 0 && html`<p><a href="#checks">${count(rest, 'more finding')}</a></p>`,
      nextStep(view),
      link && html`<p>${link}</p>`,
      note(owner && `Owner: ${owner}`),
    ]}
  </section>`;
}

function nextStep({ run, pr, chain, events }: RunView): Content {
  const next = (text: Content) => text && html`<p><b>Next:</b> ${text}</p>`;
  if (run.state === 'queued')
    return paragraph(run.waiting ?? 'It starts as soon as a concurrency slot is free.');
  if (run.state === 'running') {
    const latest = events.map(({ event }) => event).findLast((event) => event.type === 'progress');
    return [
      paragraph(latest?.message),
      note(html`Nothing to do yet. <a href="#timeline">The timeline</a> updates by itself.`),
    ];
  }
  const { report } = run;
  if (chain?.state === 'waiting') {
    const deadline = chain.expires_at && [', by ', when(chain.expires_at)];
    const decision = next(['An approver decides whether it continues', deadline, '.']);
    return [decision, command(`midwatch approve ${run.id}`)];
  }
  if (chain?.state === 'continued') return html`<p>It continued in <a href="#related">another run</a>.</p>`;
  if (pr?.reverted_at) return next("Follow the revert's steps to restore the data.");
  const revert = command(`midwatch revert ${run.id}`);
  if (pr?.phase === 'worse') return [next('Consider undoing it. This proposes a revert:'), revert];
  if (pr?.state === 'merged')
    return [next('Nothing, unless it made things worse. This proposes a revert:'), revert];
  if (pr?.state === 'closed')
    return next('This patch will not be proposed again. If the problem remains, it needs a person.');
  if (pr?.state === 'superseded') return next('Nothing: the base branch no longer needs this change.');
  const review = report.pull_request_url
    ? 'Review the pull request.'
    : `Review the local branch \`${report.branch}\`.`;
  const text = [report.outcome === 'pull_request' && review, report.next_step].filter(Boolean).join(' ');
  return [
    paragraph(chain?.state === 'rejected' && 'An approver rejected the next workflow.'),
    paragraph(chain?.state === 'expired' && 'Nobody approved the next workflow in time.'),
    next(text && words(text)),
    command(report.command),
  ];
}
