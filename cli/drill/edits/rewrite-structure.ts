// Other ways to lay out, name and nest a query.
import { parseTags } from '../../../agent-image/sql/jinja-tags.js';
import { type Change, insert, quote, replace, together } from './changes.js';
import { toSqlName } from './columns.js';
import { findAll, neighbours, type Part, pattern, type Span } from './outline.js';
import { type ModelFile, search, type SqlFile, tablesRead } from './sql-files.js';

export function comments({ selects, model }: ModelFile): Change[] {
  const subject = model.name.replace(/[\W_]+/g, ' ');
  return selects.flatMap(({ list, items }) => [
    insert(list.keyword.start, `-- Columns for ${subject}.\n`),
    ...items.slice(0, 1).map(({ whole }) => insert(whole.end, " /* don't drop; reports select from this */")),
  ]);
}

const KEYWORDS =
  /(?<![\w.¶]|\bas\s+)(?:from|where|(?:group|order|partition)\s+by|having|(?:(?:left|inner)\s+)?join|on|as|and|or|not|case|when|then|else|end|union|distinct|with)(?![\w¶])|\bselect\b/;

export function keywordCase({ whole }: SqlFile): Change[] {
  // A macro that groups is masked as `group by`, and is no keyword.
  const keywords = findAll(whole, KEYWORDS, 'masked')
    .map(([keyword]) => keyword)
    .filter(({ text, masked }) => text.toLowerCase() === masked);
  const recase = (summary: string, convert: (text: string) => string) =>
    together(
      summary,
      keywords.map((keyword) => replace(keyword, convert(keyword.text))),
    );
  return [
    recase('keywords in upper case', (text) => text.toUpperCase()),
    recase('keywords in lower case', (text) => text.toLowerCase()),
  ];
}

export function layouts({ text, selects }: SqlFile): Change[] {
  return selects.flatMap(({ items }) => {
    const gaps = neighbours(items)
      .map(([first, second]) => ({ start: first.whole.end, end: second.whole.start }))
      .filter(({ start, end }) => /^\s*,\s*$/.test(text.slice(start, end)));
    const separate = (summary: string, separator: string) =>
      together(
        summary,
        gaps.map((gap) => replace(gap, separator)),
      );
    return [
      separate('a select list on one line', ', '),
      separate('a select list with leading commas', '\n    , '),
    ];
  });
}

function unusedName({ text }: SqlFile, ...names: string[]): string | undefined {
  return names.find((name) => !new RegExp(`\\b${name}\\b`, 'i').test(text));
}

/** Only if the name means nothing else in the file: each use is its definition, a qualifier or one of `reads`. */
function rename(file: SqlFile, definition: Part, reads: Span[], to: string | undefined): Change[] {
  const name = definition.masked;
  const uses = findAll(file.whole, pattern`(?<![\w.])${name}\b`, 'masked').map(([use]) => use);
  const isKnown = ({ start, end }: Span) =>
    [definition, ...reads].some((known) => known.start === start) ||
    (file.text[end] === '.' && !/\b(from|join)\s+$/.test(file.whole.masked.slice(0, start)));
  const isInJinja = parseTags(file.text).some(
    ({ tokens, body = '' }) =>
      !/^(ref|source|config)$/.test(tokens[0] ?? '') &&
      pattern`\b${name}\b`.test(`${tokens.join(' ')} ${body}`.toLowerCase()),
  );
  if (!to || isInJinja || !uses.every(isKnown)) return [];
  return [
    together(
      `${quote(definition.text)} renamed to ${quote(to)}`,
      uses.map((use) => replace(use, to)),
    ),
  ];
}

const CTE = /(?:\bwith|,)[\s§]*(\w+)\s+as\s*\(·*\)/;
export function renamedCtes(file: SqlFile): Change[] {
  const tables = tablesRead(file).map(({ table }) => table);
  return search(file, CTE).flatMap(([cte, name]) => {
    const reads = tables.filter(({ start }) => start > cte.end);
    return rename(file, name, reads, unusedName(file, `${name.text}_data`, `${name.text}_rows`));
  });
}

export function renamedAliases(file: SqlFile): Change[] {
  const aliases = tablesRead(file).flatMap(({ alias }) => (alias.text ? [alias] : []));
  return aliases.flatMap((alias) =>
    rename(file, alias, aliases, unusedName(file, 'src', 'tbl', `${alias.text}1`)),
  );
}

/** The model's whole query, if it has just one and no Jinja block reaches into it from outside. */
function queryOf({ isDbt, whole, text }: SqlFile): Span | undefined {
  const regex = isDbt
    ? /^[\s§]*(with|select)\b[^;]*$/
    : /^\s*create\b[^;]*?\bas\s+((?:with|select)\b[^;]*);?\s*$/;
  const query = findAll(whole, regex)[0]?.[1];
  if (!query || !isDbt) return query;
  let depth = 0;
  for (const { statement, start } of parseTags(text)) {
    if (start < query.start) continue;
    if (/^(if|for)$/.test(statement)) depth++;
    if (/^(end(?!set)|el)/.test(statement) && depth === 0) return undefined;
    if (/^end(if|for)$/.test(statement)) depth--;
  }
  return { start: query.start, end: text.trimEnd().length };
}

export function wrapped(file: SqlFile): Change[] {
  const query = queryOf(file);
  const name = unusedName(file, 'final', 'result', 'model_rows');
  if (!query || !name) return [];
  const wrap = (summary: string, before: string, after: string) =>
    together(summary, [insert(query.start, before), insert(query.end, after)]);
  return [
    wrap('the query moved into a CTE', `with ${name} as (\n`, `\n)\n\nselect * from ${name}`),
    wrap('the query moved into a subquery', 'select * from (\n', `\n) as ${name}`),
  ];
}

export function importCtes(file: SqlFile): Change[] {
  const { masked } = file.whole;
  const query = queryOf(file);
  if (!query || /\bwith\s+recursive\b/.test(masked)) return [];
  const hasCtes = masked.startsWith('with', query.start);
  const ctes = search(file, CTE).map(([, name]) => name.masked);
  return tablesRead(file).flatMap(({ table, alias }) => {
    const own = /(\w+)\W*$/.exec(table.text)?.[1] ?? '';
    const name = unusedName(file, `${own}_source`, `all_${own}`);
    const before = masked.slice(query.start, table.start);
    // In a block, the table may be named by a loop's variable or exist only on a condition.
    const mayBeInBlock = before.includes('§');
    const isImported = /\(\s*select\s+\*\s+from\s+$/.test(before);
    if (!name || ctes.includes(table.masked) || mayBeInBlock || isImported) return [];
    const cte = `${name} as (\n    select * from ${table.text}\n)`;
    const needsAlias = !alias.text && pattern`\b${own.toLowerCase()}\.`.test(masked);
    return together(`${quote(table.text)} moved into a CTE`, [
      replace(table, needsAlias ? `${name} as ${own}` : name),
      hasCtes ? insert(query.start + 'with'.length, ` ${cte},`) : insert(query.start, `with ${cte}\n\n`),
    ]);
  });
}

export function spelledOutStar(file: ModelFile): Change[] {
  const { final, model } = file;
  if (final?.list.body.text !== '*' || final.joins.length > 0 || model.columns.length === 0 || !queryOf(file))
    return [];
  return [replace(final.list.body, model.columns.map(({ name }) => toSqlName(name)).join(',\n    '))];
}
