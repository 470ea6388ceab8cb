// Mutations of what an expression computes.
import { type Change, insert, quote, remove, replace, together } from './changes.js';
import { columnsIn, type Family, familyOf, lookalikes, outputType, readableColumns } from './columns.js';
import { contains, findAll, neighbours, type Part, split } from './outline.js';
import { AND, isColumn, replaceExpression } from './selects.js';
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
  /(?<![-<>=:!])(?:<>|[<>!]=|[<>=])(?![<>=])|(?<=[\w)'"¶]\s*)(?<!\b(?:select|distinct)\s*)[-+*/](?![>/*])|\b(?:or(?!\s+replace\b(?!\s*\())|is\s+(?:not\s+)?null|(?:not\s+)?in|(?<!not\s+)i?like)\b/;

export const operators = (file: SqlFile) =>
  [...search(file, OPERATOR), ...search(file, AND)].flatMap(([operator]) =>
    alternativesTo(operator, OPERATORS),
  );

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
export function wrapOutputs(file: ModelFile, wrap: (value: string, family: Family) => string[]): Change[] {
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
