// Mutations of which rows a query gives.
import { type Change, insert, remove, replace } from './changes.js';
import { columnsIn, type Family, familyOf, lookalikes, readableColumns } from './columns.js';
import { findAll, neighbours, type Part } from './outline.js';
import { addFilter, conjuncts, filtersOf } from './selects.js';
import { type ModelFile, search, type SqlFile } from './sql-files.js';

const JOIN_KINDS: Partial<Record<string, string[]>> = {
  '': ['left', 'right', 'full'],
  left: ['inner', 'right', 'full'],
  right: ['inner', 'left'],
  full: ['inner', 'left'],
};

export function joinKinds({ selects }: SqlFile): Change[] {
  return selects
    .flatMap(({ joins }) => joins)
    .flatMap(({ keyword }) => {
      const kinds = JOIN_KINDS[keyword.masked.replace(/inner|outer|join|\s/g, '')] ?? [];
      return kinds.map((kind) => replace(keyword, `${kind} join`));
    });
}

/** Each conjunct with the `and` beside it, so only where there are several. */
function dropConjuncts(condition: Part): Change[] {
  return neighbours(conjuncts(condition)).flatMap(([first, second], at) => {
    const between = condition.masked.slice(first.end - condition.start, second.start - condition.start);
    if (between.includes('§')) return [replace(second, 'true')];
    return [...(at === 0 ? [remove(first.start, second.start)] : []), remove(first.end, second.end)];
  });
}

export function joinConditions(file: ModelFile): Change[] {
  return file.selects.flatMap((select) => {
    const readable = readableColumns(file, select);
    return select.joins.flatMap(({ on }) => {
      if (!on) return [];
      const keys = columnsIn(file, on);
      const tableOf = ({ text }: { text: string }) => /^\w+\./.exec(text)?.[0];
      const besides = (key: Part) => readable.filter((column) => tableOf(column) === tableOf(key));
      const added = keys.flatMap((key) =>
        besides(key)
          .slice(0, 3)
          .flatMap(({ text, type }) => narrowing(text, familyOf(type), file).slice(0, 1)),
      );
      return [
        ...dropConjuncts(on),
        ...added.map((condition) => insert(on.end, ` and ${condition}`)),
        ...keys.flatMap((key) => lookalikes(key, besides(key)).map(({ text }) => replace(key, text))),
      ];
    });
  });
}

/** Conditions that typical rows are likely to fail. */
function narrowing(column: string, family: Family, { dayOfWeek }: ModelFile): string[] {
  if (family === 'number') return [`${column} > 1`, `${column} < 1000`];
  if (family === 'time') return [`${dayOfWeek(column)} <> 0`];
  if (family === 'boolean') return [`not ${column}`];
  return family === 'text' ? [`length(${column}) > 4`] : [];
}

/** Adds to each SELECT the conditions given for each column that it can read. */
export function addFilters(file: ModelFile, conditionsOn: typeof narrowing): Change[] {
  return file.selects.flatMap((select) =>
    readableColumns(file, select)
      .flatMap(({ text, type }) => conditionsOn(text, familyOf(type), file))
      .flatMap((condition) => addFilter(select, condition)),
  );
}

export function filters(file: ModelFile): Change[] {
  const changed = file.selects.flatMap(filtersOf).flatMap(({ keyword, body }) => {
    const parts = conjuncts(body);
    return [
      ...(parts.length === 1 ? [remove(keyword.start, body.end)] : dropConjuncts(body)),
      ...parts.map((part) =>
        replace(part, findAll(part, /^not\b([^]+)/)[0]?.[1].text ?? `not (${part.text})`),
      ),
    ];
  });
  return [...changed, ...addFilters(file, narrowing)];
}

export function setLogic(file: SqlFile): Change[] {
  const unions = search(file, /\bunion(\s+all)?(?:\s+distinct)?\b/).map(([union, all]) =>
    replace(union, all.text ? 'union' : 'union all'),
  );
  const distinct = file.selects
    .filter(({ clauses }) => !clauses.group)
    .map(({ list: { keyword } }) =>
      replace(keyword, keyword.text.slice(0, 6) + (keyword.masked === 'select' ? ' distinct' : '')),
    );
  const dropped = file.selects.flatMap(({ clauses: { limit } }) =>
    limit ? [remove(limit.keyword.start, limit.body.end)] : [],
  );
  const ends = Object.values(file.final?.clauses ?? {}).map((clause) => clause?.body.end ?? 0);
  const limits = ends.length === 0 || file.final?.clauses.limit ? [] : [100, 10_000];
  return [
    ...unions,
    ...distinct,
    ...dropped,
    ...limits.map((rows) => insert(Math.max(...ends), `\nlimit ${rows}`)),
  ];
}
