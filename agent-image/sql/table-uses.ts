import { matchKeywordCase } from './column-uses.js';
import { aliasAt, dottedNameAt } from './names.js';
import { outline, type Scope } from './scopes.js';
import { codeTokens, splice, tokenEnd } from './tokens.js';

/** One place where a file reads a table. */
export interface TableUse {
  scope: Scope;
  /** The table as written: a name, or a `ref` or `source` call. */
  text: string;
  start: number;
  end: number;
  name: string;
  hasAlias: boolean;
}

/** `names` are the table's names, in lower case. */
export function usesOfTable(sql: string, names: string[]): TableUse[] {
  const tokens = codeTokens(sql);
  return outline(sql).scopes.flatMap((scope) =>
    scope.sources
      .filter(({ name, branches }) => !branches && names.includes(name))
      .map(({ name, token }) => {
        const { start } = token;
        const at = tokens.findIndex((each) => each.start === start);
        const { end = tokenEnd(token), next = at + 1 } = dottedNameAt(tokens, at) ?? {};
        const hasAlias = aliasAt(tokens, next) !== undefined;
        return { scope, text: sql.slice(start, end), start, end, name, hasAlias };
      }),
  );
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
