// In a large warehouse, every side of the sandbox shares production's tables: each is a view of a snapshot,
// until a statement writes to it. This must be invisible to the pipeline.
import type { RunQuery } from '../../pipelines/dbt/worker.js';
import { SqlError } from '../../sandbox/warehouse.js';
import { unquoted } from '../../sql/file-uses.js';
import {
  ansiName,
  ansiQuote,
  canMean,
  dottedNameAt,
  findClosingBracket,
  literal,
  type Relation,
  sameName,
  sameRelation,
} from '../../sql/names.js';
import { readStatements, type Statement, tablesRead } from '../../sql/statements/index.js';
import { codeTokens, is, splice, type Splice, toIdentifier, type Token } from '../../sql/tokens.js';
import { type Engine, IN_MEMORY, withConnection } from './engine.js';
import { catalogSplices, readsConstraints, SHARED_VIEWS } from './shared-catalog.js';
import type { Snapshot } from './snapshot.js';

/** A table is built with this suffix on its name, and then replaces the view. */
export const REPLACEMENT = '__midwatch_new';

const READS_ANY_TABLE = /\bquery(_table)?\s*\(/i;

interface SharedTable {
  snapshot: Snapshot;
  schema: string;
  name: string;
  /** Its CREATE TABLE, and then each CREATE INDEX. */
  definitions: string[];
}

interface SharedView extends Relation {
  table: SharedTable;
}

export class SharedTables {
  readonly snapshots: Snapshot[] = [];
  /** By name in lower case. */
  private readonly tables = new Map<string, SharedTable[]>();
  /** In lower case: every name that a shared table has had in the sandbox, and each index's with its table's. */
  private readonly names: [name: string, view: string][] = [];

  constructor(private readonly home: Omit<Relation, 'name'>) {}

  /** Writes a database that has the snapshot's catalog, with a view for each table. Throws if that is not possible. */
  async add(engine: Engine, snapshot: Snapshot, file: string, database: string): Promise<void> {
    const inSnapshot = `where database_name = ${literal(snapshot.alias)}`;
    const rows = await snapshot.query(`
      select schema_name, table_name, sql, null from duckdb_tables() ${inSnapshot}
      union all select schema_name, table_name, sql, index_name from duckdb_indexes() ${inSnapshot}`);
    const indexes = rows.filter(([, , , index]) => index);
    const tables = rows
      .filter(([, , , index]) => !index)
      .map(([schema = '', name = '', sql = '']): SharedTable => {
        const own = indexes.filter((index) => index[0] === schema && index[1] === name);
        return { snapshot, schema, name, definitions: [sql, ...own.map(([, , index = '']) => index)] };
      });
    if (tables.some(({ definitions }) => /\bFOREIGN KEY\b/.test(definitions.join())))
      throw new SqlError('it has foreign keys, which cannot point at a view');

    const [[format = ''] = []] = await snapshot.query(
      `select tags['storage_version'] from duckdb_databases() ${inSnapshot}`,
    );
    const release = /v[\d.]+\d/.exec(format)?.[0];
    const views = tables.map((table) => {
      const name = ansiName({ ...table, database });
      return `drop table ${name}; create view ${name} as select * from ${snapshotName(table)}`;
    });
    await withConnection(engine, IN_MEMORY, (connection) =>
      connection.run(`
        ${snapshot.attachment};
        attach ${literal(file)} as ${ansiQuote(database)} ${release ? `(storage_version ${literal(release)})` : ''};
        use ${ansiQuote(database)};
        copy from database ${ansiQuote(snapshot.alias)} to ${ansiQuote(database)} (schema);
        begin; ${views.join(';\n')}; commit; checkpoint`),
    );
    this.snapshots.push(snapshot);
    for (const table of tables) {
      const name = table.name.toLowerCase();
      this.tables.set(name, [...(this.tables.get(name) ?? []), table]);
      this.names.push([name, name]);
    }
    for (const [, table = '', , index = ''] of indexes)
      this.names.push([index.toLowerCase(), table.toLowerCase()]);
  }

  /** Copies the rows of each table that this SQL may read. */
  async fill(sql: string): Promise<void> {
    if (this.snapshots.length === 0) return;
    const tokens = codeTokens(sql, 'duckdb');
    // Unless the argument is a string literal, the table's name is computed.
    const isComputed = tokens.some(
      (token, at) =>
        is(token, 'query', 'query_table') &&
        is(tokens[at + 1], '(') &&
        !(tokens[at + 2]?.kind === 'string' && is(tokens[at + 3], ')')),
    );
    const strings = READS_ANY_TABLE.test(sql) ? tokens.filter(({ kind }) => kind === 'string') : [];
    const names = [tokens, ...strings.map((string) => codeTokens(unquoted(string), 'duckdb'))]
      .flat()
      .map(tokenName);
    const wanted = isComputed ? [...this.tables.keys()] : new Set(names);
    for (const name of wanted)
      for (const table of this.tables.get(name) ?? []) await table.snapshot.fill(table);
  }

  /** The statements to run in place of one of the pipeline's scripts. The last is the rewritten script. */
  async rewrite(script: string, runQuery: RunQuery): Promise<string[]> {
    if (this.snapshots.length === 0) return [script];
    const statements = readStatements(script, 'duckdb');
    const first: string[] = [];
    const splices = catalogSplices(script);
    const needs = statements.map((statement) => ({
      statement,
      names: [...tablesNeededBy(statement), ...this.constraintsReadBy(statement.tokens)],
    }));
    const needed = needs.flatMap(({ names }) => names);
    let views = await this.findViews(needed, runQuery);
    for (const { statement, names } of needs) {
      for (const view of views.filter((each) => names.some((parts) => canName(parts, each)))) {
        views = views.filter((other) => other !== view);
        const shortcut = this.withoutCopying(view, statement, statements);
        if (shortcut) splices.push(...shortcut);
        else {
          await view.table.snapshot.fill(view.table);
          first.push(buildCopyScript(view));
        }
      }
    }
    return [...first, splice(script, splices)];
  }

  /** The tables whose keys, defaults or indexes a statement asks the catalog for. */
  private constraintsReadBy(tokens: Token[]): string[][] {
    if (!readsConstraints(tokens)) return [];
    const strings = tokens.filter(({ kind }) => kind === 'string').map(unquoted);
    const named = new Set([
      ...strings.map((string) => string.toLowerCase()),
      ...[tokens, ...strings.map((string) => codeTokens(string, 'duckdb'))].flat().map(tokenName),
    ]);
    // dbt calls these for every table, and for the whole warehouse.
    const isRoutine = tokens.some((token) => is(token, 'duckdb_indexes', 'duckdb_constraints'));
    const namesNone = !isRoutine && ![...named].some((name) => this.tables.has(name));
    return [...this.tables]
      .filter(([name, tables]) => (namesNone || named.has(name)) && tables.some(hasConstraints))
      .map(([name]) => [name]);
  }

  /** The shared tables that are still views, and that one of these dotted names may refer to. */
  private async findViews(names: string[][], runQuery: RunQuery): Promise<SharedView[]> {
    const wanted = new Set(names.map((parts) => parts.at(-1)));
    const views = this.names
      .filter(([name]) => wanted.has(name))
      .map(([, view]) => `lower(${literal(view)})`);
    if (views.length === 0) return [];
    const rows = await runQuery(`${SHARED_VIEWS} and lower(view_name) in (${views.join(', ')})`);
    return rows.flatMap((row) => {
      const [database = '', schema = '', name = '', sql = ''] = row.map(String);
      const parts = tablesRead(sql, 'duckdb')[0]?.parts ?? [];
      const table = this.tables
        .get(parts.at(-1) ?? '')
        ?.find((each) => canMean(parts, { ...each, database: each.snapshot.alias }));
      return table ? [{ database, schema, name, table }] : [];
    });
  }

  /** A table that is only dropped, replaced or renamed needs no rows of its own. */
  private withoutCopying(
    view: SharedView,
    { tokens, writes }: Statement,
    script: Statement[],
  ): Splice[] | undefined {
    const write = writes.length === 1 ? writes[0] : undefined;
    const [name = '', schema = this.home.schema, database = this.home.database] =
      write?.parts.toReversed() ?? [];
    const mayMeanAnother = script
      .flatMap((statement) => statement.tokens)
      .some((token) => is(token, 'use', 'search_path', 'temp', 'temporary'));
    const [table, last] = [tokens.slice(0, 4).find((token) => is(token, 'table')), tokens.at(-1)];
    if (!write || !table || !last || mayMeanAnother || !sameRelation(view, { database, schema, name }))
      return undefined;

    const asView = [{ start: table.start, end: table.start + table.text.length, text: 'view ' }];
    if (write.how === 'drop') return asView;
    if (write.renamedTo && script.length === 1 && view.table.definitions.length === 1) {
      this.names.push([tokenName(last), tokenName(last)]);
      return asView;
    }
    if (!is(tokens[2], 'replace') || write.how !== 'table') return undefined;
    // Built under another name, since it may read the old table, which must also survive a failure.
    const temporary = ansiName({ ...view, name: view.name + REPLACEMENT });
    const end = last.start + last.text.length;
    const swap = `; drop view ${ansiName(view)}; alter table ${temporary} rename to ${ansiQuote(view.name)}`;
    return [
      { start: write.start, end: write.end, text: temporary },
      { start: end, end, text: swap },
    ];
  }
}

function snapshotName({ snapshot, schema, name }: SharedTable): string {
  return ansiName({ database: snapshot.alias, schema, name });
}

function hasConstraints({ definitions }: SharedTable): boolean {
  return /\b(NOT NULL|DEFAULT|PRIMARY KEY|UNIQUE|CHECK|INDEX)\b/.test(definitions.join());
}

function tokenName(token: Token): string {
  return toIdentifier(token) ?? '';
}

function canName(parts: string[], view: SharedView): boolean {
  const indexes = view.table.definitions.slice(1).map((sql) => codeTokens(sql, 'duckdb'));
  const indexName = (tokens: Token[]) => tokens[tokens.findIndex((token) => is(token, 'on')) - 1];
  return (
    canMean(parts, view) ||
    indexes.some((tokens) => sameName(toIdentifier(indexName(tokens)) ?? '', parts.at(-1) ?? ''))
  );
}

/** The names in a statement that must be real tables, not views. */
function tablesNeededBy({ tokens, writes }: Statement): string[][] {
  const needsAll =
    is(tokens[0], 'comment', 'vacuum', 'analyze', 'explain', 'prepare') ||
    (is(tokens[0], 'create', 'drop') &&
      writes.length === 0 &&
      tokens.slice(1, 3).some((token) => is(token, 'index'))) ||
    tokens.some((token) => is(token, 'rowid', 'references'));
  // Each dotted name, and its prefixes: a column's name starts with its table's.
  const all = (needsAll ? tokens : []).flatMap((_, at) => {
    const parts = is(tokens[at - 1], '.') ? [] : (dottedNameAt(tokens, at)?.parts ?? []);
    return parts.map((_part, last) => parts.slice(0, last + 1));
  });
  const written = writes.filter(({ how, isTemporary }) => how !== 'define' && !isTemporary);
  return [...written.map(({ parts }) => parts), ...all];
}

/** The script that replaces the view with a real copy of the table. */
function buildCopyScript(view: SharedView): string {
  const [table = '', ...indexes] = view.table.definitions;
  const name = ansiName(view);
  const renamed = (sql: string, after: string) => {
    const tokens = codeTokens(sql, 'duckdb');
    const old = dottedNameAt(tokens, tokens.findIndex((token) => is(token, after)) + 1);
    return old ? splice(sql, [{ ...old, text: name }]) : sql;
  };
  const generated = findGeneratedColumns(codeTokens(table, 'duckdb'));
  const columns = generated.length > 0 ? `* exclude (${generated.join(', ')})` : '*';
  return [
    `drop view ${name};`,
    renamed(table, 'table'),
    `insert into ${name} by name select ${columns} from ${snapshotName(view.table)};`,
    ...indexes.map((index) => renamed(index, 'on')),
  ].join('\n');
}

function findGeneratedColumns(tokens: Token[]): string[] {
  const generated: string[] = [];
  const open = tokens.findIndex((token) => is(token, '('));
  for (let at = open + 1, column = at; at < tokens.length; at++) {
    if (is(tokens[at], '(')) at = findClosingBracket(tokens, at);
    else if (is(tokens[at], ',')) column = at + 1;
    else if (is(tokens[at], 'always')) generated.push(tokens[column]?.text ?? '');
  }
  return generated;
}
