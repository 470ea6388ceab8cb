import {
  isBareColumn,
  isColumnUse,
  outline,
  provides,
  type Scope,
  visibleSources,
  type Word,
} from './scopes.js';
import { is, splice, type Splice, toIdentifier, type Token, tokenEnd } from './tokens.js';

const JINJA_STRING = /(?<!\b(?:ref|source|var)\s*\([^()]*)(['"])(?:(?!\1).)*\1/g;

interface Replacement {
  /** Whether a use with this qualifier, in this SELECT, is one to replace. */
  applies(scope: Scope, qualifier: string | undefined): boolean;
  /** `prefix` is the qualifier as written, with its dot. */
  render(prefix: string, name: string): string;
  /** The result is still a plain column, so it can stand in a list of names. */
  isName?: boolean;
  /** The result has the column's old name, so it needs no alias. */
  keepsName?: boolean;
}

/** Replaces each use of a column, in SQL and in the strings that macros are given. Output names stay as they were. */
export function replaceUses(sql: string, column: string, replacement: Replacement): string {
  const name = column.toLowerCase();
  const splices: Splice[] = [];
  for (const scope of outline(sql).scopes) {
    for (const [at, word] of scope.words.entries()) {
      const { token, qualifier, clause } = word;
      if (token.kind === 'jinja' && clause !== 'from')
        splices.push(...replaceInJinja(token, name, scope, replacement));
      if (toIdentifier(token) !== name || !isColumnUse(word, scope) || clause === 'using') continue;
      if (!replacement.applies(scope, qualifier) || (!replacement.isName && isListedName(word, scope)))
        continue;
      const start = (qualifier ? scope.words[at - 2]?.token.start : undefined) ?? token.start;
      const isOutput = scope.items.some(({ tokens }) => tokens.at(-1) === token && isBareColumn(tokens));
      const alias = isOutput && !replacement.keepsName ? ` ${matchKeywordCase(sql, 'as')} ${token.text}` : '';
      const text = replacement.render(sql.slice(start, token.start), token.text) + alias;
      splices.push({ start, end: tokenEnd(token), text });
    }
  }
  return splice(sql, splices);
}

/** In a star's EXCLUDE or RENAME. */
function isListedName(word: Word, { items }: Scope): boolean {
  const words = items.find((item) => item.isStar && item.words.includes(word))?.words ?? [];
  const verb = words
    .slice(0, words.indexOf(word))
    .findLast(({ token }) => is(token, 'exclude', 'rename', 'replace'));
  return verb !== undefined && !is(verb.token, 'replace');
}

function replaceInJinja(token: Token, name: string, scope: Scope, replacement: Replacement): Splice[] {
  return [...token.text.matchAll(JINJA_STRING)].flatMap(({ 0: string, 1: quote = '', index }) => {
    const body = string.slice(1, -1);
    const edited = body.replace(
      /(?:(\w+)\.)?("[^"]+"|[\p{L}\p{N}_$]+)/gu,
      (use, qualifier: string | undefined, word: string) => {
        const isUse =
          word.replaceAll('"', '').toLowerCase() === name &&
          replacement.applies(scope, qualifier?.toLowerCase());
        return isUse ? replacement.render(qualifier ? `${qualifier}.` : '', word) : use;
      },
    );
    if (edited === body) return [];
    const other = quote === "'" ? '"' : "'";
    const mark = edited.includes(quote) && !edited.includes(other) ? other : quote;
    const start = token.start + index;
    return [{ start, end: start + string.length, text: mark + edited.replaceAll(mark, `\\${mark}`) + mark }];
  });
}

/** True of a use that reads the column from a table, and not from a CTE that defines it or a table that `otherHas` it. */
export function readsTable(column: string, otherHas: (table: string) => boolean): Replacement['applies'] {
  return (scope, qualifier) =>
    !visibleSources(qualifier, scope).some((source) => provides(source, column.toLowerCase(), otherHas));
}

/** Reads `replacement` wherever the SQL reads a column that its table has lost. */
export function renameColumn(
  sql: string,
  column: string,
  replacement: string,
  tableHas: (table: string) => boolean,
): string {
  return replaceUses(sql, column, {
    applies: readsTable(column, tableHas),
    render: (prefix) => prefix + replacement,
    isName: true,
  });
}

/** Keywords in the letter case that the file writes its own in. */
export function matchKeywordCase(sql: string, keywords: string): string {
  return /\b(SELECT|FROM)\b/.test(sql) ? keywords.toUpperCase() : keywords;
}
