// Whether a query can return duplicates. Each answer depends only on the query's inputs, so that rewrites compose.
import type { Model } from '../project/project.js';
import type { Body, Expr, FromTable, Select, SelectItem } from '../syntax/tree.js';
import { findColumns, isOperator, isSameExpr, splitTerms, unwrap, walkExpr } from '../syntax/walk.js';
import { hasCertainShape, hasJinjaGap } from './certainty.js';
import {
  bodyBehind,
  hasAggregate,
  isConstant,
  isNonDeterministic,
  outputNames,
  resolveTable,
  stepBack,
} from './lineage.js';

interface Uniqueness {
  /** `code` holds for any data; `test` for as long as one of the project's tests passes. */
  by: 'code' | 'test';
  /** A clause, such as "its GROUP BY leaves one row for each key". */
  why: string;
}

interface UniquenessCheck {
  model: Model;
  /** Output columns; absent for whole rows. */
  columns?: string[];
  /** A join matches no NULL, so duplicate NULL keys do not matter there. */
  ignoresNulls?: boolean;
}

const answers = new WeakMap<Body, Map<string, Uniqueness | undefined>>();

/** Why a body's rows are unique on these columns. */
export function uniqueness(body: Body, question: UniquenessCheck): Uniqueness | undefined {
  const known = answers.get(body) ?? new Map<string, Uniqueness | undefined>();
  answers.set(body, known);
  const key = JSON.stringify([question.columns?.toSorted(), question.ignoresNulls]);
  if (!known.has(key)) known.set(key, computeUniqueness(unwrap(body), question));
  return known.get(key);
}

function computeUniqueness(body: Body, question: UniquenessCheck): Uniqueness | undefined {
  const { model, columns } = question;
  if (!hasCertainShape(model, body)) return undefined;
  const isWholeRow = !columns || outputNames(body)?.every((name) => name && columns.includes(name));
  if (body.kind === 'compound' && body.operators.at(-1)?.name === 'union' && isWholeRow)
    return { by: 'code', why: 'a UNION has removed duplicates' };
  if (body.kind !== 'select') return undefined;
  if (body.distinct && isWholeRow) return { by: 'code', why: 'an earlier DISTINCT has removed duplicates' };
  return withoutDistinct(body, question);
}

/** The same question, as if the SELECT had no DISTINCT. */
export function withoutDistinct(select: Select, question: UniquenessCheck): Uniqueness | undefined {
  const { model, columns } = question;
  if (!hasCertainShape(model, select) || select.others.length > 0) return undefined;
  if (select.items.some(({ expr }) => isNonDeterministic(expr))) return undefined;
  const chosen = select.items.filter(
    ({ expr, name }) => !columns || (name ? columns.includes(name) : expr.kind === 'star'),
  );
  const isChosen = (expr: Expr) =>
    isConstant(expr) ||
    chosen.some((item) => isSameExpr(item.expr, expr) || starCovers(item, expr, select, columns)) ||
    chosen.some((item) => item === aliasedBy(expr, select));

  const partition = splitTerms(select.qualify)
    .map((term) => firstOfEach(term, select))
    .find((keys) => keys?.every(isChosen));
  if (partition) return { by: 'code', why: 'QUALIFY keeps one row for each key' };
  if (select.group) {
    const isKeyed = groupKeys(select)?.every(isChosen);
    return isKeyed ? { by: 'code', why: 'GROUP BY leaves one row for each key' } : undefined;
  }
  if (select.tables.length === 0 || select.items.some(({ expr }) => hasAggregate(expr)))
    return { by: 'code', why: 'there is only one row' };
  return inputUniqueness(select, chosen, question);
}

/** Why the input rows, before any grouping, are unique on these items. */
export function inputUniqueness(
  select: Select,
  chosen: Pick<SelectItem, 'expr'>[],
  question: UniquenessCheck,
): Uniqueness | undefined {
  const [first, ...joined] = select.tables;
  if (!first) return undefined;
  const { model, columns, ignoresNulls } = question;
  const isOwn = (expr: Expr) => expr.kind === 'column' && resolveTable(expr, select) === first;
  const hasStar = chosen.some(
    ({ expr }) => expr.kind === 'star' && !expr.detail && (expr.qualifier ?? first.alias) === first.alias,
  );
  const passed = chosen.flatMap(({ expr }) => (isOwn(expr) ? [expr.name] : []));
  const starred = hasStar ? columns?.filter((name) => !select.items.some((item) => item.name === name)) : [];
  const inner = starred && [...passed, ...starred];
  const inputQuestion = { model, columns: inner, ignoresNulls };
  const numbered = splitTerms(select.where).some((term) => keepsFirstOfEach(term, select, inputQuestion));
  const proofs = [
    numbered
      ? ({ by: 'code', why: 'a filter on ROW_NUMBER keeps one row for each key' } as const)
      : tableUniqueness(first, inputQuestion),
    ...joined.map((table) =>
      /^(left|inner)$/.test(table.join?.type ?? '') ? matchesOnce(table, select, model) : undefined,
    ),
  ];
  if (!proofs.every((proof) => proof !== undefined)) return undefined;
  return proofs.find(({ by }) => by === 'test') ?? proofs[0];
}

