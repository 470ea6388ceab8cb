// Splits the old and the new query into conditions, to learn which columns and constants matter, and which changed.
import { sameName } from '../../sql/names.js';
import type { Grammar } from '../../sql/parser.js';
import { codeTokens, toIdentifier, words } from '../../sql/tokens.js';
import { type Derivation, type Ref, trace } from '../../sql/trace.js';
import { type Input, onBothSides, type SideName, SIDES, type Sides } from './compose.js';

export type Piece = Derivation['pieces'][number];

/** One comparison, or one value. Each `Ref` has an input's alias. */
export interface Condition {
  pieces: Piece[];
  /** The columns that it reads. For `when 'a'`, those of the CASE. */
  columns: Ref[];
  /** Conditions that are joined by AND, OR or THEN share a group. */
  group: object;
  /** The keyword that starts its group, such as `where`, `on` or `when`. */
  clause: string;
  /** The output column that it is part of. Absent if it selects rows. */
  output?: string;
  /** The other query does not have it. */
  isChanged: boolean;
}

export interface Logic {
  /** Of both queries. */
  conditions: Condition[];
  /** Each filter that both queries have, whole. */
  filters: Piece[][];
  /** The outputs whose expression changed. */
  outputs: string[];
  /** As far as the parser can tell. */
  isSame: boolean;
  /** Whether both queries were traced. If not, columns are matched by name alone. */
  isTraced: boolean;
}

const ROWS = '';
const CONNECTORS = words('and or then');
const CLAUSES = words(
  'case when else where on having qualify select from union except intersect group order partition limit offset fetch top join left right full inner cross',
);
const FILTERS = words('where on having qualify');

/** The `ignored` outputs are left out. */
export function readLogic(
  queries: Sides<string>,
  inputs: Input[],
  grammar: Grammar,
  ignored: string[],
): Logic {
  const traces = onBothSides((side) => traceParts(queries[side], inputs, grammar));
  const isTraced = traces.before !== undefined && traces.after !== undefined;
  const parts = onBothSides(
    (side) => (isTraced && traces[side]) || new Map([[ROWS, guessPieces(queries[side], inputs, grammar)]]),
  );
  const other = (side: SideName) => parts[side === 'before' ? 'after' : 'before'];
  const conditions: Condition[] = [];
  const outputs = new Set<string>();
  for (const side of SIDES) {
    for (const [name, pieces] of parts[side]) {
      const theirs = other(side).get(name);
      if (!theirs || ignored.some((each) => sameName(each, name))) continue;
      const isEdited = keyOf(pieces) !== keyOf(theirs);
      if (!isEdited && side === 'after') continue;
      if (isEdited) outputs.add(name);
      const own = split(pieces);
      const unmatched = split(theirs).map(({ key }) => key);
      const changed = own.filter(
        ({ key }) => !unmatched.includes(key) || !unmatched.splice(unmatched.indexOf(key), 1),
      );
      // The same conditions in another order or other brackets may mean something else.
      const isReordered = isEdited && changed.length === 0 && unmatched.length === 0;
      for (const { key: _key, ...condition } of own) {
        const isChanged = isReordered || changed.some((each) => each.pieces === condition.pieces);
        conditions.push({ ...condition, output: name || undefined, isChanged });
      }
    }
  }
  const filters = onBothSides((side) => (isTraced ? listFilters(parts[side].get(ROWS) ?? []) : []));
  const kept = new Set(filters.after.map(keyOf));
  return {
    conditions,
    filters: filters.before.filter((filter) => kept.has(keyOf(filter))),
    outputs: [...outputs].filter((name) => name !== ROWS),
    isSame: outputs.size === 0,
    isTraced,
  };
}

/** The columns in the conditions that only `after` has. */
export function findChangedColumns(before: Piece[], after: Piece[]): Ref[] {
  const old = new Set(split(before).map(({ key }) => key));
  const conditions = split(after);
  const groups = new Set(conditions.filter(({ key }) => !old.has(key)).map(({ group }) => group));
  return conditions.filter(({ group }) => groups.has(group)).flatMap(({ columns }) => columns);
}

/** Each output's pieces by its name, and those that select rows. */
function traceParts(sql: string, inputs: Input[], grammar: Grammar): Map<string, Piece[]> | undefined {
  const found = traceOverInputs(sql, inputs, grammar);
  const parts = found && [[ROWS, found.rows] as const, ...found.columns];
  if (!parts || parts.some(([, part]) => part.isUnknown)) return undefined;
  return new Map(parts.map(([name, { pieces }]) => [name, pieces]));
}

