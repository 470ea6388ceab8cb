// Changes to the code's schema, logic and meaning. Expressions are compared, so layout and comments are ignored.
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import type { Drift } from '../../lib/contracts/proof.js';
import { clip } from '../../lib/util/text.js';
import { loadGlossary, termKey } from '../catalogs/glossary.js';
import { ROWS } from '../lineage/lineage.js';
import type { Node } from '../pipelines/graph.js';
import { sameName, sameRelation } from '../sql/names.js';
import type { Derivation } from '../sql/trace.js';
import type { Effect, Fact, MeasuredChange } from './evidence.js';
import type { Origin } from './origins/origins.js';

const MAX_EXPRESSION = 160;

/** By node id: each renamed column's new name, by its old one. All are in lower case. */
export type Renames = Map<string, Map<string, string>>;

export async function findDrift(measured: MeasuredChange) {
  const { effects } = measured;
  const before = measured.before.graph;
  const known = effects.filter(({ node }) => before.get(node.id));
  const renames: Renames = new Map();
  for (const effect of known) renames.set(effect.node.id, findRenames(measured, effect, renames));
  const origins = measured.origins.filter(
    ({ node, column, before: was, after }) =>
      before.get(node.id) && (was && after ? !isSameLogic(was, after, renames) : column === ROWS || !after),
  );
  const meaning = await findMeaningDrift(measured, origins);
  const gone = before.nodes.filter(
    ({ id, kind, relation }) => kind === 'model' && relation && !measured.after.graph.get(id),
  );
  const drift = [
    ...gone.map(({ name }): Drift => ({ kind: 'schema', model: name, message: `${name} is removed.` })),
    ...known.flatMap((effect) => schemaDrift(effect, renames.get(effect.node.id))),
    ...origins.map(logicDrift),
    ...meaning.drift,
  ];
  return { ...meaning, drift, renames };
}

function findRenames({ before, after }: MeasuredChange, { node, change }: Effect, upstream: Renames) {
  const [was, now] = [before.getTrace(before.graph.get(node.id) ?? node), after.getTrace(node)];
  const renames = new Map<string, string>();
  for (const old of change.removed_columns.map((name) => name.toLowerCase())) {
    const logic = was?.columns.get(old);
    const successor = change.added_columns
      .map((name) => name.toLowerCase())
      .find((name) => isSameLogic(logic, now?.columns.get(name), upstream));
    if (successor) renames.set(old, successor);
  }
  return renames;
}

/** Reading a renamed column under its new name is the same logic. */
function isSameLogic(
  before: Derivation | undefined,
  after: Derivation | undefined,
  renames: Renames,
): boolean {
  const followed = before?.pieces.map((piece) =>
    typeof piece === 'string'
      ? piece
      : { ...piece, column: renames.get(piece.table)?.get(piece.column) ?? piece.column },
  );
  return followed !== undefined && isDeepStrictEqual(followed, after?.pieces);
}

function schemaDrift({ change }: Effect, renames = new Map<string, string>()): Drift[] {
  const { name: model, added_columns, removed_columns, retyped_columns } = change;
  const drift = (column: string, what: string): Drift => ({
    kind: 'schema',
    model,
    column,
    message: `${model}.${column} ${what}.`,
  });
  const newNames = [...renames.values()];
  return [
    ...removed_columns.map((column) => {
      const name = renames.get(column.toLowerCase());
      return drift(column, name ? `is renamed to ${name}` : 'is removed');
    }),
    ...added_columns
      .filter((column) => !newNames.includes(column.toLowerCase()))
      .map((column) => drift(column, 'is added')),
    ...retyped_columns.map(({ name, from, to }) => drift(name, `changes from ${from} to ${to}`)),
  ];
}

function logicDrift({ node: { name: model }, column, before, after }: Origin): Drift {
  const [was, now] =
    before && after ? clipToDifference(formatExpression(before), formatExpression(after)) : [];
  const how = was === now ? '' : `, from \`${was}\` to \`${now}\``;
  if (column === ROWS) {
    const what = before
      ? `selects its rows differently${how}`
      : 'changes in a way that cannot be traced to a column';
    return { kind: 'logic', model, message: `${model} ${what}.` };
  }
  const message = `The logic of ${model}.${column} changes${before ? how : ', in a macro'}.`;
  return { kind: 'logic', model, column, message };
}

