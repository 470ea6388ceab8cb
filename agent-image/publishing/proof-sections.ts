// A Proof as Markdown, for a pull request or for any other report on a change.
import { blocks, bullets, codeBlock, numbered, table } from '../../lib/markdown.js';
import { VERDICTS, type Proof, type Status, type TableChange, type Verdict } from '../../lib/proof.js';
import { count } from '../../lib/text.js';
import { Room } from './room.js';

const VERDICT_WORDS: Record<Verdict, string> = {
  pass: 'Passed: no check objects to this change',
  warn: 'Passed with warnings: read them before merging',
  needs_human: 'Needs a decision: the checks cannot settle whether this is right',
  block: 'Blocked: do not merge this change',
};
const FINDING_WORDS: Record<Verdict, string> = {
  pass: 'Note',
  warn: 'Warning',
  needs_human: 'Decide',
  block: 'Blocks',
};
const STATUS_WORDS: Record<Status, string> = {
  pass: 'passed',
  warn: 'warned',
  fail: '**failed**',
  skipped: 'skipped',
};
const HEADLINE_FINDINGS = 3;

const number = (amount: number) => amount.toLocaleString('en-US');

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
  const matched = tables.flatMap(({ shared }) => shared ?? []);
  const sharedRows = matched.reduce((sum, { rows }) => sum + rows, 0);
  const changed = matched.flatMap((shared) => shared.changed).reduce((sum, { rows }) => sum + rows, 0);
  const reshaped = tables.filter((change) => columnChanges(change, new Room()) !== 'same').length;
  const findings = worstFirst(proof).filter(({ verdict }) => verdict !== 'pass');
  const room = new Room(HEADLINE_FINDINGS, 300);
  return blocks(
    '**Measured on a copy of the data:**',
    bullets([
      `With the change, ${tally('model', 'built')} and ${tally('test', 'passed')}.`,
      `${count(tables.length, 'table')} affected, ${reshaped === 0 ? 'none' : number(reshaped)} with different columns.`,
      sharedRows === 0
        ? 'No rows could be matched with the baseline, so no values were compared.'
        : `${count(changed, 'value')} changed in ${count(sharedRows, 'row')} matched with the baseline` +
          (matched.length < tables.length ? `, in ${matched.length} of the ${tables.length} tables.` : '.'),
      ...(unchecked.length > 0
        ? [`${count(unchecked.length, 'thing')} not checked, listed at the end.`]
        : []),
    ]),
    findings.length > 0 && '**Findings:**',
    findingList(findings, room),
  );
}

export function testResults(proof: Proof, room = new Room()): string {
  const isQuiet = (step: Proof['steps'][number]) => step.after === 'pass' && step.before === 'pass';
  const notable = proof.steps
    .filter((step) => !isQuiet(step))
    .toSorted((a, b) => attentionTo(b) - attentionTo(a));
  const quiet = proof.steps.length - notable.length;
  const word = (status: Status | null) => (status ? STATUS_WORDS[status] : 'not run');
  return blocks(
    '### Test results',
    proof.steps.length === 0 && 'No model or test ran.',
    new Room(Math.min(room.items, 30)).some(notable, (shown) =>
      table(
        ['Name', 'Kind', 'Before', 'After'],
        shown.map((step) => [room.name(step.name), step.kind, word(step.before), word(step.after)]),
      ),
    ),
    quiet > 0 && `${count(quiet, 'model or test', 'models and tests')} passed both before and after.`,
    proof.findings.length > 0 && 'All findings:',
    findingList(worstFirst(proof), room),
  );
}

export function tablesAffected({ tables, baseline }: Proof, room = new Room()): string {
  return blocks(
    '### Tables affected',
    tables.length === 0 ? 'None.' : `Baseline: ${room.prose(baseline)}`,
    room.some(tables, (shown) =>
      table(
        ['Table', 'Rows', 'Columns', 'Values'],
        shown.map((change) => [
          `${room.name(change.name)} (${room.prose(change.materialization)})`,
          rowChange(change),
          columnChanges(change, room),
          valueChanges(change, room),
        ]),
      ),
    ),
  );
}

export function rollback(proof: Proof, room = new Room()): string {
  const steps = [{ text: 'Revert the commit that merged this change.' }, ...proof.rollback];
  const render = ({ text, command }: Proof['rollback'][number]) =>
    blocks(
      room.prose(text),
      // Half a command could do something else entirely.
      command &&
        (command.length <= room.characters ? codeBlock(command) : '_The command is too long to show._'),
    );
  return blocks('### Rollback', room.list(steps, render, numbered));
}

export function notChecked({ unchecked }: Proof, room = new Room()): string {
  return blocks(
    '### Not checked',
    room.list(unchecked, (text) => room.prose(text)) || 'No check was left out.',
  );
}

function worstFirst({ findings }: Proof): Proof['findings'] {
  return findings.toSorted((a, b) => VERDICTS.indexOf(b.verdict) - VERDICTS.indexOf(a.verdict));
}

function findingList(findings: Proof['findings'], room: Room): string {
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

function rowChange({ rows_before: before, rows_after: after }: TableChange): string {
  if (before === null || after === null) {
    return [before, after].map((rows) => (rows === null ? 'unavailable' : number(rows))).join(' → ');
  }
  if (before === after) return `${number(after)}, same`;
  return `${number(before)} → ${number(after)} (${after > before ? '+' : ''}${number(after - before)})`;
}

function columnChanges(change: TableChange, room: Room): string {
  const changes = [
    ...change.removed_columns.map((name) => `**removed** ${room.name(name)}`),
    ...change.retyped_columns.map(
      ({ name, from, to }) => `${room.name(name)} from ${room.name(from)} to ${room.name(to)}`,
    ),
    ...change.added_columns.map((name) => `added ${room.name(name)}`),
  ];
  return room.inline(changes, String) || 'same';
}

function valueChanges({ shared }: TableChange, room: Room): string {
  if (!shared?.rows) return 'not compared';
  const changes = room.inline(
    shared.changed,
    ({ column, rows, nulled }) =>
      `${room.name(column)} differs in ${number(rows)}${nulled > 0 ? ` (**${number(nulled)} now NULL**)` : ''}`,
  );
  const key = room.inline(shared.key, (name) => room.name(name));
  return `${count(shared.rows, 'row')} matched${key && ` on ${key}`}: ${changes || 'same'}`;
}
