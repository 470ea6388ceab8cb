// Drift, the consumers that it reaches, and compatibility views for them, as Markdown.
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
import { blocks, fold, table } from '../../lib/util/markdown.js';
import { count } from '../../lib/util/text.js';
import { MarkdownBudget } from './markdown-budget.js';

const MAX_CONSUMERS = 40;
const MAX_PATCH = 15_000;
const DRIFT_LABELS: Record<Drift['kind'], string> = { schema: 'Schema', logic: 'Logic', meaning: 'Meaning' };
const EVIDENCE_LABELS: Record<Consumer['evidence'], string> = {
  declared: 'declared',
  derived: 'derived',
  worst_case: 'worst case',
};
const OUTCOME_LABELS: Record<Replay['outcome'], string> = {
  same: 'same',
  changed: '**changed**',
  broken: '**no longer runs**',
  restored: 'runs again',
  runs: 'runs; not comparable',
  still_fails: 'fails before and after',
  timed_out: 'timed out',
};

function severityLine({ severity, consumers = [], reviewers = [] }: Proof): string | undefined {
  if (!severity) return undefined;
  const tallies = IMPACTS.flatMap((impact) => {
    const amount = consumers.filter((consumer) => consumer.impact === impact).length;
    return amount > 0 ? [`${amount} ${impact === 'distorted' ? 'with changed values' : impact}`] : [];
  });
  const budget = new MarkdownBudget(4, 60);
  const owners = budget.inline(reviewers, budget.name);
  const affected =
    consumers.length > 0
      ? `${count(consumers.length, 'consumer')}: ${tallies.join(', ')}`
      : 'No known consumers';
  return `Severity ${severity}. ${affected}.${owners && ` Owners affected: ${owners}.`}`;
}

export function blastRadius(proof: Proof, budget: MarkdownBudget): string {
  const { consumers = [], replay = [] } = proof;
  const rowBudget = new MarkdownBudget(Math.min(budget.items, MAX_CONSUMERS));
  const safe = consumers.filter(({ impact }) => impact === 'safe');
  return fold(
    'Blast radius',
    severityLine(proof),
    rowBudget.truncateList(
      consumers.filter(({ impact }) => impact !== 'safe'),
      (shown) =>
        table(
          ['Consumer', 'Impact', 'Why', 'Owners', 'Tags'],
          shown.map(({ name, kind, impact, evidence, reason, owners, tags }) => [
            `${budget.name(name)} (${budget.prose(kind)})`,
            `${impact === 'advisory' ? impact : `**${describeImpact(impact)}**`} (${EVIDENCE_LABELS[evidence]})`,
            budget.prose(reason),
            budget.inline(owners, budget.name) || 'none',
            budget.inline(tags, budget.name),
          ]),
        ),
    ),
    safe.length > 0 &&
      `Safe: ${budget.inline(safe, ({ name, evidence }) => `${budget.name(name)} (${EVIDENCE_LABELS[evidence]})`)}.`,
    replay.length > 0 && "Saved queries were replayed. Production's results use older data.",
    rowBudget.truncateList(replay, (shown) =>
      table(
        ['Query', 'Production', 'Base commit', 'With the change', 'Result'],
        shown.map(({ consumer, query, production, base, candidate, outcome }) => [
          `${budget.name(consumer)}: ${budget.name(query)}`,
          ...[production, base, candidate].map(describeResult),
          OUTCOME_LABELS[outcome],
        ]),
      ),
    ),
  );
}

function describeResult(result: ReplayResult | undefined): string {
  if (!result) return 'not built';
  if (result.status !== 'ran') return result.status === 'failed' ? 'fails' : 'timed out';
  return `${count(result.rows, 'row')}, ${count(result.columns.length, 'column')}`;
}

export function driftSection({ drift = [] }: Proof, budget = new MarkdownBudget()): string {
  const listBudget = new MarkdownBudget(Math.min(budget.items, 20));
  const groups = Object.entries(DRIFT_LABELS).map(([kind, label]) => {
    const ofKind = drift.filter((each) => each.kind === kind);
    const list = listBudget.list(ofKind, ({ message }) => budget.prose(message));
    return ofKind.length > 0 && blocks(`**${label}**`, list);
  });
  return fold('Drift', ...groups);
}

export function compatibility({ compat }: Proof, budget = new MarkdownBudget()): string {
  if (!compat) return '';
  const { views, replay, unmapped, patch } = compat;
  return fold(
    'Compatibility views',
    budget.list(views, ({ name, intent }) => `${budget.name(name)} ${describeIntent(intent, budget)}.`),
    budget.truncateList(replay, (shown) =>
      table(
        ['Consumer', 'Query', 'Base commit', 'With the change', 'With the view', 'Old result'],
        shown.map(({ consumer, query, is_restored, ...results }) => [
          budget.name(consumer),
          budget.name(query),
          ...[results.base, results.candidate, results.compat].map(describeResult),
          is_restored ? 'restored' : '**not restored**',
        ]),
      ),
    ),
    unmapped.length > 0 && blocks('To do by hand:', budget.list(unmapped, budget.prose)),
    patch && 'Add these files with `git apply`, and point each consumer at the view instead of the table:',
    patch && budget.codeBlock(patch, 'diff', Math.min(budget.characters, MAX_PATCH)),
  );
}

function describeIntent(intent: Intent, budget: MarkdownBudget): string {
  if (intent.kind === 'redefinition') return `is ${budget.name(intent.model)} as defined at the base commit`;
  return `is ${budget.name(intent.model)} with ${budget.inline(intent.renames, ({ from, to }) => `${budget.name(to)} as ${budget.name(from)}`)}`;
}