export function formatExpression({ pieces }: Pick<Derivation, 'pieces'>): string {
  const words = pieces.map((piece) =>
    typeof piece === 'string' ? piece : piece.column === ROWS ? '…' : piece.column,
  );
  return words
    .join(' ')
    .replace(/(?<=\() | (?=[),])|(?<=\w) (?=\()/g, '')
    .replace(/\s+/g, ' ');
}

/** Both texts, starting shortly before their first difference. */
function clipToDifference(a: string, b: string): string[] {
  let shared = 0;
  while (shared < a.length && a[shared] === b[shared]) shared++;
  const from = Math.max(a.length, b.length) > MAX_EXPRESSION ? Math.max(0, shared - MAX_EXPRESSION / 4) : 0;
  return [a, b].map((text) => (from > 0 ? '…' : '') + clip(text.slice(from), MAX_EXPRESSION));
}

const MAX_QUOTED = 300;
const namesSchema = z.union([z.string().transform((name) => [name]), z.array(z.string())]).catch([]);

const tidy = (text = '') => text.replace(/\s+/g, ' ').trim();
const quote = (text: string) => `"${clip(tidy(text), MAX_QUOTED)}"`;

/** Finds edited definitions, and changed formulas whose definition was not updated. */
async function findMeaningDrift(measured: MeasuredChange, origins: Origin[]) {
  const { workspace, effects, isRepair, before, revision } = measured;
  const { repository, base, catalog } = workspace;
  const [old, now] = [await loadGlossary(repository, base), await loadGlossary(repository, revision)];
  const edited = [...new Set([...old.terms.keys(), ...now.terms.keys()])].filter(
    (key) => tidy(old.terms.get(key)?.definition) !== tidy(now.terms.get(key)?.definition),
  );
  // A repair's changes are compared with the last good values, which the definitions describe.
  const altered = isRepair ? [] : effects.filter(({ columns }) => columns.length > 0);
  const termName = (key: string) => (now.terms.get(key) ?? old.terms.get(key))?.name ?? key;
  const needsCatalog = edited.length + altered.length > 0;
  const tables = altered.flatMap(({ node }) => node.relation ?? []);
  const answer = needsCatalog ? await catalog?.findTerms?.(edited.map(termName), tables) : undefined;
  const { terms = [], unknown = [] } = answer ?? {};
  const published = new Map(terms.map((term) => [termKey(term.name), term]));
  const result = { drift: [] as Drift[], facts: [] as Fact[], unchecked: [...unknown, ...now.problems] };
  for (const line of unknown) result.facts.push({ condition: 'catalog_gap', message: line });
  const note = (condition: Fact['condition'], message: string, node?: Node, column?: string) => {
    result.drift.push({ kind: 'meaning', model: node?.name, column, message });
    result.facts.push({ condition, node, column, message });
  };

  for (const key of edited) {
    const [current, proposed] = [published.get(key) ?? old.terms.get(key), now.terms.get(key)];
    if (!current || tidy(current.definition) === tidy(proposed?.definition)) continue;
    const was = `${published.has(key) ? 'The catalog' : 'The base'} has ${quote(current.definition)}`;
    const absence = now.problems.length > 0 ? 'can no longer be read' : 'is removed';
    const what = proposed ? `is redefined as ${quote(proposed.definition)}` : absence;
    note('redefined_term', `The term ${termName(key)} ${what}. ${was}.`);
  }

  for (const { node, columns } of altered) {
    for (const column of columns) {
      const [was, labels] = [before.graph.get(node.id), node].map((each) =>
        each?.columns?.find(({ name }) => sameName(name, column)),
      );
      const linked = terms.filter((term) =>
        term.columns.some((each) => sameRelation(each.table, node.relation) && sameName(each.column, column)),
      );
      const keys = [
        ...[was, labels].flatMap((each) => namesSchema.parse(each?.meta.term)),
        ...linked.map(({ name }) => name),
        column,
      ].map(termKey);
      const key = keys.find((each) => published.has(each) || old.terms.has(each));
      const term = key && (published.get(key) ?? old.terms.get(key));
      const isOwn = origins.some((origin) => origin.node === node && origin.column === column);
      const description =
        isOwn && tidy(was?.description) === tidy(labels?.description) && labels?.description;
      const unchanged = term
        ? !edited.includes(key) && `the term ${term.name} still means ${quote(term.definition)}`
        : description && `its description still says ${quote(description)}`;
      if (!unchanged) continue;
      const message = `${node.name}.${column} is computed in a new way, and ${unchanged}.`;
      note('unstated_redefinition', message, node, column);
    }
  }
  return result;
}
