import type { MarkdownBudget } from '../../agent-image/publish/markdown-budget.js';
import {
  blastRadius,
  compatibility,
  driftSection,
  headline,
  notChecked,
  rollback,
  syntheticRows,
  tablesAffected,
  testResults,
  verdictHeading,
} from '../../agent-image/publish/proof-sections.js';
import {
  type Compat,
  type Consumer,
  describeImpact,
  type Finding,
  type Proof,
  type TableChange,
  VERDICTS,
} from '../../lib/contracts/proof.js';
import { count, number } from '../../lib/util/text.js';
import { type Field, formatFields } from './print-run.js';
import { styled } from './terminal.js';

const COLOURS = { pass: 'green', warn: 'yellow', needs_human: 'yellow', block: 'red' } as const;

/** The verdict and the headline, then the detail, truncated to fit `budget`. */
export function proofSections(proof: Proof, budget?: MarkdownBudget): string[] {
  const measured = proof.without_data
    ? [testResults, blastRadius]
    : [testResults, tablesAffected, syntheticRows, blastRadius, compatibility, rollback];
  const detail = [driftSection, ...measured, notChecked].map((section) => section(proof, budget));
  return [verdictHeading(proof), headline(proof), ...detail];
}

/** A summary for a reviewer. Rollback scripts are long, so only Markdown and JSON include them. */
export function printProof(proof: Proof): void {
  const { verdict, severity, consumers = [] } = proof;
  const findings = VERDICTS.toReversed().flatMap((level) =>
    proof.findings.filter((one) => one.verdict === level),
  );
  const list: Field[] = [
    ['Findings', findings.map(findingLines)],
    ['Notes', proof.synthetic?.notes],
    ['Unit test', proof.synthetic?.unit_tests.map(({ yaml }) => yaml).join('\n')],
    ['Drift', proof.drift?.map(({ kind, message }) => `${kind}: ${message}`)],
    ['Tables', proof.without_data ? undefined : proof.tables.map(tableLine)],
    ['Consumers', consumers.map(consumerLine)],
    ['Compatibility', proof.compat && compatLines(proof.compat)],
    ['Severity', severity],
    ['Reviewers', proof.reviewers?.join(', ')],
    ['Baseline', proof.baseline],
    ['Not checked', proof.unchecked],
    ['Rollback', proof.rollback.some(({ command }) => command) ? 'Add --markdown for the steps.' : undefined],
  ];
  console.log(`\n${styled(COLOURS[verdict], `Verdict: ${verdict}`)}\n\n${formatFields(list)}`);
}

function findingLines({ verdict, message, rule, consequences = [] }: Finding): string {
  const beneath = consequences.map((each) => `so ${each.message} (${each.rule})`);
  return [`${verdict}: ${message} (${rule})`, ...beneath].join('\n');
}

function tableLine({ name, rows_before, rows_after, rows, segment, totals = [] }: TableChange): string {
  const size = (amount: number | null) => (amount === null ? 'unavailable' : count(amount, 'row'));
  const differences = Object.entries(rows ?? {})
    .filter(([, amount]) => amount > 0)
    .map(([how, amount]) => `${number(amount)} ${how}`);
  const sizes = [...new Set([size(rows_before), size(rows_after)])].join(' → ');
  const comparison = rows ? differences.join(', ') || 'no differences' : 'values not compared';
  const lines = [`${name}: ${sizes}, ${comparison}`];
  if (segment) {
    const share = `${number(segment.rows)} of ${count(segment.of, 'differing row')}`;
    lines.push(`${share} have ${segment.column} = ${segment.value}`);
  }
  for (const { column, before, after } of totals) lines.push(`sum of ${column}: ${before} → ${after}`);
  return lines.join('\n');
}

function compatLines({ views, replay, unmapped, patch }: Compat): string[] {
  const restored = replay.filter(({ is_restored }) => is_restored).length;
  const offer = `With ${views.map(({ name }) => name).join(', ')}, ${restored} of ${count(replay.length, 'query', 'queries')} return their old result. --compat FILE saves the patch.`;
  return [...(patch ? [offer] : []), ...unmapped];
}

function consumerLine({ name, kind, impact, owners, reason }: Consumer): string {
  return `${describeImpact(impact)}: ${name} (${kind}; ${owners.join(', ') || 'no owner'}). ${reason}`;
}
