import type { Body, Expr, FromTable, QueryNode, Select } from './tree.js';

/** An expression and all its parts, without entering subqueries. */
export function walkExpr(expr: Expr | undefined): Expr[] {
  const parts = expr ? [expr] : [];
  for (const part of parts) for (const arg of part.args) parts.push(arg);
  return parts;
}

export function findColumns(expr: Expr | undefined): Expr[] {
  return walkExpr(expr).filter(({ kind }) => kind === 'column');
}

export function isOperator(expr: Expr | undefined, ...names: string[]): boolean {
  return expr?.kind === 'operator' && names.includes(expr.name);
}

/** The conditions that `and`, or `or`, joins. */
export function splitTerms(expr: Expr | undefined, operator = 'and'): Expr[] {
  if (!expr) return [];
  return isOperator(expr, operator) ? expr.args.flatMap((arg) => splitTerms(arg, operator)) : [expr];
}

export function allTables({ tables }: Select): FromTable[] {
  const all = [...tables];
  for (const table of all) all.push(...table.inner);
  return all;
}

export function allExprs(select: Select): Expr[] {
  return [
    ...select.items.map(({ expr }) => expr),
    ...allTables(select).flatMap(({ args, join }) => [...args, join?.on]),
    select.where,
    ...(select.group?.keys ?? []),
    select.having,
    select.qualify,
    ...select.others,
  ].filter((expr) => expr !== undefined);
}

const findSubqueries = (exprs: Expr[]) => exprs.flatMap(walkExpr).flatMap(({ query }) => query ?? []);

const children = new WeakMap<Body, Body[]>();

function childBodies(body: Body): Body[] {
  const found = children.get(body) ?? findChildBodies(body);
  children.set(body, found);
  return found;
}

function findChildBodies(body: Body): Body[] {
  if (body.kind === 'compound') return body.branches;
  if (body.kind === 'opaque') return findSubqueries(body.exprs);
  if (body.kind === 'query')
    return [...body.ctes.map(({ query }) => query), body.body, ...findSubqueries(body.order?.keys ?? [])];
  const derived = allTables(body).flatMap(({ kind, query }) => (kind === 'query' && query ? [query] : []));
  return [...derived, ...findSubqueries(allExprs(body))];
}

/** A body and all that is written inside it. */
export function walkBodies(root: Body): Body[] {
  const bodies = [root];
  for (const body of bodies) for (const child of childBodies(body)) bodies.push(child);
  return bodies;
}

export function findSelects(root: Body): Select[] {
  return walkBodies(root).filter((body) => body.kind === 'select');
}

export const findTables = (root: Body) => findSelects(root).flatMap(allTables);
export const findCtes = (root: Body) => walkBodies(root).flatMap((body) => ('ctes' in body ? body.ctes : []));
export const walkSelect = (select: Select) => allExprs(select).flatMap(walkExpr);

/** The ORDER BY that applies directly to a SELECT. */
export function findOrder(select: Select, bodies: Body[]): QueryNode['order'] {
  return bodies.find((body): body is QueryNode => body.kind === 'query' && body.body === select)?.order;
}

/** What is inside any brackets and WITH. */
export function unwrap(body: Body): Exclude<Body, QueryNode> {
  return body.kind === 'query' ? unwrap(body.body) : body;
}

/** Whether two expressions are the same. A column without a qualifier matches one with. */
export function isSameExpr(a: Expr | undefined, b: Expr | undefined): boolean {
  if (!a || !b || a.kind !== b.kind || a.name !== b.name || a.detail !== b.detail) return false;
  if (a.kind === 'query' || a.kind === 'macro') return a === b;
  if (a.qualifier && b.qualifier && a.qualifier !== b.qualifier) return false;
  return (
    a.isDistinct === b.isDistinct &&
    a.args.length === b.args.length &&
    a.args.every((arg, at) => isSameExpr(arg, b.args[at]))
  );
}
