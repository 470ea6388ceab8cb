// A SQL folder as PostgreSQL runs it: with a search path, and with statements whose tables are not in plain sight.
import { byFileName, type FolderStep } from '../../pipelines/sql-folder/folder-graph.js';
import type { Column } from '../../sandbox/warehouse.js';
import { ansiQuote, dottedNameAt, findClosingBracket, outermost, sameName } from '../../sql/names.js';
import { describeScript } from '../../sql/script.js';
import { readStatements, type Statement, type TableName, tablesRead } from '../../sql/statements/index.js';
import { is, splice, toIdentifier, type Token } from '../../sql/tokens.js';
import type { LocalName } from './catalog-sql.js';
import { findRoutines, followCalls, type Routine } from './routines.js';
import { findSchema, type Names, readSearchPath } from './search-path.js';

interface File {
  file: string;
  script: string;
  statements: Statement[];
}

/** What the files so far have left. */
interface Session {
  path: string[];
  tables: LocalName[];
}

export function postgresSteps(
  texts: Map<string, string>,
  home: { schema: string },
  names: Names,
): FolderStep[] {
  const files = [...texts]
    .toSorted(([a], [b]) => byFileName(a, b))
    .map(([file, script]) => ({ file, script, statements: readStatements(script, 'postgresql') }));
  const routines = files.flatMap(({ file, statements }) => findRoutines(file, statements));
  // A schema before the home does not exist.
  const initial = [home.schema, ...names.path.slice(names.path.indexOf(home.schema) + 1)];
  const setsPath = files.some(({ statements }) =>
    statements.some(({ tokens }) => readSearchPath(tokens, initial)),
  );
  const session: Session = { path: initial, tables: [...names.tables] };
  const read = files.map((file) => {
    const inherits = needsEarlierPath(file, session, initial);
    if (!inherits) session.path = initial;
    const setPath = `set search_path to ${inherits ? session.path.map(ansiQuote).join(', ') : 'default'}`;
    const prelude = [...(setsPath ? [setPath] : []), ...dropTemporary(file)].join(';\n');
    return { ...file, prelude, ...readFile(file, session, { ...names, path: initial }, routines) };
  });

  const tableKey = (parts: string[]) => [home.schema, ...parts].slice(-2).join('.').toLowerCase();
  const listWritten = ({ effects }: (typeof read)[number]) =>
    effects.writes.filter(({ how, isTemporary }) => how !== 'define' && !isTemporary);
  const written = new Set(read.flatMap(listWritten).map(({ parts }) => tableKey(parts)));
  return read.map((each, at): FolderStep => {
    const { file, script, statements, prelude, effects, called, isOpaque, replacesRows, defaulted } = each;
    const earlier = read.slice(0, at);
    // An index, a grant or a trigger is lost if its table is built afterwards.
    const subjects = new Set(statements.flatMap(findSubjects));
    const isNeeded = (other: typeof each) =>
      listWritten(other).some(
        ({ parts, how }) => isOpaque || (how !== 'change' && subjects.has(parts.at(-1) ?? '')),
      );
    const runsAfter = earlier.filter(isNeeded).map((other) => other.file);
    const opaque = earlier.filter((other) => other.isOpaque && listWritten(other).length === 0);
    const sources = called.reads.filter((parts) => !written.has(tableKey(parts)));
    const steps = [...called.files, ...opaque.map((other) => other.file)].filter((other) => other !== file);
    return {
      id: file,
      file,
      script,
      prelude,
      replacesRows,
      defaulted,
      effects: { ...effects, reads: [...effects.reads, ...sources] },
      runsAfter,
      functions: steps.length + called.reads.length > 0 ? { steps, reads: called.reads } : undefined,
    };
  });
}

/** Each file may run in a session of its own, or all in one. Its tables show which. */
function needsEarlierPath({ statements }: File, { path, tables }: Session, initial: string[]): boolean {
  return statements
    .flatMap(({ reads, writes }) => [...reads, ...writes])
    .some(
      ({ parts: [name = '', more] }) =>
        !more && findSchema(tables, path, name) && !findSchema(tables, initial, name),
    );
}

/** The sandbox runs all files in one session, and two of them may use one name. */
function dropTemporary({ statements }: File): string[] {
  return statements
    .filter(({ tokens }) => !tokens.slice(0, 5).some((token) => is(token, 'if')))
    .flatMap(({ writes }) => writes.filter(({ isTemporary, how }) => isTemporary && how === 'table'))
    .map(({ last }) => `drop table if exists pg_temp.${last} cascade`);
}

