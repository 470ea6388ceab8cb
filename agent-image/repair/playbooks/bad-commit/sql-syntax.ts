// Corrections of one comma, bracket, quote or keyword in SQL.
import type { Grammar } from '../../../sql/parser.js';
import { matchKeywordCase } from '../../../sql/column-uses.js';
import { codeTokens, is, toIdentifier, tokenEnd, tokenSpan } from '../../../sql/tokens.js';
import { type Correction, insertion } from './candidate.js';

export function findSqlCorrections(sql: string, grammar: Grammar): Correction[] {
  const tokens = codeTokens(sql, grammar);
  const count = (text: string) => tokens.filter((token) => is(token, text)).length;
  const [unclosed, unended] = [count('(') - count(')'), count('case') - count('end')];
  const leadsWithCommas = (sql.match(/^\s*,/gm)?.length ?? 0) > (sql.match(/,\s*$/gm)?.length ?? 0);
  const corrections = tokens.flatMap((token, at): Correction[] => {
    const [next, end] = [tokens[at + 1], tokenEnd(token)];
    const remove = (what: string) => ({ ...tokenSpan([token]), text: '', what });
    const add = (keyword: string) =>
      insertion(end, ` ${matchKeywordCase(sql, keyword)}`, `a missing ${keyword.toUpperCase()}`);
    if (is(token, ',')) return [remove('a stray comma')];
    if (is(token, ';')) return [remove('a stray semicolon')];
    if (is(token, 'group', 'order', 'partition') && !is(next, 'by')) return [add('by')];
    if (token.kind === 'symbol' && !is(token, ')', ']', '*')) return [];
    if (is(next, '.', '::') || token.text.startsWith('{%')) return [];
    const startsLine = next !== undefined && sql.slice(end, next.start).includes('\n');
    const mayFollow = next !== undefined && next.start > end && (next.kind !== 'symbol' || is(next, '('));
    const comma =
      leadsWithCommas && startsLine
        ? insertion(next.start, ', ', 'a missing comma')
        : insertion(end, ',', 'a missing comma');
    return [
      ...(mayFollow && unclosed === 0 && unended <= 0 ? [comma] : []),
      ...(unclosed > 0 ? [insertion(end, ')', 'a missing bracket')] : []),
      ...(unclosed < 0 && is(token, ')') ? [remove('a stray bracket')] : []),
      ...(unended > 0 ? [add('end')] : []),
      ...(is(next, '(') && is(tokens[at + 2], 'select') && is(tokens[at - 1], 'with', ',')
        ? [add('as')]
        : []),
    ];
  });
  return [...corrections, ...closeStrings(sql)];
}

/** An open string takes in what follows, so the tokens cannot show where it ends. */
function closeStrings(sql: string): Correction[] {
  return [...sql.matchAll(/^.*$/gm)].flatMap(({ 0: line, index }) => {
    if (line.replace(/--[^']*'?[^']*$/, '').split("'").length % 2 === 1) return [];
    return [...line.matchAll(/(?<!\w)'[\w-]+(?![\w'-])/g)].map(({ 0: text, index: at }) => ({
      ...insertion(index + at + text.length, "'", 'a missing quote'),
      isGuess: true,
    }));
  });
}

/** Without its comma, a column takes the name on the next line as an alias, and the query still parses. */
export function findSwallowedColumn(sql: string, grammar: Grammar, column: string): Correction[] {
  const tokens = codeTokens(sql, grammar);
  return tokens.flatMap((token, at) => {
    const next = tokens[at + 1];
    const isAliased =
      toIdentifier(next) &&
      sql.slice(tokenEnd(token), next?.start).includes('\n') &&
      is(tokens[at + 2], ',', 'from');
    return toIdentifier(token) === column.toLowerCase() && isAliased
      ? insertion(tokenEnd(token), ',', 'a missing comma')
      : [];
  });
}
