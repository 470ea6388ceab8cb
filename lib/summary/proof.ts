// The passages that sum up a proof, for a pull request, a message and a terminal alike.
import { type Consumer, describeImpact, type Proof } from '../contracts/proof.js';
import { sortWorstFirst, type Verdict } from '../contracts/verdict.js';
import { count, number } from '../util/text.js';
import { dataPassage } from './data.js';
import { orderRollback } from './rollback.js';
import { listPassage, type Passage, splitSentences } from './word-budget.js';

/** The consumers that are a part of the project. */
const INNER_KINDS = /^(model|semantic_model|metric|saved_query|function)$/;
/** The keys of a few rows, which end some findings. */
const EXAMPLES = /(?<=\.) See [^=]+ = .*\.$/;

const ADVICE: Record<Verdict, string> = {
  pass: 'Read the diff, then merge.',
  warn: 'Merge if the warnings are acceptable.',
  needs_human: 'Merge only if you accept every finding.',
  block: 'Do not merge. Fix the blockers first.',
};

/** Why it did not pass, the data, who is affected, the tests, and what was not checked. */
export function proofPassages(proof: Proof): Passage[] {
  const reasons = listReasons(proof);
  return [
    listPassage('Why', reasons),
    dataPassage(proof),
    consumersPassage(proof.consumers),
    { label: 'Tests', lead: proof.without_data ? undefined : describeTests(proof), isEssential: true },
    uncheckedPassage(proof.unchecked, reasons),
  ];
}

export function describeTests({ steps }: Pick<Proof, 'steps'>): string {
  const tally = (kind: string, verb: string) => {
    const ran = steps.filter((step) => step.kind === kind && step.after !== null);
    if (ran.length === 0) return `no ${kind} ran`;
    const passed = ran.filter((step) => step.after === 'pass');
    return `${number(passed.length)} of ${count(ran.length, kind)} ${verb}`;
  };
  if (steps.length === 0) return 'No model or test ran.';
  const failing = steps.filter(({ after }) => after === 'fail').length;
  const fixed = steps.filter(({ before, after }) => before === 'fail' && after === 'pass').length;
  const note = failing > 0 ? count(failing, 'fails', 'fail') : fixed > 0 && `${number(fixed)} failed before`;
  return `${tally('model', 'built')}, ${tally('test', 'passed')}${note ? ` (${note})` : ''}.`;
}

/** The findings that kept the verdict from being a pass, worst first. */
export function listReasons({ findings }: Pick<Proof, 'findings'>): string[] {
  return sortWorstFirst(findings).flatMap(({ verdict, message }) =>
    verdict === 'pass' ? [] : message.replace(EXAMPLES, ''),
  );
}

/** An item that is also a finding is counted, and not repeated. */
export function uncheckedPassage(unchecked: string[], reasons: string[]): Passage {
  const others = unchecked.filter((item) => !reasons.some((reason) => reason.startsWith(item)));
  const repeated = unchecked.length - others.length;
  const pointer = reasons.length === 1 ? 'The finding above.' : `${number(repeated)} of the findings.`;
  return listPassage('Not checked', repeated > 0 ? [...others, pointer] : others);
}

export function isFlagged({ impact }: Consumer): boolean {
  return impact === 'broken' || impact === 'distorted';
}

export function describeConsumer({ name, kind, impact, owners, reason }: Consumer): string {
  return `${name} (${kind}, ${owners.join(', ') || 'no owner'}): ${describeImpact(impact)}. ${reason}`;
}

/** Shown if there is room. What breaks comes first, and then what people read directly. */
export function consumersPassage(consumers: Consumer[] = [], label = 'Affected'): Passage {
  const rank = ({ impact, kind }: Consumer) =>
    2 * Number(impact !== 'broken') + Number(INNER_KINDS.test(kind));
  const flagged = consumers.filter(isFlagged).toSorted((a, b) => rank(a) - rank(b));
  return { label, rest: flagged.map(describeConsumer), isList: true };
}

/** The first sentence of each step says what to do. */
export function listPreparations(proof: Pick<Proof, 'rollback'>): string[] {
  const steps = orderRollback(proof).before.filter(({ is_continuation }) => !is_continuation);
  return [...new Set(steps.flatMap(({ text }) => splitSentences(text).slice(0, 1)))];
}

/** `tasks` come before the merge, and `later` after it. */
export function actionPassage(verdict: Verdict, tasks: string[], later = ''): Passage {
  const sentences = verdict === 'block' ? [ADVICE.block] : [...tasks, ADVICE[verdict], later];
  return { label: 'What to do', lead: sentences.join(' '), isEssential: true };
}