function readFile(
  { script, statements }: File,
  session: Session,
  { path: initial, tables }: Names,
  routines: Routine[],
) {
  const temporary = new Set<string | undefined>();
  const schemas = new Map<string | undefined, string>();
  function locate<Name extends TableName>(table: Name, creates = false): Name {
    const [name = '', more] = table.parts;
    if (more || temporary.has(name)) return table;
    const schema = (!creates && findSchema(session.tables, session.path, name)) || session.path[0];
    if (creates && schema) session.tables.push({ schema, name });
    if (!schema || sameName(schema, initial[0] ?? '')) return table;
    schemas.set(name, schema);
    return { ...table, parts: [schema.toLowerCase(), name] };
  }

  const called = { files: [] as string[], reads: [] as string[][] };
  let isOpaque = false;
  const located = statements.map((statement): Statement => {
    const { kind, tokens } = statement;
    session.path = readSearchPath(tokens, initial) ?? session.path;
    const reached = followCalls(statement, routines);
    const refreshed = findRefreshed(statement);
    const all = [...statement.writes, ...reached.writes, ...refreshed];
    for (const { parts, isTemporary } of all) if (isTemporary) temporary.add(parts.at(-1));
    const isTemporary = ({ parts }: TableName) => parts.length === 1 && temporary.has(parts[0]);
    called.files.push(...reached.files);
    called.reads.push(
      ...reached.reads.filter((name) => !isTemporary(name)).map((name) => locate(name).parts),
    );
    const isCreatedHere = ({ parts }: TableName) =>
      statements.some((other) => other.kind === 'create' && other.writes[0]?.parts.at(-1) === parts.at(-1));
    // The inputs of a view that is defined elsewhere are not known.
    isOpaque ||= reached.isOpaque || !refreshed.every(isCreatedHere);
    const keepsRows = keepsContents(statement) || (refreshed.length > 0 && refreshed.every(isCreatedHere));
    return {
      ...statement,
      query: reached.writes.length > 0 ? undefined : statement.query,
      reads: statement.reads.map((name) => locate(name)),
      writes: all.map((write) => ({
        ...locate(write, kind === 'create' || /^(table|view|define)$/.test(write.how)),
        isTemporary: isTemporary(write),
        how: keepsRows ? 'define' : write.how,
      })),
    };
  });

  const changing = located.filter(({ writes }) =>
    writes.some(({ how }) => how !== 'define' && how !== 'drop'),
  );
  const [first, second, ...others] = changing;
  const targets = new Set(changing.flatMap(({ writes }) => writes.map(({ parts }) => parts.join())));
  const isReload =
    !!first && empties(first) && second?.kind === 'insert' && others.length === 0 && targets.size === 1;
  const effects = describeScript(
    script,
    located.filter((statement) => !isReload || statement !== first),
  );
  const qualify = (query: string) =>
    splice(
      query,
      tablesRead(query, 'postgresql').flatMap(({ parts: [name, more], start }) => {
        const schema = !more && schemas.get(name);
        return schema ? { start, end: start, text: `${ansiQuote(schema)}.` } : [];
      }),
    );
  const insert = changing.find(({ kind }) => kind === 'insert');
  const query = effects.query && qualify(effects.query);
  const [name = '', schema = initial[0] ?? ''] = insert?.writes[0]?.parts.toReversed() ?? [];
  const table = tables.find((each) => sameName(each.name, name) && sameName(each.schema, schema));
  const inserted = query && insert ? withTableColumns(query, insert, table?.columns) : undefined;
  const isRefresh = changing.length > 0 && changing.every(({ tokens }) => is(tokens[0], 'refresh'));
  return {
    effects: { ...effects, query: inserted?.query ?? query },
    defaulted: inserted?.defaulted,
    called,
    isOpaque,
    // Its query cannot stand in for a table that has defaults too.
    replacesRows: isRefresh || (isReload && !inserted?.defaulted.length),
  };
}

function findRefreshed({ tokens }: Statement): Statement['writes'] {
  const name = is(tokens[0], 'refresh') && dottedNameAt(tokens, is(tokens[3], 'concurrently') ? 4 : 3);
  return name ? [{ ...name, how: 'change', isTemporary: false }] : [];
}

/** An ALTER TABLE that leaves the table's columns and rows as they are. */
function keepsContents({ kind, tokens, writes: [table] }: Statement): boolean {
  if (kind !== 'alter' || !table) return false;
  const keeps =
    /^(add (constraint|primary|unique|foreign|check)|owner to|(alter column|alter) \S+ set not null)\b/;
  for (let at = table.next; at > 0; at = outermost(tokens, at, ',') + 1) {
    const action = tokens.slice(at, at + 6).map(({ text }) => text.toLowerCase());
    if (!keeps.test(action.join(' '))) return false;
  }
  return true;
}

function empties({ kind, tokens, writes: [table] }: Statement): boolean {
  return kind === 'truncate' || (kind === 'delete' && table?.next === tokens.length);
}

/** An INSERT fills columns by position, whatever its query calls them. */
function withTableColumns(query: string, insert: Statement, columns: Column[] = []) {
  const listed = readColumnList(insert)?.filter((token) => !is(token, ','));
  const filled = listed?.map(({ text }) => text) ?? columns.map(({ name }) => ansiQuote(name));
  const rest = columns.filter(({ name }) =>
    listed?.every((token) => !sameName(toIdentifier(token) ?? '', name)),
  );
  const all = [...filled, ...rest.map(({ name, type }) => `cast(null as ${type}) as ${ansiQuote(name)}`)];
  return {
    query:
      filled.length > 0
        ? `select ${all.join(', ')} from (${query}\n) as inserted (${filled.join(', ')})`
        : query,
    defaulted: rest.map(({ name }) => name),
  };
}

function readColumnList({ tokens, writes: [table] }: Statement): Token[] | undefined {
  const after = table?.next ?? 0;
  const open = after + (is(tokens[after], 'as') ? 2 : 0);
  return is(tokens[open], '(') ? tokens.slice(open + 1, findClosingBracket(tokens, open)) : undefined;
}

/** The last part of each name in a statement that attaches something to a table. */
function findSubjects({ tokens, reads, writes }: Statement): string[] {
  const attaches = is(
    tokens[0],
    'create',
    'alter',
    'grant',
    'revoke',
    'comment',
    'analyze',
    'vacuum',
    'cluster',
  );
  if (!attaches || reads.length > 0 || writes.some(({ how }) => how !== 'change')) return [];
  return [...tokens.keys()].flatMap((at) => dottedNameAt(tokens, at)?.parts.at(-1) ?? []);
}
