// Changes to the code's schema, logic and meaning. Expressions are compared, so layout and comments are ignored.
import { isDeepStrictEqual } from 'node:util';
import type { Drift } from '../../../lib/contracts/proof.js';
import { clip } from '../../../lib/util/text.js';
import { ROWS } from '../../lineage/lineage.js';
import type { Derivation } from '../../sql/trace.js';
import type { Effect, MeasuredChange } from '../evidence.js';
import { findOrigins, type Origin } from '../origins/origins.js';
import { findMeaningDrift } from './meaning.js';

const MAX_EXPRESSION = 160;

/** By node id: each renamed column's new name, by its old one. All are in lower case. */
export type Renames = Map<string, Map<string, string>>;

export async function findDrift(measured: MeasuredChange, found?: Origin[]) {
  const { effects } = measured;
  const before = measured.before.graph;
  const known = effects.filter(({ node }) => before.get(node.id));
  const renames: Renames = new Map();
  for (const effect of known) renames.set(effect.node.id, findRenames(measured, effect, renames));
  const all = found ?? known.flatMap(({ node }) => findOrigins(measured.before, measured.after, node));
  const origins = all.filter(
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

function formatExpression({ pieces }: Derivation): string {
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
