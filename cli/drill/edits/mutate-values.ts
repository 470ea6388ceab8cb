// Mutations of what an expression computes.
import { type Change, insert, quote, remove, replace, together } from './changes.js';
import { columnsIn, familyOf, lookalikes, outputType, readableColumns } from './columns.js';
import { contains, findAll, neighbours, type Part, split } from './outline.js';
import { isColumn, replaceExpression } from './selects.js';
import { calls, type ModelFile, search, type SqlFile } from './sql-files.js';

type Alternatives = Partial<Record<string, string[]>>;

const alternativesTo = (part: Part, table: Alternatives) =>
  (table[part.masked.replace(/\s+/g, ' ')] ?? []).map((text) => replace(part, text));

const OPERATORS: Alternatives = {
  '=': ['<>'],
  '<>': ['='],
  '!=': ['='],
  '<': ['<=', '>'],
  '<=': ['<'],
  '>': ['>=', '<'],
  '>=': ['>'],
  '+': ['-'],
  '-': ['+'],
  '*': ['+', '/'],
  '/': ['*', '//'],
  and: ['or'],
  or: ['and'],
  'is null': ['is not null'],
  'is not null': ['is null'],
  in: ['not in'],
  'not in': ['in'],
  like: ['ilike', 'not like'],
  ilike: ['like'],
};
const OPERATOR =
  /(?<![-<>=:!])(?:<>|[<>!]=|[<>=])(?![<>=])|(?<=[\w)'"¶]\s*)(?<!\b(?:select|distinct)\s*)[-+*/](?![>/*])|(?<!\bbetween\b(?:(?!\band\b)[^])*)\band\b|\b(?:or(?!\s+replace\b(?!\s*\())|is\s+(?:not\s+)?null|(?:not\s+)?in|(?<!not\s+)i?like)\b/;

export const operators = (file: SqlFile) =>
  search(file, OPERATOR).flatMap(([operator]) => alternativesTo(operator, OPERATORS));

const UNITS: Partial<Record<string, string>> = {
  second: 'minute',
  minute: 'hour',
  hour: 'day',
  day: 'week',
  week: 'month',
  month: 'quarter',
  quarter: 'year',
  year: 'month',
};

/** Values near this one that are likely to be valid in its place. */
export function nearbyStrings(value: string): string[] {
  const unit = UNITS[value.toLowerCase()];
  if (unit) return [unit];
  if (/^\d{4}-\d\d-\d\d/.test(value))
    return [value.replace(/(?<=^.{8})\d\d/, (day) => (day === '01' ? '02' : '01'))];
  if (/^\d/.test(value)) return [value.replace(/^\d+/, (digits) => String(Number(digits) + 1))];
  if (/[{}\\]|%[a-z]\b/i.test(value)) return [];
  if (value.trim() === '') return [value === '' ? ' ' : ''];
  const recased = value === value.toLowerCase() ? value.toUpperCase() : value.toLowerCase();
  return [recased, value.slice(0, -1).replace(/'+$/, '')];
}

export function constants(file: SqlFile): Change[] {
  const positions = search(file, /\b(?:group|order)\s+by\s+[\d\s,]+/).map(([list]) => list);
  const types = calls(file, 'decimal|numeric|varchar');
  const fixed = [...positions, ...types.map(({ whole }) => whole)];
  const numbers = search(file, /(?<![\w.¶])\d+(?:\.(\d+))?(?![\w.¶])/)
    .filter(([number]) => !fixed.some((span) => contains(span, number)))
    .flatMap(([number, decimals]) => {
      const value = Number(number.text);
      const places = decimals.text.length;
      const nearby = [value + 10 ** -places, ...(value >= 10 ? [value * 10] : value >= 1 ? [value - 1] : [])];
      return nearby.map((other) => replace(number, other.toFixed(places)));
    });
  return [
    ...numbers,
    ...search(file, /'·*'/).flatMap(([string]) =>
      nearbyStrings(string.text.slice(1, -1)).map((value) => replace(string, `'${value}'`)),
    ),
    ...types.flatMap(({ whole, name, args: [precision, scale] }) =>
      precision && Number(scale?.text) > 0
        ? [Number(scale?.text) - 1, 0].map((less) =>
            replace(whole, `${name.text}(${precision.text}, ${less})`),
          )
        : [],
    ),
    ...search(file, /(?<=\binterval\s+\S+\s+)[a-z]+/).flatMap(([unit]) => {
      const other = UNITS[unit.masked.replace(/s$/, '')];
      return other ? [replace(unit, other)] : [];
    }),
    ...search(file, /\b(?:true|false)\b/).map(([flag]) => replace(flag, String(flag.masked !== 'true'))),
  ];
}

const AGGREGATES: Alternatives = {
  sum: ['avg', 'max'],
  avg: ['median', 'sum'],
  min: ['max'],
  max: ['min'],
  row_number: ['rank'],
  rank: ['dense_rank', 'row_number'],
  dense_rank: ['rank'],
  lag: ['lead'],
  lead: ['lag'],
  first_value: ['last_value'],
  last_value: ['first_value'],
  bool_or: ['bool_and'],
  bool_and: ['bool_or'],
};

export function aggregates(file: ModelFile): Change[] {
  const renamed = calls(file, Object.keys(AGGREGATES).join('|')).flatMap(({ name }) =>
    alternativesTo(name, AGGREGATES),
  );
  const distinct = calls(file, 'count|sum|avg').flatMap(({ whole, name, inside }) => {
    const becomes = (argument: string) => replace(whole, `${name.text}(${argument})`);
    if (/^distinct\b/.test(inside.masked)) return [becomes(inside.text.replace(/^distinct\s*/i, ''))];
    if (!/^[*1]$/.test(inside.text))
      return [becomes(`distinct ${inside.text}`), ...(name.masked === 'count' ? [becomes('*')] : [])];
    const select = file.selects.findLast(({ list }) => contains(list.body, whole));
    const columns = select ? readableColumns(file, select).slice(0, 4) : [];
    return columns.flatMap(({ text }) => [becomes(text), becomes(`distinct ${text}`)]);
  });
  return [...renamed, ...distinct];
}

export function windows(file: SqlFile): Change[] {
  return calls(file, 'over').flatMap(({ inside }) => [
    ...findAll(inside, /\border\s+by\b([^]*?)(?=\b(?:rows|range|groups)\b|$)/)
      .flatMap(([, keys]) => split(keys, /,/))
      .flatMap((key) => findAll(key, /^([^]*?)(?:\s+(asc|desc))?(?=\s+nulls\b|$)/))
      .map(([key, value, order]) => replace(key, value.text + (order.masked === 'desc' ? '' : ' desc'))),
    ...findAll(inside, /\bpartition\s+by\b([^§]*?)(?=\b(?:order|rows|range)\b|$)\s*/).flatMap(
      ([partition, keys]) => [
        replace(partition, ''),
        ...neighbours(split(keys, /,/)).map(([kept, dropped]) => remove(kept.end, dropped.end)),
      ],
    ),
  ]);
}

export function swappedColumns(file: ModelFile): Change[] {
  return file.selects.flatMap((select) => {
    const plain = select.items.flatMap((item) =>
      isColumn(item.expression)
        ? columnsIn(file, item.expression).map((column) => ({ ...column, item }))
        : [],
    );
    const readable = readableColumns(file, select);
    const swaps = plain.flatMap((first, at) => {
      const second = plain.slice(at + 1).find(({ type }) => type === first.type);
      if (!second || second.text === first.text) return [];
      return together(`${quote(first.text)} and ${quote(second.text)} took each other's names`, [
        replaceExpression(first.item, second.text),
        replaceExpression(second.item, first.text),
      ]);
    });
    const misread = select.items.flatMap((item) =>
      columnsIn(file, item.expression).flatMap((column) =>
        isColumn(item.expression)
          ? lookalikes(column, select.clauses.group ? plain : readable).map(({ text }) =>
              replaceExpression(item, text),
            )
          : lookalikes(column, readable).map(({ text }) => replace(column, text)),
      ),
    );
    return [...swaps, ...misread];
  });
}

/** Puts each named output of a known type into the expressions given for its type. */
export function wrapOutputs(file: ModelFile, wrap: (value: string, family: string) => string[]): Change[] {
  return file.selects
    .flatMap(({ items }) => items)
    .filter(({ expression }) => !expression.masked.includes('§'))
    .flatMap((item) =>
      wrap(item.expression.text, familyOf(outputType(file, item))).map((text) =>
        replaceExpression(item, text),
      ),
    );
}

export function nullHandling(file: ModelFile): Change[] {
  return [
    ...calls(file, 'coalesce|ifnull|nullif').flatMap(({ whole, args: [first] }) =>
      first ? [replace(whole, /\s/.test(first.outline) ? `(${first.text})` : first.text)] : [],
    ),
    ...search(file, /(?<![\w.])case(·+)end/).flatMap(([, branches]) => {
      const [found] = findAll(branches, /^([^]*)\belse\b([^]+)$/);
      const [, first] = findAll(branches, /\bthen\b([^]+?)(?=\b(?:when|else)\b|$)/)[0] ?? [];
      if (!first) return [];
      if (!found) return [insert(branches.end, ` else ${first.text}`)];
      const [, rest, otherwise] = found;
      const dropped = otherwise.masked === 'null' ? [] : [remove(rest.end, otherwise.end)];
      return [...dropped, replace(otherwise, first.text)];
    }),
    ...wrapOutputs(file, (value, family) => {
      if (family === 'number') return [`nullif(${value}, 0)`];
      if (family === 'boolean') return [`coalesce(${value}, false)`];
      return family === 'text' ? [`coalesce(${value}, 'unknown')`] : [];
    }),
  ];
}
