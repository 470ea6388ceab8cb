import type { Model } from '../project/project.js';
import type { RuleContext } from '../rule.js';
import type { Body, Expr, Select } from '../syntax/tree.js';
import { findTables, isOperator, splitTerms, walkExpr } from '../syntax/walk.js';
import { traceColumn } from './lineage.js';

/** From this many rows, reading a whole table is worth avoiding. */
export const LARGE_ROWS = 10_000_000;

export const looksLikeTime = (name: string) =>
  /date|time|(^|_)(at|on|ts|dt|day|hour|week|month|year)$/.test(name);

/** A condition of a WHERE clause, as `subject operator bound`. */
export interface WhereFilter {
  select: Select;
  term: Expr;
  subject: Expr;
  operator: string;
  bound: Expr;
}

const MIRRORED: Record<string, string> = { '=': '=', '<': '>', '<=': '>=', '>': '<', '>=': '<=' };

/** Each comparison, once from each side. */
export function findFilters({ selects }: RuleContext): WhereFilter[] {
  return selects.flatMap((select) =>
    splitTerms(select.where).flatMap((term) => {
      const [a, b] = term.args;
      if (!a || !b || !isOperator(term, 'between', 'in', ...Object.keys(MIRRORED))) return [];
      const mirrored = MIRRORED[term.name];
      const asWritten = { select, term, subject: a, operator: term.name, bound: b };
      return mirrored ? [asWritten, { select, term, subject: b, operator: mirrored, bound: a }] : [asWritten];
    }),
  );
}

/** Whether a column comes unchanged from a table, so that a filter on it could skip part of that table. */
export function isStored(column: Expr, select: Select, model: Model): boolean {
  const { expr, table } = traceColumn(column, select).at(-1) ?? {};
  if (expr?.kind !== 'column' || !table) return false;
  const relation = model.resolve(table);
  return relation ? relation.kind !== 'seed' : table.kind === 'name';
}

export function readsItself(body: Body, model: Model): boolean {
  return findTables(body).some((table) => model.resolve(table) === model.relation);
}

/** The filters that keep only what is newer than something in the model's own table. */
export function findWatermarks(context: RuleContext): (WhereFilter & { query: Body })[] {
  return findFilters(context).flatMap((filter) => {
    const query = walkExpr(filter.bound).find((part) => part.query)?.query;
    return filter.operator.startsWith('>') && query && readsItself(query, context.model)
      ? [{ ...filter, query }]
      : [];
  });
}
