import { clip } from '../../lib/util/text.js';
import { outsideReadsIn } from '../sql/file-uses.js';
import { codeTokens, identifierOf, is, tokenize, type Token } from '../sql/tokens.js';
import { added } from './added.js';
import { flatten } from '../sql/jinja-tags.js';

/** How a statement of a SQL folder may start. */
const ORDINARY =
  /^(\(|(select|with|from|values|pivot|unpivot|create|insert|update|delete|merge|truncate|drop|alter|comment|begin|commit|end)( |$))/i;
const REACHES_OUT =
  /^(create (or replace )?(\w+ )?(secret|procedure|user|role|stage|pipe|integration)|alter (user|role|account)|update extensions)\b/i;
/** As a task's body, or the first statement of its block. */
const CALLS = /^create .*\b(as|begin) (call|execute|grant|revoke|copy) /i;

/** Statements that write. Jinja can hide where a statement starts, so these are looked for in raw text. */
export const WRITING =
  /\b((create|drop|alter)\s+(or\s+replace\s+)?(temp\w*\s+)?(table|view|schema|database|secret|macro|function|user|role)\s|(insert|merge)\s+into\s|delete\s+from\s|truncate\s+table\s|update\s+\S+\s+set\s|(grant|revoke)\s+(all|select|usage|ownership|role)\s|(export|import)\s+database\s|attach\s+(database\s+)?'|copy\s+(into\s|\(|\S+\s+(to|from)\s+'))/i;

const spell = (tokens: Token[]) => tokens.map((token) => token.text).join(' ');
const quote = (text: string) => `\`${clip(text.replace(/\s+/g, ' ').trim(), 80)}\``;

/** Each function returns the rest of sentences that start with the file's name. */
export function folderSqlRefusals(before: string, after: string): string[] {
  // Nothing renders these files, so what looks like a Jinja comment hides nothing from the warehouse.
  const [old = '', sql = ''] = [before, after].map((text) => text.replace(/\{(?=[{%#])/g, '{ '));
  return [
    ...added(unusualStatements(old), unusualStatements(sql)).map(
      (statement) => `may not add or change ${quote(statement)}; only query and build tables`,
    ),
    ...commonRefusals(old, sql),
  ];
}

export function dbtSqlRefusals(before: string, after: string): string[] {
  const [old = '', sql = ''] = [before, after].map(flatten);
  const writes = (text: string) =>
    [...text.matchAll(new RegExp(`${WRITING.source}\\s*[\\w."]*`, 'gi'))].map(([match]) => quote(match));
  const refusals = [
    ...added(semicolons(old), semicolons(sql)).map(() => 'may not add a `;`, since a dbt model is one query'),
    ...added(writes(old), writes(sql)).map(
      (write) => `may not add ${write}, even in a comment, since dbt alone writes to the warehouse`,
    ),
  ];
  return [...refusals.slice(0, 1), ...commonRefusals(old, sql)];
}

function commonRefusals(before: string, after: string): string[] {
  return [
    ...added(fileReads(before), fileReads(after)).map(
      (read) => `may not add ${quote(read)}, which reads outside the warehouse's tables; select from a table`,
    ),
    // Warehouses disagree on where such a comment ends, and so on what is code.
    ...added(nestedComments(before), nestedComments(after)).map(
      () => 'may not put `/*` inside a comment; use `--` comments',
    ),
  ];
}

function unusualStatements(sql: string): string[] {
  const statements: Token[][] = [[]];
  for (const token of codeTokens(sql)) {
    if (is(token, ';')) statements.push([]);
    else statements.at(-1)?.push(token);
  }
  return statements
    .map(spell)
    .filter((text) => text && (!ORDINARY.test(text) || REACHES_OUT.test(text) || CALLS.test(text)));
}

function semicolons(sql: string): string[] {
  return codeTokens(sql).flatMap((token, index, tokens) =>
    is(token, ';') ? [identifierOf(tokens[index + 1]) ?? ''] : [],
  );
}

function nestedComments(sql: string): string[] {
  return tokenize(sql).flatMap(({ kind, text }) =>
    kind === 'comment' && /^\/\*[^]*\/\*/.test(text) ? [text] : [],
  );
}

/** Each read with the file that it names, so that an existing one may change its options but not its file. */
function fileReads(sql: string): string[] {
  return outsideReadsIn(sql).map(({ reader, argument }) =>
    reader ? `${reader}(${spell(argument)})` : `from ${spell(argument)}`,
  );
}
