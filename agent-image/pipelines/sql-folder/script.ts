import { dottedNameAt, tablesRead } from '../../sql/names.js';
import { codeTokens, is, type Token } from '../../sql/tokens.js';

export interface Write {
  parts: string[];
  /** `change` adds to or alters what is there. */
  how: 'table' | 'view' | 'change' | 'drop';
  isTemporary: boolean;
}

export interface Script {
  writes: Write[];
  reads: string[][];
  /** The whole file is one query. */
  isQuery: boolean;
  /** The query that fills the table, when the file does nothing else to any table. */
  query?: string;
}

const CHANGES = ['insert', 'merge', 'update', 'delete', 'truncate', 'alter', 'copy'];
const FILLERS = [
  'or',
  'replace',
  'ignore',
  'temp',
  'temporary',
  'transient',
  'into',
  'from',
  'if',
  'not',
  'exists',
];

/** What a SQL file reads and writes. It accepts any text: the warehouse is the judge of syntax. */
export function readScript(sql: string): Script {
  const statements = statementsOf(sql);
  const written = statements.flatMap((tokens) => {
    const write = writeOf(tokens);
    return write ? [{ ...write, tokens }] : [];
  });
  const [only, ...others] = written.filter(({ how }) => how !== 'drop');
  const fills = only && only.how !== 'change' && others.length === 0 && is(only.tokens[only.next], 'as');
  const [first] = statements;
  const isQuery = statements.length === 1 && !only && is(first?.[0], 'select', 'with', 'from', '(');
  const body = fills ? only.tokens.slice(only.next + 1) : isQuery ? first : undefined;
  return {
    writes: written.map(({ parts, how, isTemporary }) => ({ parts, how, isTemporary })),
    reads: tablesRead(sql).map(({ parts }) => parts),
    isQuery,
    query: body && textOf(sql, body),
  };
}

function statementsOf(sql: string): Token[][] {
  const statements: Token[][] = [[]];
  for (const token of codeTokens(sql)) {
    if (is(token, ';')) statements.push([]);
    else statements.at(-1)?.push(token);
  }
  return statements.filter((tokens) => tokens.length > 0);
}

function writeOf(tokens: Token[]): (Write & { next: number }) | undefined {
  let at = is(tokens[0], 'with') ? verbAfterCtes(tokens) : 0;
  const verb = tokens[at];
  if (!is(verb, 'create', 'drop', ...CHANGES)) return undefined;
  do at++;
  while (is(tokens[at], ...FILLERS, 'table', 'view'));
  const says = (...words: string[]) => tokens.slice(0, at).some((token) => is(token, ...words));
  const name = dottedNameAt(tokens, at);
  if (!name || (is(verb, 'create', 'drop', 'alter') && !says('table', 'view'))) return undefined;
  if (is(verb, 'copy') && is(tokens[name.next], 'to')) return undefined;
  const created = says('view') ? 'view' : 'table';
  const how = is(verb, 'create') ? created : is(verb, 'drop') ? 'drop' : 'change';
  return { parts: name.parts, how, isTemporary: says('temp', 'temporary'), next: name.next };
}

function verbAfterCtes(tokens: Token[]): number {
  let depth = 0;
  return tokens.findIndex((token) => {
    depth += Number(is(token, '(')) - Number(is(token, ')'));
    return depth === 0 && is(token, 'select', ...CHANGES);
  });
}

function textOf(sql: string, tokens: Token[]): string | undefined {
  const last = tokens.at(-1);
  return last && sql.slice(tokens[0]?.start, last.start + last.text.length);
}
