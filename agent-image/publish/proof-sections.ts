// A Proof as Markdown, for a pull request or for any other report on a change.
import { blocks, bullets, codeBlock, numbered, table } from '../../lib/util/markdown.js';
import { type Proof, type Status, type Verdict, VERDICTS, wordFor } from '../../lib/contracts/proof.js';
import { count, number } from '../../lib/util/text.js';
import { FINDING_WORDS } from '../../lib/contracts/verdict.js';
import { severityLine } from './consumer-sections.js';
import { MarkdownBudget } from './markdown-budget.js';
import { isReshaped, valueLines } from './table-sections.js';

export { blastRadius, compatibility, whatDrifts } from './consumer-sections.js';
export { tablesAffected } from './table-sections.js';

const VERDICT_WORDS: Record<Verdict, string> = {
  pass: 'Passed: no check objects to this change',
  warn: 'Passed with warnings: read them before merging',
  needs_human: 'Needs a decision: the checks cannot settle whether this is right',
  block: 'Blocked: do not merge this change',
};
const HEADLINE_FINDINGS = 3;
const HEADLINE_LENGTH = 300;

export function verdictHeading({ verdict }: Proof): string {
  return `## ${VERDICT_WORDS[verdict]}`;
}

/** The numbers and the worst findings: what a reviewer needs in order to decide. */
export function headline(proof: Proof): string {
  const { steps, tables, unchecked } = proof;
  const tally = (kind: string, verb: string) => {
    const ran = steps.filter((step) => step.kind === kind && step.after !== null);
    if (ran.length === 0) return `no ${kind} ran`;
    const passed = ran.filter((step) => step.after === 'pass');
    const failedBefore = passed.filter((step) => step.before === 'fail').length;
    const repaired = failedBefore > 0 ? ` (${number(failedBefore)} failed before)` : '';
    return `${number(passed.length)} of ${count(ran.length, kind)} ${verb}${repaired}`;
  };
  const reshaped = tables.filter(isReshaped).length;
  const severity = severityLine(proof);
  const findings = objectionsOf(proof);
  const room = new MarkdownBudget(HEADLINE_FINDINGS, HEADLINE_LENGTH);
  return blocks(
    proof.without_data
      ? '**Read from the code alone. Data went unchecked.**'
      : '**Measured on a copy of the data:**',
    bullets([
      ...(proof.without_data
        ? []
        : [`With the change, ${tally('model', 'built')} and ${tally('test', 'passed')}.`]),
      `${count(tables.length, 'table')} affected, ${reshaped === 0 ? 'none' : number(reshaped)} with different columns.`,
      ...(proof.without_data ? [] : valueLines(proof)),
      ...(severity ? [severity] : []),
      ...(unchecked.length > 0
        ? [`${count(unchecked.length, 'thing')} not checked, listed at the end.`]
        : []),
    ]),
    findings.length > 0 && '**Findings:**',
    findingList(findings, room),
  );
}

export function testResults(proof: Proof, room = new MarkdownBudget()): string {
  const isQuiet = (step: Proof['steps'][number]) => step.after === 'pass' && step.before === 'pass';
  const notable = proof.steps
    .filter((step) => !isQuiet(step))
    .toSorted((a, b) => attentionTo(b) - attentionTo(a));
  const quiet = proof.steps.length - notable.length;
  const told = objectionsOf(proof).filter(
    ({ message }, at) => at < HEADLINE_FINDINGS && message.length <= HEADLINE_LENGTH,
  );
  const rest = worstFirst(proof).filter((finding) => !told.includes(finding));
  const word = (status: Status | null) => (status === 'fail' ? `**${wordFor(status)}**` : wordFor(status));
  return blocks(
    '### Test results',
    proof.steps.length === 0 && 'No model or test ran.',
    new MarkdownBudget(Math.min(room.items, 30)).some(notable, (shown) =>
      table(
        ['Name', 'Kind', 'Before', 'After'],
        shown.map((step) => [room.name(step.name), step.kind, word(step.before), word(step.after)]),
      ),
    ),
    quiet > 0 && `${count(quiet, 'model or test', 'models and tests')} passed both before and after.`,
    rest.length > 0 && (told.length > 0 ? 'Other findings:' : 'Findings:'),
    findingList(rest, room),
  );
}

export function rollback(proof: Proof, room = new MarkdownBudget()): string {
  const steps = [{ text: 'Revert the commit that merged this change.' }, ...proof.rollback];
  return blocks('### Rollback', stepList(steps, room));
}

export function stepList(steps: Proof['rollback'], room: MarkdownBudget): string {
  const render = ({ text, command }: Proof['rollback'][number]) =>
    blocks(
      room.prose(text),
      // Half a command could do something else entirely.
      command &&
        (command.length <= room.characters ? codeBlock(command) : '_The command is too long to show._'),
    );
  return room.list(steps, render, numbered);
}

export function notChecked({ unchecked }: Proof, room = new MarkdownBudget()): string {
  return blocks(
    '### Not checked',
    room.list(unchecked, (text) => room.prose(text)) || 'No check was left out.',
  );
}

function worstFirst({ findings }: Proof): Proof['findings'] {
  return findings.toSorted((a, b) => VERDICTS.indexOf(b.verdict) - VERDICTS.indexOf(a.verdict));
}

function objectionsOf(proof: Proof): Proof['findings'] {
  return worstFirst(proof).filter(({ verdict }) => verdict !== 'pass');
}

function findingList(findings: Proof['findings'], room: MarkdownBudget): string {
  return room.list(
    findings,
    ({ verdict, message, rule }) =>
      `**${FINDING_WORDS[verdict]}:** ${room.prose(message)} (${room.name(rule)})`,
  );
}

/** What still fails comes first, then what was repaired, so that a cut loses neither. */
function attentionTo({ before, after }: Proof['steps'][number]): number {
  return 4 * Number(after === 'fail') + 2 * Number(before === 'fail') + Number(after !== 'pass');
}
