// The columns and rows of a query: its CTEs, its set operators and VALUES.
import {
  allDependencies,
  asControl,
  type Derivation,
  directRefs,
  joined,
  plain,
  separated,
  unknown,
} from './derivation.js';
import type { Compound, Cte, Query, Values } from './model.js';
import {
  emptyScope,
  type Environment,
  findColumn,
  mapColumns,
  type Relation,
  renamed,
  type Scope,
  wholeRow,
} from './relation.js';
import { traceExpression } from './trace-expression.js';
import { traceSelect } from './trace-select.js';
import { unreadRelation } from './trace-sources.js';

export function traceQuery(env: Environment, query: Query, outer?: Scope): Relation {
  switch (query.kind) {
    case 'select':
      return traceSelect(env, query, outer);
    case 'compound':
      return traceCompound(env, query, outer);
    case 'values':
      return traceValues(env, query, outer);
    case 'unread':
      return unreadRelation(env, query);
  }
}

const valuesOf = ({ columns, others }: Relation) => [...columns.map(({ value }) => value), others];

function traceCompound(
  env: Environment,
  { ctes, branches, tail, isOpaque }: Compound,
  outer?: Scope,
): Relation {
  for (const cte of ctes) env.ctes.set(cte, traceCte(env, cte, outer));
  const whole = branches
    .map(({ operator, query }) => ({ operator, relation: traceQuery(env, query, outer) }))
    .reduce((left, { operator, relation }) => ({
      operator,
      relation: combine(env, left.relation, operator, relation),
    })).relation;
  const written = traceExpression(env, emptyScope(), tail);
  // The tail can order by any column, and after one branch by any of that branch's inputs.
  const inputs = branches.length === 1 && written.pieces.includes('order') ? unknown() : undefined;
  const order =
    tail.from < tail.to ? joined([written, asControl(inputs, whole.order, ...valuesOf(whole))]) : undefined;
  const isLimited = ['limit', 'offset', 'fetch'].some((word) => written.pieces.includes(word));
  const doubt = isOpaque ? unknown() : plain();
  const rows = joined([whole.rows, (isLimited && order) || plain(), doubt]);
  const relation = { ...whole, rows, order: order ?? whole.order };
  return isOpaque ? mapColumns(relation, (value) => joined([value, doubt])) : relation;
}

function combine({ grammar }: Environment, left: Relation, operator: string[], right: Relation): Relation {
  const either = (...sides: Derivation[]) => separated('union', sides);
  const isOpen = left.others !== undefined || right.others !== undefined;
  const relation: Relation = { columns: [], rows: plain(), order: left.order ?? right.order };
  if (operator.includes('name')) {
    const names = new Set([...left.columns, ...right.columns].map(({ name }) => name));
    const read = (side: Relation, name: string) =>
      findColumn(side, name, grammar) ?? side.others ?? plain('null');
    relation.columns = [...names].map((name) => ({
      name,
      value: either(read(left, name), read(right, name)),
    }));
    if (isOpen) relation.others = either(left.others ?? plain('null'), right.others ?? plain('null'));
  } else {
    // Without every column, positions cannot be paired.
    const isPaired = !isOpen && left.columns.length === right.columns.length;
    const anyRight = () => joined([wholeRow(right), isOpen ? plain() : unknown()]);
    relation.columns = left.columns.map(({ name, value }, at) => ({
      name,
      value: either(value, (isPaired && right.columns[at]?.value) || anyRight()),
    }));
    relation.others = left.others && either(left.others, anyRight());
  }
  // Any operator but UNION ALL compares whole rows.
  const compares = operator[0] !== 'union' || operator[1] !== 'all';
  const control = compares ? asControl(...valuesOf(relation)) : plain();
  return { ...relation, rows: joined([left.rows, ...operator, right.rows, control]) };
}

function traceCte(env: Environment, cte: Cte, outer?: Scope): Relation {
  const traceBody = () => renamed(traceQuery(env, cte.query, outer), cte.columns);
  if (!cte.isRecursive) return traceBody();

  let anchor = cte.query;
  for (let first; anchor.kind === 'compound' && (first = anchor.branches[0]); anchor = first.query)
    for (const inner of anchor.ctes) env.ctes.set(inner, traceCte(env, inner, outer));
  // Each round reads what the last one found, until no column gains a source.
  const summarize = (value: Derivation): Derivation => ({
    ...value,
    pieces: ['recursive', '(', ...new Set(directRefs(value)), ')'],
  });
  const measure = (relation: Relation) =>
    [...valuesOf(relation), relation.rows]
      .map(
        (value) => value && [new Set(directRefs(value)).size, allDependencies(value).length, value.isUnknown],
      )
      .join();
  for (let last = renamed(traceQuery(env, anchor, outer), cte.columns); ;) {
    env.ctes.set(cte, { ...mapColumns(last, summarize), rows: summarize(last.rows) });
    const next = traceBody();
    if (measure(next) === measure(last))
      return mapColumns(next, (value) => joined([value, asControl(next.rows)]));
    last = next;
  }
}

function traceValues(env: Environment, { rows }: Values, outer?: Scope): Relation {
  const cells = rows.map((row) => row.map((cell) => traceExpression(env, emptyScope(outer), cell)));
  const nameAt = (at: number) =>
    env.grammar === 'duckdb' ? `col${at}` : `${env.grammar === 'databricks' ? 'col' : 'column'}${at + 1}`;
  const columns = (cells[0] ?? []).map((_, at) => ({
    name: nameAt(at),
    value: separated(
      'union',
      cells.map((row) => row[at] ?? unknown()),
    ),
  }));
  return { columns, rows: plain('values', String(rows.length)) };
}
