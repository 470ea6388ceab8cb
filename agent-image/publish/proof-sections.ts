// A Proof as Markdown, for a pull request or any other report.
import { describeStepStatus, type Proof, type StepStatus } from '../../lib/contracts/proof.js';
import { FINDING_LABELS, sortWorstFirst, VERDICT_LABELS } from '../../lib/contracts/verdict.js';
import { blocks, bullets, codeBlock, numbered, table } from '../../lib/util/markdown.js';
import { clip, count, number } from '../../lib/util/text.js';
import { severityLine } from './consumer-sections.js';
import { MarkdownBudget } from './markdown-budget.js';
import { hasColumnChanges, valueLines } from './table-sections.js';

export { blastRadius, compatibility, driftSection } from './consumer-sections.js';
export { tablesAffected } from './table-sections.js';

const HEADLINE_FINDINGS = 3;
const HEADLINE_LENGTH = 300;
const CAUSE_LENGTH = 60;
const MAX_CONSEQUENCES = 10;
const MAX_UNIT_TESTS = 3;

export function verdictHeading({ verdict }: Proof): string {
  return `## ${VERDICT_LABELS[verdict]}`;
}

/** The numbers and the worst findings: what a reviewer needs in order to decide. */
export function headline(proof: Proof): string {
  const { steps, tables, unchecked } = proof;
  const tally = (kind: string, verb: string) => {
    const ran = steps.filter((step) => step.kind === kind && step.after !== null);
    if (ran.length === 0) return `no ${kind} ran`;
    const passed = ran.filter((step) => step.after === 'pass');
    const failedBefore = passed.filter((step) => step.before === 'fail').length;
    const fixed = failedBefore > 0 ? ` (${number(failedBefore)} failed before)` : '';
    return `${number(passed.length)} of ${count(ran.length, kind)} ${verb}${fixed}`;
  };
  const altered = tables.filter(hasColumnChanges).length;
  const severity = severityLine(proof);
  const findings = nonPassingFindings(proof);
  const budget = new MarkdownBudget(HEADLINE_FINDINGS, HEADLINE_LENGTH);
  return blocks(
    proof.without_data
      ? '**Static analysis only. Data was not checked.**'
      : '**Measured on a copy of the data:**',
    bullets([
      ...(proof.without_data
        ? []
        : [`With the change, ${tally('model', 'built')} and ${tally('test', 'passed')}.`]),
      `${count(tables.length, 'table')} affected, ${altered === 0 ? 'none' : number(altered)} with schema changes.`,
      ...(proof.without_data ? [] : valueLines(proof)),
      ...(severity ? [severity] : []),
      ...(unchecked.length > 0
        ? [`${count(unchecked.length, 'item')} not checked (listed at the end).`]
        : []),
    ]),
    findings.length > 0 && '**Findings:**',
    findingList(findings, budget),
  );
}

export function testResults(proof: Proof, budget = new MarkdownBudget()): string {
  const passedBoth = (step: Proof['steps'][number]) => step.after === 'pass' && step.before === 'pass';
  const notable = proof.steps
    .filter((step) => !passedBoth(step))
    .toSorted((a, b) => stepPriority(b) - stepPriority(a));
  const unchanged = proof.steps.length - notable.length;
  const inHeadline = nonPassingFindings(proof).filter(
    ({ message }, at) => at < HEADLINE_FINDINGS && message.length <= HEADLINE_LENGTH,
  );
  const rest = sortWorstFirst(proof.findings).filter((finding) => !inHeadline.includes(finding));
  const label = (status: StepStatus | null) =>
    status === 'fail' ? `**${describeStepStatus(status)}**` : describeStepStatus(status);
  return blocks(
    '### Test results',
    proof.steps.length === 0 && 'No model or test ran.',
    new MarkdownBudget(Math.min(budget.items, 30)).truncateList(notable, (shown) =>
      table(
        ['Name', 'Kind', 'Before', 'After'],
        shown.map((step) => [budget.name(step.name), step.kind, label(step.before), label(step.after)]),
      ),
    ),
    unchanged > 0 && `${count(unchanged, 'model or test', 'models and tests')} passed both before and after.`,
    rest.length > 0 && (inHeadline.length > 0 ? 'Other findings:' : 'Findings:'),
    findingList(rest, budget),
    consequenceLists(proof, budget),
  );
}

export function syntheticRows({ synthetic }: Proof, budget = new MarkdownBudget()): string {
  if (!synthetic) return '';
  const testBudget = new MarkdownBudget(Math.min(budget.items, MAX_UNIT_TESTS));
  return blocks(
    '### Synthetic rows',
    budget.list(synthetic.notes, budget.prose),
    testBudget.truncateList(synthetic.unit_tests, (shown) =>
      blocks(
        ...shown.flatMap(({ model, yaml }) => [
          `This unit test of ${budget.name(model)} expects what the old query gives, so the change fails it. Its values are made up.`,
          // A truncated test would not run.
          yaml.length <= budget.characters
            ? codeBlock(yaml, 'yaml')
            : '_It is too long to show. The JSON report has it._',
        ]),
      ),
    ),
  );
}

export function rollback(proof: Proof, budget = new MarkdownBudget()): string {
  const steps = [{ text: 'Revert the commit that merged this change.' }, ...proof.rollback];
  return blocks('### Rollback', stepList(steps, budget));
}

export function stepList(steps: Proof['rollback'], budget: MarkdownBudget): string {
  const render = ({ text, command }: Proof['rollback'][number]) =>
    blocks(
      budget.prose(text),
      // A truncated command could do something else entirely.
      command &&
        (command.length <= budget.characters ? codeBlock(command) : '_The command is too long to show._'),
    );
  return budget.list(steps, render, numbered);
}

export function notChecked({ unchecked }: Proof, budget = new MarkdownBudget()): string {
  return blocks('### Not checked', budget.list(unchecked, budget.prose) || 'No checks were skipped.');
}

function nonPassingFindings(proof: Proof): Proof['findings'] {
  return sortWorstFirst(proof.findings).filter(({ verdict }) => verdict !== 'pass');
}

function findingList(findings: Proof['findings'], budget: MarkdownBudget): string {
  return budget.list(
    findings,
    ({ verdict, message, rule, consequences = [] }) =>
      `**${FINDING_LABELS[verdict]}:** ${budget.prose(message)} (${budget.name(rule)})` +
      (consequences.length > 0
        ? ` ${count(consequences.length, 'other difference follows', 'other differences follow')} from it.`
        : ''),
  );
}

function consequenceLists({ findings }: Proof, budget: MarkdownBudget): string {
  const causes = sortWorstFirst(findings).filter(({ consequences }) => consequences);
  return budget.truncateList(causes, (shown) =>
    blocks(
      ...shown.flatMap(({ message, consequences = [] }) => [
        `What follows from "${budget.prose(clip(message, CAUSE_LENGTH))}":`,
        findingList(
          consequences,
          new MarkdownBudget(Math.min(budget.items, MAX_CONSEQUENCES), budget.characters),
        ),
      ]),
    ),
  );
}

/** Steps that still fail come first, then those that were fixed, so that truncation keeps both. */
function stepPriority({ before, after }: Proof['steps'][number]): number {
  return 4 * Number(after === 'fail') + 2 * Number(before === 'fail') + Number(after !== 'pass');
}
