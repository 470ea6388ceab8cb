// What the change does to the code, and the views that shield its consumers, as Markdown.
import { blocks, table } from '../../lib/util/markdown.js';
import type { Drift, Intent, Proof } from '../../lib/contracts/proof.js';
import { resultWords } from './consumer-sections.js';
import { MarkdownBudget } from './markdown-budget.js';

const MAX_PATCH = 15_000;
const KINDS: Record<Drift['kind'], string> = { schema: 'Schema', logic: 'Logic', meaning: 'Meaning' };

export function whatDrifts({ drift = [] }: Proof, room = new MarkdownBudget()): string {
  const groups = Object.entries(KINDS).map(([kind, label]) => {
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
