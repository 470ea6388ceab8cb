// A guard is a singular test. It returns rows if the data loses the property that a rewrite relies on.
import { parseTags } from '../../sql/jinja-tags.js';
import { tableCallIn } from '../../sql/table-calls.js';
import { splice, type Splice } from '../../sql/tokens.js';
import { bodyBehind } from './analysis/lineage.js';
import { textAt } from './edits.js';
import type { Model } from './project/project.js';
import { type Body, type Cte, type FromTable, within } from './syntax/tree.js';
import {
  allExprs,
  allTables,
  findColumns,
  findCtes,
  findSelects,
  findTables,
  unwrap,
} from './syntax/walk.js';

export interface Guard {
  /** The test's opening comment. It is part of the patch id, so rewording it would offer a rejected patch again. */
  comment: string;
  sql: string;
}

/** Fails when `body` has a duplicate row once the splices are applied. */
export function buildUniquenessGuard(
  model: Model,
  body: Body,
  splices: Splice[],
  comment: string,
): Guard | undefined {
  const check = [
    'select all_rows, distinct_rows',
    'from (select count(*) as all_rows from guarded) as counted',
    'cross join (select count(*) as distinct_rows from (select distinct * from guarded) as kept) as deduplicated',
    'where all_rows > distinct_rows',
  ].join('\n');
  // Test the model itself where possible: copied logic could drift from it.
  if (model.isWhole && isResult(model.query, body))
    return { comment, sql: `with guarded as (\n    select * from ${model.relation.spelling}\n)\n\n${check}` };
  const rows = splice(model.text.slice(0, body.end), splices).slice(body.start);
  return buildGuard(model, body, rows, check, comment);
}

function isResult(root: Body, body: Body): boolean {
  if (root.kind === 'query') return !root.isLimited && isResult(root.body, body);
  if (root === body || root.kind !== 'select') return root === body;
  const [[table, ...joined], [star, ...others]] = [root.tables, allExprs(root)];
  const isBare = star?.kind === 'star' && !star.detail && joined.length + others.length === 0;
  const inner = bodyBehind(table);
  return isBare && !root.distinct && !root.group && !!inner && isResult(inner, body);
}

/** Runs `check` on a CTE named `guarded`, which holds `rows`. The CTEs that `reads` needs are copied. */
export function buildGuard(
  model: Model,
  reads: Body | FromTable[],
  rows: string,
  check: string,
  comment: string,
): Guard | undefined {
  const ctes = findNeededCtes(model, reads);
  if (!ctes || new Set([...ctes.map(({ name }) => name), 'guarded']).size <= ctes.length) return undefined;
  const definitions = [...ctes.map((cte) => textAt(model, cte)), `guarded as (\n    ${rows}\n)`];
  const sql = `with ${definitions.join(',\n\n')}\n\n${check}`.replaceAll('\r\n', '\n');
  return parseTags(sql).every((tag) => tableCallIn(tag)) ? { comment, sql } : undefined;
}

/** `undefined` when `reads` cannot be copied to another file. */
function findNeededCtes(model: Model, reads: Body | FromTable[]): Cte[] | undefined {
  const all = findCtes(model.query);
  const bodies = Array.isArray(reads)
    ? reads.flatMap(({ kind, query }) => (kind === 'query' && query ? [query] : []))
    : [reads];
  if (bodies.some(isCorrelated)) return undefined;
  const needed = new Set<Cte>();
  const tables = [...(Array.isArray(reads) ? reads : []), ...bodies.flatMap(findTables)];
  for (const table of tables) {
    if (table.kind === 'name' && model.resolve(table)?.materialized === 'temporary') return undefined;
    if (table.kind !== 'cte') continue;
    const cte = all.find(({ query }) => query === table.query);
    if (!cte) return undefined;
    if (!needed.has(cte)) tables.push(...findTables(cte.query));
    needed.add(cte);
  }
  const isInside = (cte: Cte) => [...bodies, ...needed].some((other) => other !== cte && within(cte, other));
  return [...needed].filter((cte) => !isInside(cte)).toSorted((a, b) => a.start - b.start);
}

/** Whether a subquery refers to a table of its outer query. */
export function isCorrelated(body: Body): boolean {
  const selects = findSelects(unwrap(body));
  const aliases = new Set(selects.flatMap(allTables).map(({ alias }) => alias));
  return selects
    .flatMap(allExprs)
    .flatMap(findColumns)
    .some(({ qualifier }) => qualifier && !aliases.has(qualifier));
}
