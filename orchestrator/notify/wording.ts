import type { Outcome } from '../../lib/contracts/run-report.js';
import { describeCost } from '../../lib/contracts/scan.js';
import { actionPassage, consumersPassage, uncheckedPassage } from '../../lib/summary/proof.js';
import { clipWords, countWords, listPassage, textPassage } from '../../lib/summary/word-budget.js';
import { clip, count, shellQuote } from '../../lib/util/text.js';
import type { ApprovalNotice, IncidentNotice, Notice, ScanNotice, Update } from '../store/notice.js';
import { allDashboards, dashboardsPassage } from './dashboards.js';
import { fitSummary, line, link, list, type MessagePassage, type Part, part, type Summary } from './parts.js';

const OUTCOMES: Record<Outcome, string> = {
  pull_request: 'Fix ready for review',
  retry: 'Retry the pipeline',
  operation: 'Manual command needed',
  escalate: 'Action needed',
  advice: 'Advice',
  nothing_to_do: 'Nothing to do',
  capped: 'Stopped at a limit',
  failed: 'midwatch could not finish',
};

const PULL_REQUESTS = {
  merged: 'Merged, waiting for production',
  worse: 'Reopened',
  closed: 'Fix rejected',
  reverted: 'Fix reverted',
};

const CLOSINGS = {
  success: 'What failed has passed since.',
  new_commit: 'The code has changed. Another failure will open a new incident.',
  cooldown: 'The alerts have stopped, but no success was reported.',
  superseded: 'A newer run has replaced it.',
  merged: 'It has the same cause as another incident.',
};

const MAX_COMMAND = 1500;
/** Longer code is in the thread. */
const MAX_CODE_WORDS = 40;
const MAX_TITLE_WORDS = 15;

const title = (text: string) => clipWords(line(text, 150), MAX_TITLE_WORDS);

/** The first message, of at most 150 words. */
export function summariseNotice(notice: Notice): Summary {
  if (notice.kind === 'scan') return summariseScan(notice);
  if (notice.kind === 'approval') return summariseApproval(notice);
  if (notice.kind === 'incident') return summariseIncident(notice);
  const frame = { title: title(`midwatch: ${notice.title}`), footer: 'midwatch' };
  return fitSummary(frame, [{ label: 'What happened', lead: notice.text }]);
}

/** The detail that goes in the thread, or below the summary. */
export function formatDetail(notice: Notice): Part[] {
  const { overflow } = summariseNotice(notice);
  if (notice.kind !== 'incident') return overflow;
  const { error, report, findings } = notice;
  const models = report?.extent?.stale.filter(({ kind }) => kind !== 'exposure');
  return [
    // The findings are listed below.
    ...overflow.filter(({ label }) => label !== 'Why'),
    ...allDashboards(notice),
    ...part('Error', error || report?.symptom?.error, 2000, 'code'),
    ...list('Evidence', report?.evidence),
    ...list('Findings', findings),
    ...list('Tried', report?.tried),
    ...list(
      'Models affected',
      models?.map(({ name, owner }) => (owner ? `${name} (${owner})` : name)),
    ),
    ...part(
      report?.is_partial_patch
        ? 'Partial fix (no pull request)'
        : 'Suggested fix (no pull request in diagnose mode)',
      report?.patch,
      3000,
      'code',
    ),
  ];
}

