// Snowflake's CREATE PROCEDURE. Its body is usually a string, which every other reader of SQL takes for one token.
import { diffChars } from 'diff';
import { findClosingBracket, outermost } from '../names.js';
import type { Span } from '../parser.js';
import { codeTokens, is, sourceText, splice, type Token, tokenEnd, tokenSpan } from '../tokens.js';
import { type TableName, tableNameAt } from './effect.js';
import { splitStatements } from './split.js';

export interface Procedure extends Span {
  name: TableName;
  /** All before the AS of its body. */
  header: Token[];
  parameters: Token[][];
  /** In lower case. */
  language: string;
  hasCallersRights: boolean;
  /** The span is inside any quotes, and the text has its escapes undone. */
  body: Span & { text: string; quote: string };
}

/** Some statements of one procedure in a file, by position, which an edit inside them does not change. */
export interface BodyPart {
  procedure: number;
  /** How many semicolons of the body come before its first statement, and before its last. */
  first: number;
  last: number;
}

const ESCAPE = /''|\\(?:[0-7]{3}|x[\da-f]{2}|u[\da-f]{4}|[^])|[^]/giu;
const CONTROLS: Record<string, string> = { b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', 0: '\0' };

export function findProcedures(sql: string): Procedure[] {
  if (!/\bprocedure\b/i.test(sql)) return [];
  return splitStatements(sql, 'snowflake').flatMap((tokens) => readProcedure(sql, tokens) ?? []);
}

export function readProcedure(sql: string, tokens: Token[]): Procedure | undefined {
  let at = is(tokens[1], 'or') ? 3 : 1;
  while (is(tokens[at], 'secure', 'temp', 'temporary')) at++;
  const isProcedure = is(tokens[0], 'create') && is(tokens[at], 'procedure');
  const name = isProcedure && tableNameAt(tokens, at + (is(tokens[at + 1], 'if') ? 4 : 1), 'snowflake');
  if (!name || !is(tokens[name.next], '(')) return undefined;
  const close = findClosingBracket(tokens, name.next);
  let as = outermost(tokens, close + 1, 'as');
  if (is(tokens[as - 1], 'execute')) as = outermost(tokens, as + 1, 'as');
  // A handler on a stage has no body.
  const header = as < 0 ? tokens : tokens.slice(0, as);
  const after = (word: string, by: number) => {
    const found = outermost(header, close + 1, word);
    return found < 0 ? undefined : header[found + by];
  };
  // Other warehouses' procedures have none.
  if (!after('returns', 0)) return undefined;
  return {
    ...tokenSpan(tokens),
    name,
    header,
    parameters: splitAtCommas(tokens.slice(name.next + 1, close)),
    language: after('language', 1)?.text.toLowerCase() ?? 'sql',
    hasCallersRights: is(after('execute', 2), 'caller', 'restricted'),
    body: readBody(sql, tokens.slice(header.length + 1)),
  };
}

export function splitAtCommas(tokens: Token[]): Token[][] {
  const items: Token[][] = [[]];
  let depth = 0;
  for (const token of tokens) {
    depth += Number(is(token, '(', '[', '{')) - Number(is(token, ')', ']', '}'));
    if (depth === 0 && is(token, ',')) items.push([]);
    else items.at(-1)?.push(token);
  }
  return items.filter((item) => item.length > 0);
}

function readBody(sql: string, tokens: Token[]): Procedure['body'] {
  const { start, end } = tokenSpan(tokens);
  const quote = (tokens.length === 1 && /^(\$\$|')[^]*\1$/.exec(sourceText(sql, tokens))?.[1]) || '';
  const span = { start: start + quote.length, end: end - quote.length };
  const text = sql.slice(span.start, span.end);
  return { ...span, quote, text: quote === "'" ? text.replace(ESCAPE, unescape) : text };
}

function unescape(written: string): string {
  if (written === "''") return "'";
  if (!written.startsWith('\\')) return written;
  const code = written.slice(1);
  if (/^[0-7]{3}$/.test(code)) return String.fromCharCode(parseInt(code, 8));
  return /^[xu]./i.test(code) ? String.fromCharCode(parseInt(code.slice(1), 16)) : (CONTROLS[code] ?? code);
}

/** The file, with `edit` applied to the plain SQL of these statements. Every other character stays as it is. */
export async function editBodyPart(
  sql: string,
  { procedure, first, last }: BodyPart,
  edit: (statements: string) => string | Promise<string>,
): Promise<string> {
  const body = findProcedures(sql)[procedure]?.body;
  if (!body) return sql;
  const ends = codeTokens(body.text, 'snowflake').filter((token) => is(token, ';'));
  const [start, end] = [tokenEnd(ends[first - 1]), ends[last]?.start ?? body.text.length];
  const text = splice(body.text, [{ start, end, text: await edit(body.text.slice(start, end)) }]);
  const written = body.quote === "'" ? escapeEdit(sql.slice(body.start, body.end), body.text, text) : text;
  return splice(sql, [{ ...body, text: written }]);
}

/** Escapes only the new text, since a string has several ways to spell the old. */
function escapeEdit(written: string, before: string, after: string): string {
  const spellings = written.match(ESCAPE) ?? [];
  return diffChars(before, after)
    .map(({ value, added, removed }) => {
      if (added) return value.replace(/['\\]/g, '$&$&');
      const old = spellings.splice(0, Array.from(value).length).join('');
      return removed ? '' : old;
    })
    .join('');
}

/** The file without the bodies of its SQL procedures, and each of those as a script. */
export function separateBodies(sql: string): { outside: string; bodies: string[] } {
  const quoted = findProcedures(sql).filter(({ language }) => language === 'sql');
  return {
    outside: splice(
      sql,
      quoted.map(({ body }) => ({ ...body, text: body.quote ? '' : "''" })),
    ),
    bodies: quoted.map(({ body: { text } }) => {
      // Otherwise the first statement of a block would start with BEGIN.
      const begins = codeTokens(text, 'snowflake').filter(
        (token, at, all) => is(token, 'begin') && !is(all[at + 1], 'transaction', 'work', 'name'),
      );
      return splice(
        text,
        begins.map((token) => ({ start: tokenEnd(token), end: tokenEnd(token), text: ';' })),
      );
    }),
  };
}
