// Who reads the changed tables, as Markdown.
import { blocks, table } from '../../lib/util/markdown.js';
import {
  type Consumer,
  IMPACTS,
  type Proof,
  type Replay,
  type ReplayResult,
} from '../../lib/contracts/proof.js';
import { count } from '../../lib/util/text.js';
import { MarkdownBudget } from './markdown-budget.js';

const MAX_CONSUMERS = 40;
const EVIDENCE_WORDS: Record<Consumer['evidence'], string> = {
  declared: 'declared',
  derived: 'derived',
  worst_case: 'worst case',
};
const OUTCOME_WORDS: Record<Replay['outcome'], string> = {
  same: 'same',
  changed: '**changed**',
  broken: '**no longer runs**',
  restored: 'runs again',
  runs: 'runs; not comparable',
  still_fails: 'fails either way',
  timed_out: 'ran out of time',
};

/** For the first screen. */
export function severityLine({ severity, consumers = [], reviewers = [] }: Proof): string | undefined {
  if (!severity) return undefined;
  const tallies = IMPACTS.flatMap((impact) => {
    const amount = consumers.filter((consumer) => consumer.impact === impact).length;
    return amount > 0 ? [`${amount} ${impact}`] : [];
  });
  const room = new MarkdownBudget(4, 60);
  const owners = room.inline(reviewers, (name) => room.name(name));
  const who =
    consumers.length > 0
      ? `${count(consumers.length, 'consumer')}: ${tallies.join(', ')}`
      : 'No consumer is known';
  return `Severity ${severity}. ${who}.${owners && ` Owners affected: ${owners}.`}`;
}

/** Nothing when no consumer is known. */
export function blastRadius({ consumers = [], replay = [] }: Proof, room = new MarkdownBudget()): string {
  if (consumers.length === 0) return '';
  const names = (items: string[]) => room.inline(items, (name) => room.name(name));
  const few = new MarkdownBudget(Math.min(room.items, MAX_CONSUMERS));
  const safe = consumers.filter(({ impact }) => impact === 'safe');
  return blocks(
    '### Blast radius',
    few.some(
      consumers.filter(({ impact }) => impact !== 'safe'),
      (shown) =>
        table(
          ['Consumer', 'Impact', 'Why', 'Owners', 'Tags'],
          shown.map(({ name, kind, impact, evidence, reason, owners, tags }) => [
            `${room.name(name)} (${room.prose(kind)})`,
            `${impact === 'advisory' ? impact : `**${impact}**`} (${EVIDENCE_WORDS[evidence]})`,
            room.prose(reason),
            names(owners) || 'none',
            names(tags),
          ]),
        ),
    ),
    safe.length > 0 &&
      `Safe: ${room.inline(safe, ({ name, evidence }) => `${room.name(name)} (${EVIDENCE_WORDS[evidence]})`)}.`,
    replay.length > 0 && "Saved queries, replayed. Production's results come from older data.",
    few.some(replay, (shown) =>
      table(
        ['Query', 'Production', 'Base commit', 'With the change', 'Result'],
        shown.map(({ consumer, query, production, base, candidate, outcome }) => [
          `${room.name(consumer)}: ${room.name(query)}`,
          ...[production, base, candidate].map(resultWords),
          OUTCOME_WORDS[outcome],
        ]),
      ),
    ),
  );
}

export function resultWords(result: ReplayResult | undefined): string {
  if (!result) return 'not built';
  if (result.status !== 'ran') return result.status === 'failed' ? 'fails' : 'ran out of time';
  return `${count(result.rows, 'row')}, ${count(result.columns.length, 'column')}`;
}