function summariseIncident(notice: IncidentNotice): Summary {
  const { report, closed, pull_request, run_id, url } = notice;
  const subject = [notice.pipeline_id, notice.node ?? report?.symptom?.node].filter(Boolean).join(' / ');
  const others = notice.other_nodes ? ` and ${count(notice.other_nodes, 'other')}` : '';
  const prefix = isHighSeverity(notice) ? `[${notice.severity}] ` : '';
  const needsAction = !closed && !pull_request;
  const frame = {
    title: title(`${prefix}${describeState(notice)}: ${subject}${others}`),
    footer: line(`${count(notice.count, 'alert')} · ${describeRun(notice)}`, 200),
  };
  // A truncated command could do something else.
  const isTooLong = (report?.command?.length ?? 0) > MAX_COMMAND;
  const pointer = url
    ? "# It is too long to show. The run's page has it."
    : `midwatch runs show ${run_id} # prints the command`;
  const command = placeCode(
    'Command',
    needsAction ? (isTooLong ? pointer : report?.command) : undefined,
    MAX_COMMAND,
  );
  const passages = [
    ...(needsAction || (!closed && pull_request === 'closed') ? [dashboardsPassage(notice)] : []),
    { label: 'Status', lead: describeStatus(notice) },
    ...(closed === 'merged' ? [] : conclusionPassages(notice)),
    ...(needsAction ? actionPassages(notice) : []),
  ];
  const links = [...formatPullRequest(report?.pull_request_url, report?.branch), ...link('Run', url)];
  const summary = fitSummary(frame, passages, [...command.first, ...links]);
  return { ...summary, overflow: [...command.detail, ...summary.overflow] };
}

/** `runs show` reads the store of the machine that it runs on, so a deployment with pages links to them instead. */
function describeRun({ run_id, url }: { run_id: string; url?: string }): string {
  return url ? `run ${run_id}` : `midwatch runs show ${run_id}`;
}

/** Code is never cut to fit the first message. It is all there, or all in the detail. */
function placeCode(
  label: string,
  code: string | undefined,
  limit: number,
): { first: Part[]; detail: Part[] } {
  const whole = part(label, code, limit, 'code');
  if (countWords(code ?? '') <= MAX_CODE_WORDS) return { first: whole, detail: [] };
  return { first: part(label, 'It follows below.', 50), detail: whole };
}

/** A merged incident's outcome is reported by the incident that it was merged into. */
export function hasOutcomeToReport(notice: Notice): notice is IncidentNotice {
  return (
    notice.kind === 'incident' &&
    notice.report !== undefined &&
    notice.closed !== 'merged' &&
    !notice.is_repeat
  );
}

/** An open incident with a wide blast radius is broadcast to the channel, and emailed with high priority. */
export function isHighSeverity(notice: Notice): boolean {
  return notice.kind === 'incident' && !notice.closed && ['HIGH', 'CRITICAL'].includes(notice.severity ?? '');
}

function describeState({ closed, report, waiting, pull_request }: IncidentNotice): string {
  if (pull_request && (!closed || pull_request === 'reverted')) return PULL_REQUESTS[pull_request];
  if (closed) return closed === 'success' ? 'Resolved' : 'Closed';
  if (report?.same_as) return 'Same cause as another failure';
  if (report) return report.patch && !report.is_partial_patch ? 'Fix found' : OUTCOMES[report.outcome];
  return waiting ? 'Waiting' : 'Investigating';
}

function describeStatus({ closed, report, waiting, pull_request, updates }: IncidentNotice): string {
  if (closed) return CLOSINGS[closed];
  const latest = pull_request && updates?.at(-1);
  if (latest) return latest.text;
  if (report) return report.title;
  return waiting
    ? `The pipeline failed, and its run is queued: ${waiting}`
    : 'The pipeline failed. midwatch is looking for the cause.';
}

function conclusionPassages(notice: IncidentNotice): MessagePassage[] {
  const { report, error, severity, affected, findings, data, unchecked = [] } = notice;
  if (!report) return [{ label: 'Error', lead: clip(error ?? '', 500), style: 'code' }];
  const { root_cause, stopped, verdict } = report;
  const reasons = verdict && verdict !== 'pass' ? findings.slice(0, 1) : [];
  return [
    textPassage('Cause', root_cause),
    textPassage('Stopped', stopped?.message === root_cause ? undefined : stopped?.message),
    { label: 'Verdict', lead: verdict, isEssential: true },
    listPassage('Why', reasons),
    { label: 'Severity', lead: severity, isEssential: true },
    // Whole or not at all, so that a count never stands without its explanation.
    { label: 'Data', rest: data ? [data] : [] },
    consumersPassage(affected, 'Affected by the fix'),
    uncheckedPassage(unchecked, reasons),
  ];
}