function tableUniqueness(table: FromTable, question: UniquenessCheck): Uniqueness | undefined {
  const body = bodyBehind(table);
  if (body) return uniqueness(body, question);
  const { model, columns, ignoresNulls } = question;
  const relation = table.isReshaped ? undefined : model.resolve(table);
  const key = relation?.keys.find(
    (each) =>
      (ignoresNulls || !each.allowsNulls) && each.columns.every((name) => columns?.includes(name) ?? true),
  );
  if (!key) return undefined;
  const why = `a test checks that \`${key.columns.join(', ')}\` is unique in \`${relation?.name}\``;
  return { by: 'test', why };
}

/** The joined table's columns that its condition sets equal to a value from outside that table. */
export function joinColumns(table: FromTable, select: Select): string[] {
  const isElsewhere = (expr: Expr) =>
    !walkExpr(expr).some(({ kind }) => kind === 'macro' || kind === 'query') &&
    findColumns(expr).every((column) => (resolveTable(column, select) ?? table) !== table);
  const matched = splitTerms(table.join?.on).flatMap((term) => {
    if (!isOperator(term, '=')) return [];
    const own = term.args.find((side) => side.kind === 'column' && resolveTable(side, select) === table);
    return own && term.args.every((side) => side === own || isElsewhere(side)) ? [own.name] : [];
  });
  return [...new Set(table.join?.using ?? matched)];
}

/** Why a join finds at most one row of this table. */
export function matchesOnce(table: FromTable, select: Select, model: Model): Uniqueness | undefined {
  return tableUniqueness(table, { model, columns: joinColumns(table, select), ignoresNulls: true });
}

/** What a SELECT groups by, with positions and ALL resolved. */
export function groupKeys({ group, items }: Select): Expr[] | undefined {
  if (!group || group.style === 'sets') return undefined;
  const exprs = items.map(({ expr }) => expr);
  const hasStar = exprs.some(({ kind }) => kind === 'star');
  if (group.style === 'all')
    return hasStar ? undefined : exprs.filter((expr) => !hasAggregate(expr) && !expr.over);
  const keys = group.keys.map((key) =>
    key.kind !== 'number' ? key : hasStar ? undefined : exprs[Number(key.name) - 1],
  );
  return keys.every((key) => key !== undefined) ? keys : undefined;
}

/** The item that an alias refers to. In `select lower(a) as a ... group by a` it means the table's column instead. */
function aliasedBy(key: Expr, select: Select): SelectItem | undefined {
  if (key.kind !== 'column' || key.qualifier) return undefined;
  const item = select.items.find(({ name }) => name === key.name);
  const used = findColumns(item?.expr);
  if (!item || hasAggregate(item.expr) || used.some(({ name }) => name === key.name)) return undefined;
  const isAbsent = select.tables.every(
    (table) => outputNames(bodyBehind(table))?.includes(key.name) === false,
  );
  // If the key were the table's column, the item would use an ungrouped column, and the query would be invalid.
  const mustBe =
    select.group?.keys.includes(key) &&
    used.some(
      (column) =>
        !groupKeys(select)?.some((other) => findColumns(other).some((each) => isSameExpr(each, column))),
    );
  return isAbsent || mustBe ? item : undefined;
}

function starCovers({ expr: star }: SelectItem, expr: Expr, select: Select, columns?: string[]): boolean {
  if (star.kind !== 'star' || star.detail || expr.kind !== 'column') return false;
  const isShadowed = select.items.some(({ name }) => name === expr.name);
  const isFromIt = !star.qualifier || resolveTable(expr, select)?.alias === star.qualifier;
  return isFromIt && (!columns || (columns.includes(expr.name) && !isShadowed && select.tables.length === 1));
}

function equalsOne(term: Expr): Expr | undefined {
  const isOne = ({ kind, name }: Expr) => kind === 'number' && name === '1';
  return isOperator(term, '=') && term.args.some(isOne) ? term.args.find((side) => !isOne(side)) : undefined;
}

const rowNumberPartition = (expr: Expr | undefined) =>
  expr?.name === 'row_number' ? expr.over?.partition : undefined;

function firstOfEach(term: Expr, select: Select): Expr[] | undefined {
  const side = equalsOne(term);
  return rowNumberPartition(
    side?.kind === 'column' ? select.items.find(({ name }) => name === side.name)?.expr : side,
  );
}

/** Whether the filter keeps one row of the first table for each key. */
function keepsFirstOfEach(term: Expr, select: Select, { model, columns }: UniquenessCheck): boolean {
  const side = equalsOne(term);
  const step = side && stepBack(side, select);
  const inner = step?.table === select.tables[0] ? step?.output?.select : undefined;
  // Other filters may be conditional, but uniqueness depends on this one.
  const isOptional = hasJinjaGap(model, term);
  if (!inner || isOptional || !hasCertainShape(model, inner)) return false;
  const isPassed = (key: Expr) =>
    inner.items.some(
      (item) =>
        (isSameExpr(item.expr, key) && (!columns || columns.includes(item.name ?? ''))) ||
        starCovers(item, key, inner, columns),
    );
  return rowNumberPartition(step?.output?.expr)?.every(isPassed) ?? false;
}
