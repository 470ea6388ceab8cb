import { html } from 'hono/html';
import { describeCost, isRecorded, type Saving, type ScanReport } from '../../../../lib/contracts/scan.js';
import { clip, count, number } from '../../../../lib/util/text.js';
import { latestFindings, type Run } from '../../../store/run.js';
import type { StoredEvent } from '../../../store/run-store.js';
import type { RunView } from '../../../store/run-views.js';
import { money, span } from '../../scorecard/tables.js';
import type { Page } from '../layout.js';
import {
  block,
  type Content,
  facts,
  formatQuery,
  headed,
  list,
  note,
  outsideLink,
  paragraph,
  section,
  when,
  words,
} from '../parts.js';
import { runLine } from '../runs-page.js';
import { describeKind, describeRun, describeStatus } from '../status.js';
import { blastRadius } from './blast-radius.js';
import type { ServerAddress } from './commands.js';
import { diff } from './diff.js';
import { timeline, transcript } from './events.js';
import { checks, dataDiff } from './proof.js';
import { recovery, rollback } from './rollback.js';
import { verdict } from './verdict.js';

/** In the order of the on-call's questions: what must I do, why, what changes, who is affected. */
export function runPage(server: ServerAddress, view: RunView, events: StoredEvent[]): Page {
  const { base } = server;
  const { run, related } = view;
  const found = latestFindings(run);
  const pipeline = run.request.pipeline.id;
  const isLive = run.state !== 'ended';
  const change = diff(base, view);
  const data = found?.proof && dataDiff(found.proof);
  const readers = found && blastRadius(found);
  const undo = rollback(server, view);
  const relatedRuns = list(related, (other) => runLine(base, other), 'rows');
  const pipelineLink = html`<a href="${base}/runs${formatQuery({ pipeline })}">${pipeline}</a>`;
  // On a phone the page is many screens long.
  const jump = (id: string, text: string) => html`<a href="#${id}">${text}</a>`;
  const contents = [
    change && jump('diff', 'Diff'),
    data && jump('data', 'Data'),
    readers && jump('blast-radius', 'Blast radius'),
    undo && jump('rollback', 'Rollback'),
    jump('timeline', 'Timeline'),
  ];
  const body = html`${[
    html`<h1>${words(clip(describeRun(run), 300))}</h1>`,
    note([describeKind(run), ' · ', pipelineLink, ' · ', when(run.created_at)]),
    verdict(server, view, events),
    html`<nav id="contents" class="contents" aria-label="On this page">${contents}</nav>`,
    recovery(view),
    section('diagnosis', isLive ? 'Diagnosis so far' : 'Diagnosis', ...diagnosis(run)),
    change,
    found?.saving && saving(found.saving),
    data,
    readers,
    checks(found?.proof, run.request.caveats),
    undo,
    found?.scan && scan(found.scan),
    pullRequest(view),
    section('related', 'Related runs', relatedRuns),
    timeline(run, events),
    spend(run),
    transcript(base, run, events),
  ]}`;
  return { title: `${describeStatus(view)[1]}: ${clip(pipeline, 100)}`, body };
}

function diagnosis(run: Run): Content[] {
  const found = latestFindings(run);
  const { failure, feedback } = run.request;
  const symptom = found?.symptom ?? failure;
  const location = [symptom.node, found?.symptom?.file].filter(Boolean).join(' in ');
  const comments = list(feedback, ({ author, text }) => [html`<b>${author}</b>`, paragraph(text)]);
  const others = list(found?.extent?.others, ({ node, error }) => [node, block(error)]);
  return [
    paragraph(found?.root_cause),
    note(found?.found_by && `Found by ${found.found_by}.`),
    headed(location ? `Error in ${clip(location, 300)}` : 'Error', block(symptom.error)),
    headed('Feedback', comments),
    headed('Reply', paragraph(found?.reply)),
    headed('Evidence', list(found?.evidence, words)),
    headed('Tried', list(found?.tried, words)),
    headed('Failing for another cause', others),
  ];
}

function saving({ model, seconds_before, seconds_after, runs, is_within_noise, cost }: Saving): Content {
  const time = (seconds: number) => `${Number(seconds.toPrecision(3))} s`;
  const measured = `${time(seconds_before)} → ${time(seconds_after)}, each the median of ${count(runs, 'run')}`;
  return section(
    'saving',
    'Saving',
    facts([
      ['Model', model],
      ['In the sandbox', is_within_noise ? `${measured}. That is within noise.` : measured],
      ['In production', isRecorded(cost) && describeCost(cost)],
    ]),
  );
}

function scan({ analysed, suppressed, unparsed, findings }: ScanReport): Content {
  const summary = `${count(findings.length, 'finding')} in ${count(analysed, 'model')}; ${number(suppressed)} suppressed.`;
  const notParsed = list(unparsed, ({ file, reason }) => `${file}: ${reason}`);
  const rows = list(findings, scanFinding, 'rows');
  return section('scan', 'Scan findings', note(summary), rows, headed('Not parsed', notParsed));
}

function scanFinding(finding: ScanReport['findings'][number]): Content {
  const labels = [finding.is_new && 'new', finding.status, finding.cost && describeCost(finding.cost)];
  return [
    html`<p><b>${finding.rule}</b> · <code>${finding.file}:${finding.line}</code></p>`,
    [finding.reason, finding.remedy, finding.note].map(paragraph),
    note(labels.filter(Boolean).join(' · ')),
  ];
}

function pullRequest({ run, pr }: RunView): Content {
  if (run.state !== 'ended' || run.report.outcome !== 'pull_request') return undefined;
  const { pull_request_url: url, branch } = run.report;
  if (!url && !branch) return undefined;
  const isUpdate = run.request.mode === 'follow_up';
  const state = pr && (pr.number || pr.state !== 'open') ? pr.state : 'not followed';
  return section(
    'pull-request',
    url ? 'Pull request' : 'Local branch',
    facts([
      ['Address', outsideLink(url, url ?? '')],
      ['Branch', branch && html`<code>${branch}</code>`],
      [isUpdate ? 'Updated' : 'Opened', when(run.ended_at)],
      ['First review', pr?.first_review_at && when(pr.first_review_at)],
      ['State', !isUpdate && state],
      [pr?.state === 'merged' ? 'Merged' : 'Closed', pr?.closed_at && when(pr.closed_at)],
      ['Reverted', pr?.reverted_at && when(pr.reverted_at)],
    ]),
  );
}

function spend(run: Run): Content {
  const { spent, request, started_at } = run;
  const took =
    run.state === 'ended' && started_at && span((Date.parse(run.ended_at) - Date.parse(started_at)) / 1000);
  return section(
    'cost',
    'Turns and cost',
    facts([
      ['Turns', `${spent.turns} of at most ${request.max_turns}`],
      ['Cost', `${money(spent.cost_usd)} of at most ${money(request.max_cost_usd)}`],
      ['Model', spent.turns > 0 && request.model],
      ['Took', took],
      ['Workflow', request.workflow],
      ['Run', html`<code>${run.id}</code>`],
    ]),
  );
}
