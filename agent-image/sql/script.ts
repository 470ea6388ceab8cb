import { type DottedName, dottedNameAt, findClosingBracket, tablesRead } from './names.js';
import { codeTokens, is, sourceText, toIdentifier, type Token, tokenEnd } from './tokens.js';

interface Write {
  parts: string[];
  /** `change` adds to or alters what is there. `define` only makes sure that a table exists. */
  how: 'table' | 'view' | 'change' | 'define' | 'drop';
  isTemporary: boolean;
}

interface Script {
  writes: Write[];
  reads: string[][];
  /** The whole file is one query. */
  isQuery: boolean;
  /** The query that fills the table, when the file does nothing else to any table. */
  query?: string;
  /** The rest of an INSERT or a MERGE whose rows come from `query`. */
  frame?: string;
}

const CHANGES = ['insert', 'merge', 'update', 'delete', 'truncate', 'alter', 'copy'];
const FILLERS = 'or replace ignore overwrite temp temporary transient into from if not exists'.split(' ');

/** What a SQL file reads and writes. It accepts any text: the warehouse checks the syntax. */
export function readScript(sql: string): Script {
  const statements = splitStatements(sql);
  const all = statements.flatMap((tokens) => {
    const write = findWrite(tokens);
    return write ? [{ ...write, tokens }] : [];
  });
  // A table that is built under another name and then renamed is known by its last name.
  const lastNames = new Map<string, string[]>();
  const written = all
    .filter(({ parts, tokens, next }, at) => {
      const isRename = renamesAt(tokens, next);
      const isOwn = all
        .slice(0, at)
        .some((other) => is(other.tokens[0], 'create') && other.parts.join() === parts.join());
      if (isRename && isOwn) lastNames.set(parts.join(), parts.with(-1, toIdentifier(tokens.at(-1)) ?? ''));
      return !(isRename && isOwn);
    })
    .map((write) => ({ ...write, parts: lastNames.get(write.parts.join()) ?? write.parts }));
  const [only, ...others] = written.filter(({ how }) => how !== 'drop' && how !== 'define');
  const filling = only && others.length === 0 ? findQuery(only.tokens, only.next) : undefined;
  const [first] = statements;
  const isQuery = statements.length === 1 && !only && is(first?.[0], 'select', 'with', 'from', '(');
  const body = filling ?? (isQuery ? first : undefined);
  const around =
    filling && only && !is(only.tokens[0], 'create')
      ? only.tokens.filter((token) => !filling.includes(token))
      : [];
  return {
    writes: written.map(({ parts, how, isTemporary }) => ({ parts, how, isTemporary })),
    reads: [...tablesRead(sql), ...statements.flatMap(tableExportedBy)].map(
      ({ parts }) => lastNames.get(parts.join()) ?? parts,
    ),
    isQuery,
    query: (body && sourceText(sql, body)) || undefined,
    frame: around.map(({ text }) => text.toLowerCase()).join(' ') || undefined,
  };
}

function tableExportedBy(tokens: Token[]): DottedName[] {
  const name = is(tokens[0], 'copy') ? dottedNameAt(tokens, 1) : undefined;
  return name && is(tokens[name.next], 'to') ? [name] : [];
}

/** The query that gives a statement its rows. The table's name ends before `next`. */
function findQuery(tokens: Token[], next: number): Token[] | undefined {
  if (is(tokens[0], 'create')) return is(tokens[next], 'as') ? tokens.slice(next + 1) : undefined;
  const startsQuery = (at: number) => is(tokens[at], 'select', 'with');
  if (is(tokens[0], 'merge')) {
    const open = tokens.findIndex((token) => is(token, 'using')) + 1;
    return is(tokens[open], '(') && startsQuery(open + 1)
      ? tokens.slice(open + 1, findClosingBracket(tokens, open))
      : undefined;
  }
  const start = is(tokens[next], '(') ? findClosingBracket(tokens, next) + 1 : next;
  const isPlain = is(tokens[0], 'insert') && !tokens.some((token) => is(token, 'conflict', 'returning'));
  return isPlain && startsQuery(start) ? tokens.slice(start) : undefined;
}

export function splitStatements(sql: string): Token[][] {
  const statements: Token[][] = [[]];
  for (const token of codeTokens(sql)) {
    if (is(token, ';')) statements.push([]);
    else statements.at(-1)?.push(token);
  }
  return statements.filter((tokens) => tokens.length > 0);
}

/** The table that one statement writes. */
export function findWrite(tokens: Token[]): (Write & DottedName) | undefined {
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
  const isDefinition =
    says('exists') &&
    is(tokens[name.next], '(') &&
    !is(tokens[findClosingBracket(tokens, name.next) + 1], 'as');
  const changed = says('overwrite') ? 'table' : 'change';
  const how = is(verb, 'create') ? (isDefinition ? 'define' : created) : is(verb, 'drop') ? 'drop' : changed;
  return { ...name, how, isTemporary: says('temp', 'temporary') };
}

/** Whether a statement renames the table whose name ends before `next`. */
export function renamesAt(tokens: Token[], next: number): boolean {
  return is(tokens[next], 'rename') && is(tokens[next + 1], 'to');
}

function verbAfterCtes(tokens: Token[]): number {
  let depth = 0;
  return tokens.findIndex((token) => {
    depth += Number(is(token, '(')) - Number(is(token, ')'));
    return depth === 0 && is(token, 'select', ...CHANGES);
  });
}

/** Where these tokens are in their source. */
export function tokenSpan(tokens: Token[]): { start: number; end: number } {
  return { start: tokens[0]?.start ?? 0, end: tokenEnd(tokens.at(-1)) };
}
