import type { Model } from '../project/project.js';
import type { RuleContext } from '../rule.js';
import { type Body, type Expr, type FromTable, type Select, within } from '../syntax/tree.js';
import {
  allExprs,
  findColumns,
  findOrder,
  findSelects,
  findTables,
  isOperator,
  splitTerms,
  unwrap,
  walkExpr,
  walkSelect,
} from '../syntax/walk.js';
import { isCertain, withTrailer } from './certainty.js';
import { uniqueness } from './keys.js';
import { bodyBehind, hasAggregate, outputNames, resolveTable } from './lineage.js';

export interface Joined {
  select: Select;
  table: FromTable;
  join: NonNullable<FromTable['join']>;
  /** What decides which rows pair up: ON, and for an inner join WHERE too. */
  conditions: Expr[];
}

/** The joins to stored tables, CTEs and subqueries whose conditions were fully parsed. */
export function findJoins({ model, selects }: RuleContext): Joined[] {
  return selects.flatMap((select) =>
    select.tables.flatMap((table) => {
      const { join, kind, isReshaped } = table;
      if (!join || isReshaped || kind === 'call' || kind === 'nested') return [];
      if (/asof|natural|positional/.test(join.type) || !isCertain(model, withTrailer(model, join))) return [];
      const isInner = ['inner', 'cross', ','].includes(join.type);
      const conditions = [...splitTerms(join.on), ...(isInner ? splitTerms(select.where) : [])];
      return [{ select, table, join, conditions }];
    }),
  );
}

export function tableLabel(table: FromTable, model: Model): string {
  return `\`${model.resolve(table)?.name ?? table.parts.at(-1) ?? table.alias ?? 'a subquery'}\``;
}

/** Whether a condition certainly compares this table with another. */
export function linksTables(term: Expr, { select, table }: Joined): boolean {
  const owners = findColumns(term).map((column) => resolveTable(column, select));
  return owners.includes(table) && owners.some((owner) => owner && owner !== table);
}

/** Whether some equality might serve as the join's key. */
export function mayHaveKey({ select, table, join, conditions }: Joined): boolean {
  const readsFrom = (side: Expr, isOwn: boolean) =>
    walkExpr(side).some((part) => {
      const owner = part.kind === 'column' ? resolveTable(part, select) : undefined;
      return part.kind === 'macro' || (part.kind === 'column' && (!owner || (owner === table) === isOwn));
    });
  const isKey = (term: Expr) => {
    const [a, b] = term.args;
    const isEquality = isOperator(term, '=', 'is not distinct from') || term.name === 'equal_null';
    if (!isEquality || !a || !b) return false;
    return (readsFrom(a, true) && readsFrom(b, false)) || (readsFrom(a, false) && readsFrom(b, true));
  };
  return !!join.using || [...conditions, ...splitTerms(select.where)].some(isKey);
}

function isOneRow(body: Body | undefined, model: Model): boolean {
  if (!body) return false;
  const core = unwrap(body);
  const isLimited = body.kind === 'query' && body.isLimited;
  const isTotal = core.kind === 'select' && !core.group && core.items.some(({ expr }) => hasAggregate(expr));
  return isLimited || isTotal || core.kind === 'opaque' || !!uniqueness(body, { model, columns: [] });
}

/** Pairing every row costs little when one side has a single row, or is a short list written out in the code. */
export function hasTinySide({ select, table }: Joined, model: Model): boolean {
  const isTiny = (each: FromTable) => {
    const body = bodyBehind(each);
    const isWrittenOut =
      body && findSelects(body).every(({ tables }) => tables.every(({ kind }) => kind === 'call'));
    return isWrittenOut || isOneRow(body, model) || model.resolve(each)?.kind === 'seed';
  };
  return isTiny(table) || select.tables.slice(0, select.tables.indexOf(table)).every(isTiny);
}

export function resolveColumns(table: FromTable, model: Model): string[] | undefined {
  if (table.isReshaped) return undefined;
  const core = table.query && unwrap(table.query);
  if (core?.kind === 'select' && core.items.every(({ expr }) => expr.kind === 'star' && !expr.detail)) {
    const [from, ...joined] = core.tables;
    if (from && joined.length === 0) return resolveColumns(from, model);
  }
  const names = outputNames(table.query) ?? model.resolve(table)?.columns?.();
  return names?.every((name) => name !== undefined) ? names : undefined;
}

/** Whether anything but its own condition may use a joined table's columns. */
export function mayBeUsed({ select, table, join }: Joined, { model, bodies }: RuleContext): boolean {
  const order = findOrder(select, bodies);
  const end = order?.end ?? select.end;
  if (!isCertain(model, withTrailer(model, { start: select.start, end }))) return true;
  const own = resolveColumns(table, model);
  const elsewhere = select.tables.flatMap((other) =>
    other === table ? [] : (resolveColumns(other, model) ?? []),
  );
  // A name that two tables have would be ambiguous, unless USING assigns it to the left table.
  const mayOwn = (name: string) =>
    !join.using?.includes(name) && (own?.includes(name) ?? !elsewhere.includes(name));
  const later = select.tables.slice(select.tables.indexOf(table) + 1);
  if (later.some((other) => other.join?.type.includes('natural') || other.join?.using?.some(mayOwn)))
    return true;

  const exprs = [...allExprs(select), ...(order?.keys ?? [])].filter((expr) => expr !== join.on);
  const parts = exprs.flatMap(walkExpr);
  const inner = findSelects(select).filter((each) => each !== select && !within(each, join));
  const counted = new Set(parts.flatMap(({ name, args }) => (name === 'count' ? args : [])));
  const alias = table.alias;
  if (!alias && table.kind === 'macro') return true;
  const aliases = findTables(select).map((each) => each.alias);
  const isOtherTable = (qualifier: string) => qualifier !== alias && aliases.includes(qualifier);
  const uses = (part: Expr, isOuter: boolean) => {
    if (part.kind === 'macro')
      return !part.name.startsWith("'") && !/^\{\{\s*var\(/.test(model.text.slice(part.start, part.end));
    if (part.kind === 'star')
      return part.qualifier ? !isOtherTable(part.qualifier) : isOuter && !counted.has(part);
    if (part.kind !== 'column') return false;
    return part.qualifier
      ? !isOtherTable(part.qualifier) || part.detail === alias
      : mayOwn(part.name) || part.name === alias;
  };
  return (
    parts.some((part) => uses(part, true)) || inner.flatMap(walkSelect).some((part) => uses(part, false))
  );
}
