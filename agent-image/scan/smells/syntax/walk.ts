import type { Body, Expr, Query, Select, Table } from './tree.js';

/** An expression and all its parts, without entering subqueries. */
export function partsOf(expr: Expr | undefined): Expr[] {
  const parts = expr ? [expr] : [];
  for (const part of parts) for (const arg of part.args) parts.push(arg);
  return parts;
}

export function columnsIn(expr: Expr | undefined): Expr[] {
  return partsOf(expr).filter(({ kind }) => kind === 'column');
}

export function isOperator(expr: Expr | undefined, ...names: string[]): boolean {
  return expr?.kind === 'operator' && names.includes(expr.name);
}

/** The conditions that `and`, or `or`, joins. */
export function termsOf(expr: Expr | undefined, operator = 'and'): Expr[] {
  if (!expr) return [];
  return isOperator(expr, operator) ? expr.args.flatMap((arg) => termsOf(arg, operator)) : [expr];
}

export function tablesOf({ tables }: Select): Table[] {
  const all = [...tables];
  for (const table of all) all.push(...table.inner);
  return all;
}

export function exprsOf(select: Select): Expr[] {
  return [
    ...select.items.map(({ expr }) => expr),
    ...tablesOf(select).flatMap(({ args, join }) => [...args, join?.on]),
    select.where,
    ...(select.group?.keys ?? []),
    select.having,
    select.qualify,
    ...select.others,
  ].filter((expr) => expr !== undefined);
}

const subqueriesIn = (exprs: Expr[]) => exprs.flatMap(partsOf).flatMap(({ query }) => query ?? []);

function childrenOf(body: Body): Body[] {
  if (body.kind === 'compound') return body.branches;
  if (body.kind === 'opaque') return subqueriesIn(body.exprs);
  if (body.kind === 'query')
    return [...body.ctes.map(({ query }) => query), body.body, ...subqueriesIn(body.order?.keys ?? [])];
  const derived = tablesOf(body).flatMap(({ kind, query }) => (kind === 'query' && query ? [query] : []));
  return [...derived, ...subqueriesIn(exprsOf(body))];
}

/** A body and all that is written inside it. */
export function bodiesIn(root: Body): Body[] {
  const bodies = [root];
  for (const body of bodies) for (const child of childrenOf(body)) bodies.push(child);
  return bodies;
}

export function selectsIn(root: Body): Select[] {
  return bodiesIn(root).filter((body) => body.kind === 'select');
}

/** What is inside any brackets and WITH. */
export function coreOf(body: Body): Exclude<Body, Query> {
  return body.kind === 'query' ? coreOf(body.body) : body;
}

/** Whether two expressions are the same. A column without a qualifier matches one with. */
export function same(a: Expr | undefined, b: Expr | undefined): boolean {
  if (!a || !b || a.kind !== b.kind || a.name !== b.name || a.detail !== b.detail) return false;
  if (a.kind === 'query' || a.kind === 'macro') return a === b;
  if (a.qualifier && b.qualifier && a.qualifier !== b.qualifier) return false;
  return (
    a.isDistinct === b.isDistinct &&
    a.args.length === b.args.length &&
    a.args.every((arg, at) => same(arg, b.args[at]))
  );
}
