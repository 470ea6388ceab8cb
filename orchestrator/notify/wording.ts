import { describeImpact } from '../../lib/contracts/proof.js';
import type { Outcome } from '../../lib/contracts/run-report.js';
import { describeCost } from '../../lib/contracts/scan.js';
import { clip, count, stripControls } from '../../lib/util/text.js';
import type { ApprovalNotice, IncidentNotice, Notice, ScanNotice, Update } from '../store/notice.js';

/** Plain text, never empty. The limits here keep a whole message within Slack's size limits. */
export interface Part {
  label: string;
  text: string;
  style?: 'code' | 'link';
}

export interface Summary {
  title: string;
  parts: Part[];
  footer: string;
}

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
  success: 'The pipeline has succeeded since.',
  new_commit: 'The code has changed. Another failure will open a new incident.',
  cooldown: 'The alerts have stopped, but no success was reported.',
  superseded: 'A newer run has replaced it.',
  merged: 'It has the same cause as another incident.',
};

const MAX_LISTED = 8;
const MAX_COMMAND = 1500;

export function summariseNotice(notice: Notice): Summary {
  if (notice.kind === 'scan') return summariseScan(notice);
  if (notice.kind === 'approval') return summariseApproval(notice);
  if (notice.kind === 'alert') {
    const title = line(`midwatch: ${notice.title}`, 150);
    return { title, parts: part('What happened', notice.text, 3000), footer: 'midwatch' };
  }
  const { report, closed } = notice;
  const subject = [notice.pipeline_id, notice.node ?? report?.symptom?.node].filter(Boolean).join(' / ');
  const prefix = isHighSeverity(notice) ? `[${notice.severity}] ` : '';
  return {
    title: line(`${prefix}${describeState(notice)}: ${subject}`, 150),
    parts: [
      ...part('Status', describeStatus(notice), 500),
      ...formatConclusion(notice),
      ...(closed || notice.pull_request ? [] : formatActions(notice)),
      ...link('Run', notice.url),
    ],
    footer: line(`${count(notice.count, 'alert')} · midwatch runs show ${notice.run_id}`, 200),
  };
}