function traceOverInputs(sql: string, inputs: Input[], grammar: Grammar) {
  const resolve = ([name]: string[]) => {
    const input = inputs.find(({ alias }) => alias === name);
    return input && { id: input.alias, columns: input.columns.map((column) => column.name) };
  };
  return trace(sql, resolve, grammar);
}

function guessPieces(sql: string, inputs: Input[], grammar: Grammar): Piece[] {
  return codeTokens(sql, grammar).flatMap((token): Piece[] => {
    const column = toIdentifier(token);
    const owners = inputs.filter(({ columns }) => columns.some(({ name }) => name.toLowerCase() === column));
    if (column && owners.length > 0) return owners.map(({ alias }) => ({ table: alias, column }));
    return [token.kind === 'word' ? token.text.toLowerCase() : token.text];
  });
}

export function keyOf(pieces: Piece[]): string {
  return pieces
    .map((piece) => (typeof piece === 'string' ? piece : `${piece.table}.${piece.column}`))
    .join(' ');
}

export function listColumns(pieces: Piece[]): Ref[] {
  return pieces.filter((piece) => typeof piece !== 'string').filter(({ column }) => column !== '*');
}

function split(
  all: Piece[],
): (Pick<Condition, 'pieces' | 'columns' | 'group' | 'clause'> & { key: string })[] {
  const runs: Piece[][] = [[]];
  let isInBetween = false;
  for (const [at, piece] of all.entries()) {
    const word = typeof piece === 'string' ? piece : '';
    const isBound: boolean = word === 'and' && isInBetween;
    isInBetween = word === 'between' || (isInBetween && !isBound);
    // A subquery's select list belongs to the comparison before it, and LEFT may be a function.
    const isInline =
      isBound ||
      (word === 'select' && all[at - 1] === '(') ||
      (word === 'from' && all[at - 1] === 'distinct') ||
      (word === 'from' && all[at - 2] === '(') ||
      (/^(left|right)$/.test(word) && all[at + 1] === '(');
    if ((CONNECTORS.has(word) || CLAUSES.has(word)) && !isInline) runs.push([]);
    runs.at(-1)?.push(piece);
  }

  let [group, clause] = [{}, ''];
  let [previous, subject, windowed]: [Ref[], Ref[], Ref[]] = [[], [], []];
  return runs.map((pieces) => {
    const [first] = pieces;
    if (typeof first === 'string' && CLAUSES.has(first)) [group, clause] = [{}, first];
    const own = listColumns(pieces);
    if (first === 'case') subject = own;
    const isComparison = pieces.some(
      (piece) => typeof piece === 'string' && /^([<>=!]+|in|between)$/.test(piece),
    );
    const borrowed = first === 'when' ? subject : isComparison && pieces.includes('end') ? previous : [];
    // A window's clauses come between its function and the comparison.
    const compared = isComparison && (first === 'partition' || first === 'order') ? windowed : [];
    if (pieces.includes('over')) windowed = own;
    if (own.length > 0) previous = own;
    return {
      pieces,
      columns: own.length > 0 ? [...compared, ...own] : borrowed,
      group,
      clause,
      key: keyOf(pieces),
    };
  });
}

/** The parts of each WHERE and ON that are joined by AND. */
function listFilters(pieces: Piece[]): Piece[][] {
  const filters: Piece[][] = [];
  for (const [start, first] of pieces.entries()) {
    if (typeof first !== 'string' || !FILTERS.has(first)) continue;
    let [from, isInBetween] = [start + 1, false];
    for (let at = from; ; at++) {
      const piece = pieces[at];
      const word = typeof piece === 'string' ? piece : '';
      if (word === '(' || word === 'case') {
        at = findClosing(pieces, at);
        continue;
      }
      const isCall = pieces[at + 1] === '(' && /^(left|right)$/.test(word);
      const isClause = CLAUSES.has(word) && !isCall && pieces[at - 1] !== 'distinct';
      const isEnd = !piece || word === ')' || isClause || (typeof piece !== 'string' && piece.column === '*');
      if (isEnd || (word === 'and' && !isInBetween)) {
        filters.push(pieces.slice(from, at));
        from = at + 1;
      }
      if (isEnd) break;
      if (word === 'and' || word === 'between') isInBetween = word === 'between';
    }
  }
  return filters;
}

/** Where the bracket or the CASE that starts here ends. */
function findClosing(pieces: Piece[], open: number): number {
  let depth = 0;
  for (let at = open; at < pieces.length; at++) {
    if (pieces[at] === '(' || pieces[at] === 'case') depth++;
    if ((pieces[at] === ')' || pieces[at] === 'end') && --depth === 0) return at;
  }
  return pieces.length;
}
