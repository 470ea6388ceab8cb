import { matchKeywordCase } from './column-uses.js';
import type { Grammar } from './parser.js';
import { findSelectsInBranches, type Select, type Source, tokensOf } from './selects.js';
import { splice, tokenSpan } from './tokens.js';

/** One place where a file reads a table. */
export interface TableUse {
  select: Select;
  /** The table as written: a name, or a `ref` or `source` call. */
  text: string;
  start: number;
  end: number;
  name: string;
  hasAlias: boolean;
}

/** `names` are the table's names, in lower case. */
export function usesOfTable(sql: string, grammar: Grammar, names: string[]): TableUse[] {
  function findUses(select: Select, { input, hasAlias }: Source): TableUse[] {
    if ('source' in input) return findUses(select, input.source);
    const name = input.kind === 'table' ? input.parts.at(-1) : undefined;
    if (input.kind !== 'table' || name === undefined || !names.includes(name)) return [];
    const { start, end } = tokenSpan(tokensOf(select, input));
    return [{ select, text: sql.slice(start, end), start, end, name, hasAlias }];
  }
  return findSelectsInBranches(sql, grammar)
    .flatMap((select) => select.sources.flatMap((source) => findUses(select, source)))
    .filter((use, at, all) => all.findIndex(({ start }) => start === use.start) === at);
}

/** Reads the table through `select LIST from it`. It works however the query uses the table. */
export function throughSubquery(sql: string, uses: TableUse[], list: string): string {
  const [select, from, as] = ['select', 'from', 'as'].map((word) => matchKeywordCase(sql, word));
  const splices = uses.map(({ text, start, end, name, hasAlias }) => {
    const alias = hasAlias || !/^\w+$/.test(name) ? '' : ` ${as} ${name}`;
    return { start, end, text: `(${select} ${list} ${from} ${text})${alias}` };
  });
  return splice(sql, splices);
}
