import type { Diagnosis, Outcome, Report } from '../../lib/contracts/run-report.js';
import { describeCost, type ScanReport } from '../../lib/contracts/scan.js';
import { clip, count } from '../../lib/util/text.js';
import type { Run } from '../../orchestrator/store/run.js';
import { pullRequestFile } from '../../orchestrator/store/run-document.js';
import { dollars, duration, oneLine, printable, type Style, styled } from './terminal.js';

const HEADLINES: Record<Outcome | 'queued' | 'running', [string, Style]> = {
  pull_request: ['Fix proposed', 'green'],
  retry: ['Retry the pipeline', 'green'],
  operation: ['Manual command needed', 'yellow'],
  escalate: ['Action needed', 'yellow'],
  advice: ['Advice', 'green'],
  nothing_to_do: ['Nothing to do', 'green'],
  capped: ['Stopped at a limit', 'red'],
  failed: ['Did not finish', 'red'],
  queued: ['Queued', 'cyan'],
  running: ['Running', 'cyan'],
};
const LABEL_WIDTH = 14;
const MAX_ERROR_LENGTH = 600;

export type Field = [label: string, value: string | string[] | undefined];

/** A run's report for a terminal. With `pullRequest`, the pull request's body replaces the findings. */
export function printRun(run: Run, { pullRequest = false } = {}): void {
  const report = run.state === 'ended' ? run.report : undefined;
  const diagnosis = report ?? run.checkpoint;
  const [headline, colour] = HEADLINES[run.state === 'ended' ? run.report.outcome : run.state];
  const body = pullRequest ? report?.pull_request_body : undefined;
  const title = diagnosis && styled('bold', oneLine(diagnosis.title));
  const fields = [...diagnosisFields(diagnosis), ...proofFields(run, report)];
  const sections = [
    [styled(colour, headline), title].filter(Boolean).join(': '),
    body ? printable(body).trim() : formatFields(fields),
    diagnosis?.scan && formatScan(diagnosis.scan),
    formatFields(actionFields(run, report)),
    styled('dim', footer(run, diagnosis)),
  ];
  console.log(`\n${sections.filter(Boolean).join('\n\n')}`);
}

function diagnosisFields(diagnosis: Diagnosis | undefined): Field[] {
  if (!diagnosis) return [];
  const { symptom, root_cause, evidence, tried } = diagnosis;
  const file = symptom?.file ? ` (${symptom.file})` : '';
  return [
    ['Symptom', symptom && `${symptom.node}${file}\n${clip(symptom.error.trim(), MAX_ERROR_LENGTH)}`],
    ['Root cause', root_cause],
    ['Evidence', evidence],
    ['Tried', tried],
  ];
}

function proofFields({ request }: Run, report: Report | undefined): Field[] {
  const { verdict, proof, stopped, root_cause } = report ?? {};
  // The Job may have repeated a caveat in its report.
  const printed = [root_cause, ...(report?.evidence ?? []), ...(proof?.unchecked ?? [])].join('\n');
  return [
    [report?.is_partial_patch ? 'Partial fix' : 'Patch', report?.patch],
    ['Verdict', verdict],
    ['Findings', proof?.findings.map((finding) => `${finding.verdict}: ${finding.message}`)],
    ['Notes', proof?.synthetic?.notes],
    ['Not checked', proof?.unchecked],
    ['Caveats', request.caveats.filter((caveat) => !printed.includes(caveat))],
    ['Stopped', stopped?.message === root_cause ? undefined : stopped?.message],
  ];
}

function actionFields(run: Run, report: Report | undefined): Field[] {
  if (!report) return [];
  const owner = report.outcome === 'escalate' ? run.request.pipeline.owner : undefined;
  return [
    ['Owner', report.owner ?? owner],
    ['Next step', report.next_step],
    ['Command', report.command],
    ['Recovery', report.recovery?.map(({ text, command }) => (command ? `${text}\n${command}` : text))],
    ['Branch', report.branch],
    ['Pull request', report.pull_request_url ?? pullRequestFile(run)],
  ];
}

function footer(run: Run, diagnosis: Diagnosis | undefined): string {
  const end = run.state === 'ended' ? Date.parse(run.ended_at) : Date.now();
  const parts = [
    `run ${run.id}`,
    diagnosis?.found_by && `found by ${diagnosis.found_by}`,
    count(run.spent.turns, 'turn'),
    dollars(run.spent.cost_usd),
    duration(end - Date.parse(run.started_at ?? run.created_at)),
  ];
  return oneLine(parts.filter(Boolean).join(' · '));
}

/** Every line of a value is indented, so that untrusted text cannot fake a field. */
export function formatFields(list: Field[]): string {
  const indent = (text: string, width: number) =>
    printable(text)
      .trim()
      .replace(/\n(?=[^\n])/g, `\n${' '.repeat(width)}`);
  return list
    .flatMap(([label, value = '']) => {
      const text = typeof value === 'string' ? value : value.map((item) => `- ${indent(item, 2)}`).join('\n');
      return text ? [styled('bold', label.padEnd(LABEL_WIDTH)) + indent(text, LABEL_WIDTH)] : [];
    })
    .join('\n');
}

const STATUSES = {
  proposed: 'in a pull request',
  waiting: 'rewrite deferred to a later scan',
  advice: 'advice',
};

/** A scan's findings for a terminal, in the report's order: costliest first. */
export function formatScan({ findings, unparsed, analysed, suppressed }: ScanReport): string {
  const entries = findings.map(({ file, line, rule, reason, remedy, status, is_new, cost, note }) => {
    const details = [
      reason,
      `Remedy: ${remedy}`,
      `Status: ${STATUSES[status]}${is_new ? '' : ' (already reported)'}`,
      cost && `Cost of the model: ${describeCost(cost)}`,
      note,
    ];
    const lines = details.flatMap((text) => (text ? [`  ${oneLine(text)}`] : []));
    return [`${styled('bold', oneLine(`${file}:${line}`))}  ${oneLine(rule)}`, ...lines].join('\n');
  });
  const totals = [
    `${count(findings.length, 'finding')} in ${count(analysed, 'model')}.`,
    suppressed > 0 && `${suppressed} suppressed.`,
    unparsed.length > 0 && `${count(unparsed.length, 'file')} could not be parsed:`,
  ];
  const skipped = unparsed.map(({ file, reason }) => `  ${oneLine(`${file}: ${reason}`)}`);
  return [...entries, [totals.filter(Boolean).join(' '), ...skipped].join('\n')].join('\n\n');
}
