import { isBareColumn, isColumnUse, outline, provides, sourcesFor } from './scopes.js';
import { identifierOf, splice, type Splice, type Token } from './tokens.js';

const JINJA_STRING = /(?<!\b(?:ref|source|var)\s*\([^()]*)(['"])(?:(?!\1).)*\1/g;

/**
 * Reads `replacement` wherever the SQL reads `column` from a table that has lost it. Output names stay as they
 * were, so nothing downstream has to change.
 */
export function renameColumn(
  sql: string,
  column: string,
  replacement: string,
  tableHas: (table: string) => boolean,
): string {
  const name = column.toLowerCase();
  const splices: Splice[] = [];
  for (const scope of outline(sql).scopes) {
    const isLost = (qualifier?: string) =>
      !sourcesFor(qualifier, scope).some((source) => provides(source, name, tableHas));
    const asKeyword = /^[A-Z]/.test(scope.words[0]?.token.text ?? '') ? 'AS' : 'as';
    for (const word of scope.words) {
      const { token } = word;
      if (token.kind === 'jinja' && word.clause !== 'from') {
        splices.push(...usesInJinja(token, name, isLost).map((use) => ({ ...use, text: replacement })));
      }
      if (identifierOf(token) !== name || !isColumnUse(word, scope) || !isLost(word.qualifier)) continue;
      const isOutput = scope.items.some(({ tokens }) => tokens.at(-1) === token && isBareColumn(tokens));
      const text = isOutput ? `${replacement} ${asKeyword} ${token.text}` : replacement;
      splices.push({ start: token.start, end: token.start + token.text.length, text });
    }
  }
  return splice(sql, splices);
}

/** A macro takes a column as a string. */
function usesInJinja({ text, start }: Token, name: string, isLost: (qualifier?: string) => boolean) {
  return [...text.matchAll(JINJA_STRING)].flatMap((string) =>
    [...string[0].matchAll(/(?:(\w+)\.)?([\p{L}\p{N}_$]+)/gu)]
      .filter(([, qualifier, word]) => word?.toLowerCase() === name && isLost(qualifier?.toLowerCase()))
      .map(({ 0: whole, index }) => {
        const end = start + string.index + index + whole.length;
        return { start: end - name.length, end };
      }),
  );
}
