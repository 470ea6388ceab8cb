import type { Diagnosis, Diff, Outcome, Report } from '../../lib/contracts/run-report.js';
import { describeCost, describeSaving, type ScanReport } from '../../lib/contracts/scan.js';
import { proofActionPassage, proofPassages } from '../../lib/summary/proof.js';
import { clipWords, listPassage, type Passage, textPassage } from '../../lib/summary/word-budget.js';
import { clip, count } from '../../lib/util/text.js';
import type { Run } from '../../orchestrator/store/run.js';
import { pullRequestFile } from '../../orchestrator/store/run-document.js';
import { type Field, formatFields, formatSummary, stepLines } from './print-fields.js';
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
const MAX_ERROR_LENGTH = 600;
const MAX_TITLE_WORDS = 14;
const MAX_DIFF_LINES = 25;

/** A run's summary for a terminal, or with `full`, its whole report. */
export function printRun(run: Run & { diff?: Diff }, { full = false } = {}): void {
  const report = run.state === 'ended' ? run.report : undefined;
  const diagnosis = report ?? run.checkpoint;
  const [headline, colour] = HEADLINES[run.state === 'ended' ? run.report.outcome : run.state];
  const title = clipWords(oneLine(diagnosis?.title ?? ''), full ? Infinity : MAX_TITLE_WORDS);
  const end = footer(run, diagnosis);
  const sections = [
    [styled(colour, headline), title && styled('bold', title)].filter(Boolean).join(': '),
    ...(full
      ? fullReport(run, report, diagnosis)
      : summary(run, report, diagnosis, run.diff?.text, [headline, title, end])),
    styled('dim', end),
  ];
  console.log(`\n${sections.filter(Boolean).join('\n\n')}`);
}

function fullReport(run: Run, report: Report | undefined, diagnosis: Diagnosis | undefined) {
  const body = report?.pull_request_body;
  return [
    body
      ? printable(body).trim()
      : formatFields([...diagnosisFields(diagnosis), ...proofFields(run, report)]),
    diagnosis?.scan && formatScan(diagnosis.scan),
    formatFields([
      ['Owner', findOwner(run, report)],
      ['Next step', report?.next_step],
      ['Command', report?.command],
      ['Recovery', stepLines(report?.recovery)],
      ...locationFields(run, report),
    ]),
  ];
}

/** `others` is the rest of the first screen. A command and a diff are code, which is shown whole or not at all. */
function summary(
  run: Run,
  report: Report | undefined,
  diagnosis: Diagnosis | undefined,
  diff: string | undefined,
  others: string[],
) {
  const locations: Field[] = [
    ...locationFields(run, report),
    ['Details', `midwatch runs show ${run.id} --full`],
  ];
  const patch = (diff ?? report?.patch)?.trimEnd();
  const lines = patch?.split('\n').length ?? 0;
  const change: Field = [
    report?.is_partial_patch ? 'Partial fix' : 'Patch',
    lines > MAX_DIFF_LINES ? `${count(lines, 'line')}, in the details` : patch,
  ];
  const counted = [
    ...locations.filter(([, value]) => value).flat(2),
    ...(patch ? [change[0], lines > MAX_DIFF_LINES && change[1]] : []),
  ];
  return [
    formatSummary(summaryPassages(run, report, diagnosis), [
      ...others,
      'Command',
      counted.filter(Boolean).join(' '),
    ]),
    formatFields([change, ['Command', report?.command]]),
    // A scan's findings are what was asked for.
    diagnosis?.scan && formatScan(diagnosis.scan),
    formatFields(locations),
  ];
}

function summaryPassages(run: Run, report: Report | undefined, diagnosis: Diagnosis | undefined): Passage[] {
  const { root_cause, evidence = [], symptom, saving, recovery } = diagnosis ?? {};
  const { proof, verdict, stopped, outcome, next_step } = report ?? {};
  const caveats = listCaveats(run, [root_cause, ...(proof?.unchecked ?? [])]);
  const later = recovery && 'Then follow the recovery steps.';
  return [
    { label: 'Failed', lead: symptom?.node },
    textPassage('Root cause', root_cause),
    textPassage('Stopped', stopped?.message === root_cause ? undefined : stopped?.message),
    { label: 'Verdict', lead: verdict, isEssential: true },
    { label: 'Saving', lead: saving && describeSaving(saving), isEssential: true },
    ...(proof
      ? proofPassages({ ...proof, unchecked: [...proof.unchecked, ...caveats] })
      : [
          listPassage('Caveats', caveats),
          { label: 'Evidence', rest: evidence.filter((line) => !caveats.includes(line)), isList: true },
        ]),
    ...(proof && outcome === 'pull_request'
      ? [proofActionPassage(proof, { script: 'Details has the script.', later })]
      : []),
    { label: 'Owner', lead: findOwner(run, report) },
    { label: 'Next step', lead: next_step },
  ];
}

/** The Job may have repeated a caveat in what is `printed`. */
function listCaveats({ request }: Run, printed: (string | undefined)[]): string[] {
  return request.caveats.filter((caveat) => !printed.some((text) => text?.includes(caveat)));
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

function proofFields(run: Run, report: Report | undefined): Field[] {
  const { verdict, proof, stopped, root_cause } = report ?? {};
  const printed = [root_cause, ...(report?.evidence ?? []), ...(proof?.unchecked ?? [])];
  return [
    [report?.is_partial_patch ? 'Partial fix' : 'Patch', report?.patch],
    ['Verdict', verdict],
    ['Findings', proof?.findings.map((finding) => `${finding.verdict}: ${finding.message}`)],
    ['Notes', proof?.synthetic?.notes],
    ['Not checked', proof?.unchecked],
    ['Caveats', listCaveats(run, printed)],
    ['Stopped', stopped?.message === root_cause ? undefined : stopped?.message],
  ];
}

function findOwner(run: Run, report: Report | undefined): string | undefined {
  return report?.owner ?? (report?.outcome === 'escalate' ? run.request.pipeline.owner : undefined);
}

function locationFields(run: Run, report: Report | undefined): Field[] {
  return [
    ['Branch', report?.branch],
    ['Pull request', report?.pull_request_url ?? pullRequestFile(run)],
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
