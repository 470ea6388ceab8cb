// Where SQL reads and writes files. A path that is computed is not found.
import { findClosingBracket } from './names.js';
import type { Grammar } from './parser.js';
import { splitStatements } from './statements/index.js';
import { codeTokens, is, toIdentifier, type Token, tokenSpan } from './tokens.js';

const READER =
  /^(read_\w+|\w+_(scan|attach)|(parquet|iceberg|postgres|mysql|sqlite)_\w+|st_read\w*|sniff_csv|glob|getenv|query|query_table|json_execute_serialized_sql)$/;
const TAKES_NO_PATH =
  /^((postgres|mysql)_\w+|\w+_attach|getenv|query|query_table|json_execute_serialized_sql)$/;
const FILE_NAME = /:\/\/|\.(csv|tsv|parquet|json|jsonl|ndjson|xlsx|txt|db|duckdb|gz|zst)\W*$/i;

/** A read of something other than a table. */
interface OutsideRead {
  /** The table function. Absent in `from 'file.csv'`. */
  reader?: string;
  /** What names the file. */
  argument: Token[];
  /** The whole of it, with its options. */
  tokens: Token[];
}

export interface FileRead extends OutsideRead {
  /** A token for each path or glob. */
  paths: Token[];
  start: number;
  end: number;
}

export function findOutsideReads(sql: string, grammar: Grammar): OutsideRead[] {
  const tokens = codeTokens(sql, grammar);
  /** For each open bracket, whether a table can come next. */
  const inFrom = [false];
  return tokens.flatMap((token, index): OutsideRead[] => {
    const previous = tokens[index - 1];
    if (is(token, '(', '[')) inFrom.push(false);
    else if (is(token, ')', ']')) inFrom.pop();
    else if (is(token, 'from', 'select', 'where', 'group', 'order', 'having', 'qualify', ';')) {
      inFrom.splice(-1, 1, is(token, 'from') && !is(previous, 'distinct'));
    }
    const reader = toIdentifier(token) ?? '';
    if (READER.test(reader) && is(tokens[index + 1], '(')) {
      const call = tokens.slice(index, findClosingBracket(tokens, index + 1) + 1);
      return [{ reader, argument: firstArgument(call), tokens: call }];
    }
    const isTable =
      is(previous, 'pivot', 'unpivot', 'table') || (inFrom.at(-1) && is(previous, 'from', 'join', ','));
    const isName = token.kind === 'string' || token.kind === 'quoted';
    return isTable && isName && FILE_NAME.test(token.text) ? [{ argument: [token], tokens: [token] }] : [];
  });
}

/** The reads whose paths are written out. */
export function findFileReads(sql: string): FileRead[] {
  return findOutsideReads(sql, 'duckdb').flatMap((read) => {
    const paths = read.argument.filter((token) => !is(token, '[', ']', ','));
    const isWrittenOut = paths.length > 0 && paths.every(isQuoted) && !TAKES_NO_PATH.test(read.reader ?? '');
    return isWrittenOut ? [{ ...read, paths, ...tokenSpan(read.tokens) }] : [];
  });
}

/** The file or folder that one statement writes, as in COPY TO. */
export function findExportedFile(statement: Token[]): Token | undefined {
  if (!is(statement[0], 'copy', 'export')) return undefined;
  const after = is(statement[1], '(') ? findClosingBracket(statement, 1) : 0;
  return statement.find(
    (token, at) => at > after && isQuoted(token) && is(statement[at - 1], 'to', 'database'),
  );
}

/** Each part keeps its line numbers. */
export function splitAfterExports(script: string): string[] {
  const statements = splitStatements(script, 'duckdb');
  const starts = statements
    .filter((_, at) => findExportedFile(statements[at - 1] ?? []))
    .map((tokens) => tokenSpan(tokens).start);
  return [0, ...starts].map(
    (start, at) => script.slice(0, start).replace(/[^\n]/g, '') + script.slice(start, starts[at]),
  );
}

/** The text of a string or a quoted name. */
export function unquoted({ text }: Token): string {
  const [quote = ''] = text;
  return text.slice(1, -1).replaceAll(quote + quote, quote);
}

function isQuoted({ kind, text }: Token): boolean {
  return kind === 'quoted' || (kind === 'string' && text.startsWith("'"));
}

function firstArgument(call: Token[]): Token[] {
  let depth = 0;
  let end = 2;
  for (; end < call.length && (depth > 0 || !is(call[end], ',', ')')); end++) {
    depth += Number(is(call[end], '(', '[')) - Number(is(call[end], ')', ']'));
  }
  return call.slice(2, end);
}
