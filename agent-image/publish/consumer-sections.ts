// Drift, the consumers that it reaches, and compatibility views for them, as Markdown.
import { blocks, table } from '../../lib/util/markdown.js';
import {
  type Consumer,
  describeImpact,
  type Drift,
  IMPACTS,
  type Intent,
  type Proof,
  type Replay,
  type ReplayResult,
} from '../../lib/contracts/proof.js';
import { count } from '../../lib/util/text.js';
import { MarkdownBudget } from './markdown-budget.js';

const MAX_CONSUMERS = 40;
const MAX_PATCH = 15_000;
const DRIFT_LABELS: Record<Drift['kind'], string> = { schema: 'Schema', logic: 'Logic', meaning: 'Meaning' };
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

function resultWords(result: ReplayResult | undefined): string {
  if (!result) return 'not built';
  if (result.status !== 'ran') return result.status === 'failed' ? 'fails' : 'ran out of time';
  return `${count(result.rows, 'row')}, ${count(result.columns.length, 'column')}`;
}

export function whatDrifts({ drift = [] }: Proof, room = new MarkdownBudget()): string {
  const groups = Object.entries(DRIFT_LABELS).map(([kind, label]) => {
    const some = drift.filter((each) => each.kind === kind);
    return (
      some.length > 0 &&
      blocks(
        `**${label}**`,
        new MarkdownBudget(Math.min(room.items, 20)).list(some, ({ message }) => room.prose(message)),
      )
    );
  });
  return drift.length > 0 ? blocks('### Drift', ...groups) : '';
}

export function compatibility({ compat }: Proof, room = new MarkdownBudget()): string {
  if (!compat) return '';
  const { views, replay, unmapped, patch } = compat;
  return blocks(
    '### Compatibility views',
    room.list(views, ({ name, intent }) => `${room.name(name)} ${purposeOf(intent, room)}.`),
    room.some(replay, (shown) =>
      table(
        ['Consumer', 'Query', 'On the base', 'On the change', 'On the view', 'Old result'],
        shown.map(({ consumer, query, is_restored, ...results }) => [
          room.name(consumer),
          room.name(query),
          ...[results.base, results.candidate, results.compat].map(resultWords),
          is_restored ? 'restored' : '**not restored**',
        ]),
      ),
    ),
    unmapped.length > 0 &&
      blocks(
        'For a person:',
        room.list(unmapped, (text) => room.prose(text)),
      ),
    patch && 'Add these files with `git apply`, and point each consumer at the view in place of its table:',
    patch && room.codeBlock(patch, 'diff', Math.min(room.characters, MAX_PATCH)),
  );
}

function purposeOf(intent: Intent, room: MarkdownBudget): string {
  if (intent.kind === 'redefinition') return `is ${room.name(intent.model)} as the base computes it`;
  return `is ${room.name(intent.model)} with ${room.inline(intent.renames, ({ from, to }) => `${room.name(to)} as ${room.name(from)}`)}`;
}