function actionPassages({ report, audience, retry_at, preparations = [] }: IncidentNotice): MessagePassage[] {
  const retry = retry_at && `midwatch will try again at ${retry_at.slice(11, 16)} UTC.`;
  const verdict = report?.outcome === 'pull_request' ? report.verdict : undefined;
  return [
    ...(verdict ? [actionPassage(verdict, preparations)] : []),
    { label: 'Next step', lead: retry ?? report?.next_step },
    { label: 'Owner', lead: line(report?.owner ?? audience.owner ?? '', 200) },
  ];
}

function formatPullRequest(address?: string, branch?: string): Part[] {
  return [...link('Pull request', address), ...part('Branch', clipWords(branch ?? '', 6), 300)].slice(0, 1);
}

export function formatUpdate({ text, url, command }: Update): Part[] {
  return [
    ...part('Update', text, 2500),
    ...link('Link', url),
    ...part('Command', command, MAX_COMMAND, 'code'),
  ];
}

function summariseApproval(notice: ApprovalNotice): Summary {
  const { fate, next, run_id, url, approvers, expires_at, needs_feedback } = notice;
  const until = expires_at.slice(0, 16).replace('T', ' ');
  const server = url?.replace(/\/runs\/[^/]+$/, '');
  const command = [
    `midwatch approve ${run_id}`,
    ...(server ? ['--url', /^[\w:./-]+$/.test(server) ? server : shellQuote(server)] : []),
    ...(needs_feedback ? ["--feedback '...'"] : []),
  ];
  const where = server ? 'Approve from a terminal' : 'Approve from a terminal that has MIDWATCH_URL set';
  const patch = placeCode('Suggested fix', fate ? undefined : notice.patch, 3000);
  const frame = {
    title: title(`${fate ? 'No longer waiting' : 'Approval needed'}: ${next} on ${notice.pipeline_id}`),
    footer: line(describeRun(notice), 200),
  };
  const passages = [
    { label: 'Status', lead: fate },
    { label: 'Feedback', lead: notice.feedback },
    textPassage('Cause', notice.root_cause),
    { label: 'Approvers', lead: fate ? undefined : `${approvers.join(', ')}, until ${until} UTC` },
  ];
  const request = fate ? [] : [...patch.first, ...part(where, command.join(' '), MAX_COMMAND, 'code')];
  const summary = fitSummary(frame, passages, [...request, ...link('Run', url)]);
  return { ...summary, overflow: [...summary.overflow, ...patch.detail] };
}

function summariseScan(notice: ScanNotice): Summary {
  const { findings, new_count, unparsed_count, proposal, problem } = notice;
  const headlines = [
    new_count > 0 && count(new_count, 'new finding'),
    proposal && 'a rewrite to review',
    problem && 'could not finish',
  ];
  const frame = {
    title: title(`Scan of ${line(notice.pipeline_id, 80)}: ${headlines.filter(Boolean).join(', ')}`),
    footer: line(describeRun(notice), 200),
  };
  const rest = new_count - findings.length;
  const passages = [
    {
      label: 'Stopped',
      lead: problem?.text,
      rest: problem && ['This problem is reported only once, until a scan succeeds.'],
    },
    { label: 'Next step', lead: problem?.next_step },
    { label: 'Rewrite', lead: proposal?.title },
    ...findings.map(({ file, line: at, reason, remedy, cost }) => {
      const lines = [reason, remedy, ...(cost ? [`Cost of the model: ${describeCost(cost)}`] : [])];
      return { label: `${line(file, 200)}:${at}`, rest: [lines.map((text) => line(text, 400)).join('\n')] };
    }),
    { label: 'Not listed', lead: rest > 0 ? count(rest, 'more new finding') : undefined },
    { label: 'Not parsed', lead: unparsed_count > 0 ? count(unparsed_count, 'file') : undefined },
  ];
  return fitSummary(frame, passages, formatPullRequest(proposal?.url, proposal?.branch));
}
