import { isAggregateName } from '../../../sql/names.js';
import type { Body, Expr, FromTable, Select } from '../syntax/tree.js';
import { unwrap, walkExpr } from '../syntax/walk.js';

/** An output column, and the SELECT that computes it or takes it from a table. */
export interface Output {
  name?: string;
  expr: Expr;
  select: Select;
}

const VOLATILE =
  /^(random|uuid\w*|gen_random_uuid|seq[1248]|nextval|uniform|normal|randstr|unnest|generate_subscripts|columns)$/;

const isAggregate = ({ kind, name, over }: Expr) => kind === 'call' && !over && isAggregateName(name);
export const hasAggregate = (expr: Expr | undefined) => walkExpr(expr).some(isAggregate);
export const readsAcrossRows = (expr: Expr) => walkExpr(expr).some((part) => part.over || isAggregate(part));

/** It differs from call to call, or makes more than one row or column. */
export function isNonDeterministic(expr: Expr): boolean {
  return walkExpr(expr).some(({ kind, name }) => kind === 'call' && VOLATILE.test(name));
}

export function isConstant(expr: Expr): boolean {
  return walkExpr(expr).every(({ kind }) => ['string', 'number', 'keyword', 'operator'].includes(kind));
}

/** The CTE or subquery behind a table, when its rows and columns are read unchanged. */
export function bodyBehind(table: FromTable | undefined): Body | undefined {
  return table?.isReshaped ? undefined : table?.query;
}

const outputs = new WeakMap<Body, Output[] | undefined>();
const MAX_COLUMNS = 5000;

/** The columns in order, through any `*` over CTEs. `undefined` when any is unknown. */
export function resolveOutputs(body: Body | undefined): Output[] | undefined {
  const core = body && unwrap(body);
  if (core?.kind !== 'select') return undefined;
  if (outputs.has(core)) return outputs.get(core);
  const lists = core.items.map(({ expr, name }) => {
    if (expr.kind === 'macro' && !name) return undefined;
    if (expr.kind !== 'star') return [{ name, expr, select: core }];
    const [table, ...others] = core.tables.filter(({ alias }) => !expr.qualifier || alias === expr.qualifier);
    return expr.detail || others.length > 0 ? undefined : resolveOutputs(bodyBehind(table));
  });
  const all = lists.every((list) => list !== undefined) ? lists.flat() : undefined;
  outputs.set(core, all && all.length <= MAX_COLUMNS ? all : undefined);
  return outputs.get(core);
}

export function outputNames(body: Body | undefined): (string | undefined)[] | undefined {
  const core = body && unwrap(body);
  if (core?.kind !== 'compound') return resolveOutputs(core)?.map(({ name }) => name);
  return core.operators.some(({ name }) => name.endsWith('by name'))
    ? undefined
    : outputNames(core.branches[0]);
}

/** The table of this SELECT that a column comes from, if known. */
export function resolveTable({ qualifier, name }: Expr, { tables }: Select): FromTable | undefined {
  if (qualifier) return tables.find(({ alias }) => alias === qualifier);
  const candidates = tables.filter((table) => outputNames(bodyBehind(table))?.includes(name) ?? true);
  return candidates.length === 1 ? candidates[0] : undefined;
}

/** Whether an outer join can fill this table's columns with NULL. */
export function isOptional(table: FromTable, { tables }: Select): boolean {
  const later = tables.slice(tables.indexOf(table) + 1);
  return (
    /left|full|asof|positional/.test(table.join?.type ?? '') ||
    later.some(({ join }) => /right|full/.test(join?.type ?? ''))
  );
}

/** One step back along a plain column: the table that has it, and what computes it there, if a CTE does. */
export function stepBack(expr: Expr, select: Select): { table: FromTable; output?: Output } | undefined {
  const table = expr.kind === 'column' ? resolveTable(expr, select) : undefined;
  if (!table || table.isReshaped) return undefined;
  const inner = table.query && unwrap(table.query);
  if (!inner) return { table };
  if (inner.kind !== 'select') return undefined;
  const item = inner.items.find(({ name }) => name === expr.name);
  if (item) return { table, output: { name: item.name, expr: item.expr, select: inner } };
  const [star, ...others] = inner.items.filter((each) => each.expr.kind === 'star');
  if (!star || star.expr.detail || others.length > 0) return undefined;
  const column = { ...expr, qualifier: star.expr.qualifier };
  return { table, output: { name: expr.name, expr: column, select: inner } };
}

/** Every step from an expression back to where it is computed or stored. */
export function traceColumn(expr: Expr, select: Select): (Output & { table?: FromTable })[] {
  const step = stepBack(expr, select);
  const here = { expr, select, table: step?.table };
  return step?.output ? [here, ...traceColumn(step.output.expr, step.output.select)] : [here];
}
