import { MASK, maskJinja } from '../jinja-mask.js';
import { type Grammar, parseStatements } from '../parser.js';
import { TextCache } from '../text-cache.js';
import { codeTokens, is, type Token, tokenEnd, tokenize } from '../tokens.js';
import type { ParsedQuery } from './model.js';
import { readQuery } from './read-query.js';
import { Reader } from './reader.js';

/** The lexer gives these a token for each character, and they would not run with spaces in them. */
const OPERATOR = /^(\*\*|==|<<|>>|&&|<=>|<->|@>|<@|@@|\^@|#>>?|#-|\?[|&]|!?~~?\*?)$/;

const queries = new TextCache<ParsedQuery | undefined>();

/** One query, which may hold Jinja. `undefined` if the parser cannot read it. Callers must not change the result. */
export function parseQuery(sql: string, grammar: Grammar): ParsedQuery | undefined {
  return queries.get(grammar, sql, () => {
    // Compiled SQL can have `{{` in a string.
    const hasBraces = /\{[{%#]/.test(sql);
    const isTemplate = hasBraces && tokenize(sql, grammar).some(({ text }) => /^\{[{%#]/.test(text));
    const plain = isTemplate ? undefined : readStatement(sql, readTokens(sql, grammar), grammar);
    return plain ?? (hasBraces ? readTemplate(sql, grammar) : undefined);
  });
}

function readTemplate(template: string, grammar: Grammar): ParsedQuery | undefined {
  const { sql, error, silent } = maskJinja(template);
  const tokens = readTokens(sql, grammar).map((token): Token => {
    const kind = token.kind === 'word' && token.text.includes(MASK) ? 'jinja' : token.kind;
    return { kind, start: token.start, text: template.slice(token.start, tokenEnd(token)) };
  });
  const parsed = error ? undefined : readStatement(sql, tokens, grammar);
  const hidden = codeTokens(template, grammar)
    .filter((token) => sql.slice(token.start, tokenEnd(token)).trim() === '')
    .filter((token) => !silent.some(({ start, end }) => start <= token.start && token.start < end));
  // What was read as an alias, as in `from t {{ filter() }}`, may be a whole clause.
  const aliases = tokens.filter(
    ({ kind }, at) =>
      kind === 'jinja' &&
      parsed?.names.has(at) &&
      !parsed.marks.has(at) &&
      !is(tokens[at - 1], 'from', 'join', ',', '.', '::', 'as') &&
      !is(tokens[at + 1], '.', '('),
  );
  return parsed && { ...parsed, hidden: [...hidden, ...aliases].map(({ text }) => text) };
}

function readStatement(sql: string, tokens: Token[], grammar: Grammar): ParsedQuery | undefined {
  const [tree, ...others] = parseStatements(sql, grammar) ?? [];
  if (!tree || others.length > 0) return undefined;
  const reader = new Reader(tokens, grammar, tree, readQuery);
  const range = { from: 0, to: tokens.findLastIndex((token) => !is(token, ';')) + 1 };
  const query = reader.readQuery(tree, range, { ctes: new Map() });
  const { selects, tables, marks, names, closers, aggregates } = reader;
  return { query, selects, tables, tokens, marks, names, closers, aggregates, hidden: [] };
}

function readTokens(sql: string, grammar: Grammar): Token[] {
  const tokens: Token[] = [];
  for (const token of codeTokens(sql, grammar)) {
    const last = tokens.at(-1);
    const text = last?.kind === 'symbol' && tokenEnd(last) === token.start ? last.text + token.text : '';
    if (last && OPERATOR.test(text)) tokens.splice(-1, 1, { ...last, text });
    else tokens.push(token);
  }
  return tokens;
}