/** The detail that goes in the thread, or below the summary. */
export function formatDetail({ error, report, findings }: IncidentNotice): Part[] {
  return [
    ...part('Error', error || report?.symptom?.error, 2000, 'code'),
    ...list('Evidence', report?.evidence),
    ...list('Findings', findings),
    ...list('Tried', report?.tried),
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

/** A merged incident's outcome is reported by the incident that it was merged into. */
export function hasOutcomeToReport(notice: Notice): notice is IncidentNotice {
  return notice.kind === 'incident' && notice.report !== undefined && notice.closed !== 'merged';
}

/** An open incident with a wide blast radius is broadcast to the channel, and emailed with high priority. */
export function isHighSeverity(notice: Notice): boolean {
  return notice.kind === 'incident' && !notice.closed && ['HIGH', 'CRITICAL'].includes(notice.severity ?? '');
}

function describeState({ closed, report, waiting, pull_request }: IncidentNotice): string {
  if (pull_request && (!closed || pull_request === 'reverted')) return PULL_REQUESTS[pull_request];
  if (closed) return closed === 'success' ? 'Resolved' : 'Closed';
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

function formatConclusion({ report, error, severity, affected }: IncidentNotice): Part[] {
  if (!report) return part('Error', error, 500, 'code');
  const { root_cause, stopped } = report;
  const consumers = affected?.map(({ name, impact, owners }) => {
    const ownership = owners.length > 0 ? `owned by ${owners.join(', ')}` : 'no owner';
    return `${line(name, 100)} (${describeImpact(impact)}, ${ownership})`;
  });
  return [
    ...part('Cause', root_cause, 2000),
    ...part('Stopped', stopped?.message === root_cause ? undefined : stopped?.message, 2000),
    ...part('Verdict', report.verdict, 50),
    ...part('Severity', severity, 50),
    ...list('Affected by the fix', consumers),
    ...formatPullRequest(report.pull_request_url, report.branch),
  ];
}

function formatPullRequest(address?: string, branch?: string): Part[] {
  return [...link('Pull request', address), ...part('Branch', branch, 300)].slice(0, 1);
}

function link(label: string, address = ''): Part[] {
  const url = URL.parse(address);
  if (!url || !/^https?:$/.test(url.protocol) || url.href.length > 1000) return [];
  return part(label, url.href, 1000, 'link');
}

export function formatUpdate({ text, url, command }: Update): Part[] {
  return [
    ...part('Update', text, 2500),
    ...link('Link', url),
    ...part('Command', command, MAX_COMMAND, 'code'),
  ];
}

function summariseApproval(notice: ApprovalNotice): Summary {
  const { fate, next, run_id, approvers, expires_at, needs_feedback } = notice;
  const until = expires_at.slice(0, 16).replace('T', ' ');
  const command = `midwatch approve ${run_id}${needs_feedback ? " --feedback '...'" : ''}`;
  const request = [
    ...part('Suggested fix', notice.patch, 3000, 'code'),
    ...part('Approvers', `${approvers.join(', ')}, until ${until} UTC`, 1000),
    ...part('Approve from a terminal', command, 200, 'code'),
  ];
  return {
    title: line(`${fate ? 'No longer waiting' : 'Approval needed'}: ${next} on ${notice.pipeline_id}`, 150),
    parts: [
      ...part('Status', fate, 500),
      ...part('Feedback', notice.feedback, 3000),
      ...part('Cause', notice.root_cause, 2000),
      ...(fate ? [] : request),
      ...link('Run', notice.url),
    ],
    footer: line(`midwatch runs show ${run_id}`, 200),
  };
}

function summariseScan(notice: ScanNotice): Summary {
  const { findings, new_count, unparsed_count, proposal, problem } = notice;
  const headlines = [
    new_count > 0 && count(new_count, 'new finding'),
    proposal && 'a rewrite to review',
    problem && 'could not finish',
  ];
  const rest = new_count - findings.length;
  const stopped =
    problem && `${clip(problem.text, 1500)}\nThis problem is reported only once, until a scan succeeds.`;
  return {
    title: line(`Scan of ${line(notice.pipeline_id, 80)}: ${headlines.filter(Boolean).join(', ')}`, 150),
    parts: [
      ...part('Stopped', stopped, 2000),
      ...part('Next step', problem?.next_step, 1000),
      ...part('Rewrite', proposal?.title, 300),
      ...formatPullRequest(proposal?.url, proposal?.branch),
      ...findings.flatMap(({ file, line: at, reason, remedy, cost }) => {
        const lines = [reason, remedy, ...(cost ? [`Cost of the model: ${describeCost(cost)}`] : [])];
        return part(`${line(file, 200)}:${at}`, lines.map((text) => line(text, 400)).join('\n'), 1300);
      }),
      ...part('Not listed', rest > 0 ? count(rest, 'more new finding') : undefined, 100),
      ...part('Not parsed', unparsed_count > 0 ? count(unparsed_count, 'file') : undefined, 100),
    ],
    footer: line(`midwatch runs show ${notice.run_id}`, 200),
  };
}

function formatActions({ report, audience, run_id }: IncidentNotice): Part[] {
  const stale = report?.extent?.stale.map(
    ({ name, kind, owner }) => `${line(name, 100)} (${kind}${owner ? `, owned by ${owner}` : ''})`,
  );
  // A truncated command could do something else.
  const isTooLong = (report?.command?.length ?? 0) > MAX_COMMAND;
  const command = isTooLong ? `midwatch runs show ${run_id} # prints the command` : report?.command;
  return [
    ...part('Next step', report?.next_step, 1000),
    ...part('Command', command, MAX_COMMAND, 'code'),
    ...list('Stale downstream', stale),
    ...part('Owner', report?.owner ?? audience.owner, 200),
  ];
}

function part(label: string, text: string | undefined, limit: number, style?: Part['style']): Part[] {
  const shown = clean(text ?? '', limit);
  return shown ? [{ label, text: shown, style }] : [];
}

function list(label: string, items: string[] = []): Part[] {
  const lines = items.slice(0, MAX_LISTED).map((item) => `• ${line(item, 250)}`);
  if (items.length > MAX_LISTED) lines.push(`and ${items.length - MAX_LISTED} more`);
  return lines.length > 0 ? [{ label, text: lines.join('\n') }] : [];
}

export function line(text: string, limit: number): string {
  return clean(text, limit).replace(/\s+/g, ' ');
}

function clean(text: string, limit: number): string {
  return clip(stripControls(clip(text, limit * 10)).trim(), limit);
}
