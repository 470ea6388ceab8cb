import type { Model } from '../project/project.js';
import type { Body, Expr } from '../syntax/tree.js';
import { isOperator, isSameExpr, splitTerms, unwrap } from '../syntax/walk.js';
import { hasJinjaGap, isCertain } from './certainty.js';
import { bodyBehind, isOptional, type Output, resolveOutputs, traceColumn } from './lineage.js';

/** Something that holds for a column in every row: `=` one of `values`, `<` the value, `is null`. */
interface Bound {
  operator: string;
  values: (string | number)[];
}

/** The name of a column in which two branches of a union can never be equal. */
export function separatingColumn(a: Body, b: Body, model: Model): string | undefined {
  const [left, right] = [leadingOutputs(a), leadingOutputs(b)];
  for (const [at, output] of left.entries()) {
    const other = right[at];
    const bounds = other ? findBounds(other, model) : [];
    if (
      findBounds(output, model).some((one) => bounds.some((two) => excludes(one, two) || excludes(two, one)))
    )
      return output.name ?? `column ${at + 1}`;
  }
  return findDisjointFilter(a, b, model);
}

/** The columns whose positions are known, which are those before a `*` over a table. */
function leadingOutputs(body: Body): Output[] {
  const select = unwrap(body);
  if (select.kind !== 'select') return [];
  const unknown = select.items.findIndex(({ expr }) => expr.kind === 'star' || expr.kind === 'macro');
  return (
    resolveOutputs(select) ?? select.items.slice(0, Math.max(unknown, 0)).map((item) => ({ ...item, select }))
  );
}

/** `select * from t where kind = 'a'` and `select * from t where kind = 'b'`. */
function findDisjointFilter(a: Body, b: Body, model: Model): string | undefined {
  const [left, right] = [a, b].map((body) => {
    const select = unwrap(body);
    if (select.kind !== 'select' || select.tables.length !== 1 || select.items.length !== 1) return undefined;
    const [star, table] = [select.items[0]?.expr, select.tables[0]];
    if (star?.kind !== 'star' || star.detail || !table || table.isReshaped) return undefined;
    return { select, from: bodyBehind(table) ?? model.resolve(table) };
  });
  if (!left?.from || left.from !== right?.from) return undefined;
  return splitTerms(left.select.where)
    .flatMap(({ args: [column] }) => (column?.kind === 'column' ? [column] : []))
    .find((expr) => {
      const [one = [], two = []] = [left, right].map(({ select }) => findBounds({ expr, select }, model));
      return one.some((x) => two.some((y) => excludes(x, y) || excludes(y, x)));
    })?.name;
}

function findBounds(output: Output, model: Model): Bound[] {
  const bounds: Bound[] = [];
  for (const { expr, select, table } of traceColumn(output.expr, output.select)) {
    if (select.group?.style === 'sets' || !isCertain(model, { start: select.start, end: expr.end })) break;
    const value = literalValue(expr);
    if (value !== undefined) bounds.push({ operator: '=', values: [value] });
    const isFixed = select.where && !hasJinjaGap(model, select);
    for (const term of isFixed ? splitTerms(select.where) : []) {
      const [subject, ...operands] = term.args;
      if (term.kind !== 'operator' || !isSameExpr(subject, expr)) continue;
      const values = operands
        .flatMap((each) => (isOperator(each, 'list') ? each.args : [each]))
        .map(literalValue);
      const operator = { in: '=', 'not in': '<>' }[term.name] ?? term.name;
      if (values.every((each) => each !== undefined)) bounds.push({ operator, values });
    }
    if (table && isOptional(table, select)) break;
  }
  return bounds;
}

/** Case and padding are dropped, since a collation may ignore them. */
function literalValue({ kind, name, args: [inner], detail }: Expr): string | number | undefined {
  if (kind === 'number') return Number(name.replaceAll('_', ''));
  if (kind === 'keyword' && ['true', 'false'].includes(name)) return Number(name === 'true');
  if (kind === 'string' && name.startsWith("'")) {
    const text = name.slice(1, -1).trim().toLowerCase();
    return text !== '' && Number.isFinite(Number(text)) ? Number(text) : text;
  }
  const keepsValue =
    kind === 'operator' && name === 'cast' && /^(varchar|text|string|date)$/.test(detail ?? '');
  return keepsValue && inner?.kind === 'string' ? literalValue(inner) : undefined;
}

const isDay = (value: unknown) => typeof value === 'string' && /^\d{4}-\d\d-\d\d$/.test(value);

function excludes(a: Bound, b: Bound): boolean {
  const pair = `${a.operator} ${b.operator}`;
  if (a.operator === 'is null') return ['is not null', '=', '<>', '<', '<=', '>', '>='].includes(b.operator);
  if (pair === '= <>') return a.values.every((value) => b.values.includes(value));
  // The same timestamp can be written in two ways.
  const isComparable = (x: unknown, y: unknown) =>
    typeof x === typeof y && [x, y].every((each) => isDay(each) || !/^\d+[-/:]/.test(String(each)));
  if (pair === '= =') return a.values.every((x) => b.values.every((y) => isComparable(x, y) && x !== y));
  const [[high], [low]] = [a.values, b.values];
  if (high === undefined || low === undefined || !/^<=? >=?$/.test(pair)) return false;
  const isOrdered = [high, low].every(isDay) || [high, low].every((value) => typeof value === 'number');
  return isOrdered && (pair === '<= >=' ? high < low : high <= low);
}
