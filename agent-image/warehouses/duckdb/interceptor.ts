import { isAbsolute } from 'node:path';
import type { RunQuery } from '../../pipelines/dbt/worker.js';
import { type BlindSpot, SandboxLimit, unlessSqlError } from '../../sandbox/warehouse.js';
import { findFileReads } from '../../sql/file-uses.js';
import type { Relation } from '../../sql/names.js';
import { readStatements } from '../../sql/statements/index.js';
import { codeTokens, is, sourceText, toIdentifier } from '../../sql/tokens.js';
import type { DataFiles } from './data-files.js';
import { duckdbDialect } from './dialect.js';
import { type DuckdbConnection, queryRows } from './engine.js';
import { findPathColumn } from './file-locations.js';
import { findSubject, isSkipped, withoutNeedlessSettings } from './settings.js';
import { SNAPSHOT } from './shared-catalog.js';
import { REPLACEMENT, type SharedTables } from './shared-tables.js';
import { MISSING_BLOCK } from './snapshot.js';
import { WriteLog } from './write-log.js';

const READS_CATALOG = /\b(duckdb_(tables|views|columns)|sqlite_(master|schema)|pg_(class|tables|views))\b/i;

/**
 * Intercepts each statement before the sandbox runs it, and supplies the rows and files that it needs. It also drops
 * settings that do not matter. It is not the security boundary: DuckDB's locked configuration is.
 */
export class Interceptor {
  /** The profile's settings and extensions that DuckDB rejected. */
  readonly skipped = new Set<string>();
  readonly writes = new WriteLog();
  /** Tracked separately: a view needs its files when it is created, and its rows only when it is read. */
  private readonly forFiles = new Definitions();
  private readonly forRows = new Definitions();
  /** The extensions and settings whose statements were left out. */
  private readonly skippedInSql = new Set<string>();
  private readonly unchecked = new Set<string>();

  constructor(
    private readonly version: string,
    readonly files: DataFiles,
    readonly shared: SharedTables,
    private readonly home: Omit<Relation, 'name'>,
    private readonly hasSearchPath = false,
  ) {}

  /** The connection is to a copy of production, and is not locked. Its views are redirected to the sandbox's files. */
  async registerViews(connection: DuckdbConnection): Promise<void> {
    const query = (sql: string) => queryRows(connection, sql);
    const isOwn = 'where database_name = current_database() and not internal';
    const views = await query(`select view_name, sql from duckdb_views() ${isOwn} order by view_oid`);
    const macros = await query(`select function_name, macro_definition from duckdb_functions() ${isOwn}`);
    for (const [name = '', sql = ''] of [...views, ...macros]) {
      this.files.allow(sql);
      this.define(name, sql);
    }
    for (const [, view = ''] of views) {
      await this.files.redefine(view, (sql) =>
        unlessSqlError(connection.run(sql.replace(/^CREATE VIEW/, 'CREATE OR REPLACE VIEW'))),
      );
    }
  }

  /** The statements to run in place of a script. The last is the rewritten script. */
  async rewrite(script: string, runQuery: RunQuery): Promise<string[]> {
    if (script.toLowerCase().includes(SNAPSHOT))
      throw new SandboxLimit(`the name ${SNAPSHOT} is reserved by midwatch.`);
    if (this.shared.snapshots.length > 0 && READS_CATALOG.test(script))
      this.unchecked.add(
        "DuckDB's catalog entries for tables that the sandbox has not written, which are views in the sandbox",
      );
    for (const statement of readStatements(script, 'duckdb')) {
      const { tokens, writes, end } = statement;
      const [sql, write] = [sourceText(script, tokens), writes[0]];
      this.writes.add(statement);
      if (isSkipped(tokens)) this.skippedInSql.add(findSubject(tokens).toLowerCase());
      // These read no rows. Whatever reads their result will.
      if (write?.how === 'view') await this.defineView(write.parts.at(-1) ?? '', sql);
      else if (write?.renamedTo) this.define(write.renamedTo.parts.at(-1) ?? '', write.last);
      else if (write?.how === 'table') await this.supply(script.slice(write.end, end));
      else if (write?.how !== 'drop') await this.supply(sql);
    }
    return this.shared.rewrite(withoutNeedlessSettings(await this.withFiles(script), this.version), runQuery);
  }

  async rewriteQuery(sql: string, namesNoFile = false): Promise<string> {
    await this.supply(sql);
    if (!namesNoFile) return this.withFiles(sql);
    await this.files.relink();
    return sql;
  }

  blindSpots(): BlindSpot[] {
    return Array.from(this.unchecked, (what) => ({ relation: { ...this.home, name: '' }, what }));
  }

  differences(error: string): string[] {
    const skipped = [...this.skippedInSql].filter((subject) => error.toLowerCase().includes(subject));
    return [
      ...Array.from(
        this.files.missingFolders,
        (folder) =>
          `The folder ${folder} does not exist. The sandbox created its own, but DuckDB does not create it in production.`,
      ),
      ...skipped.map(
        (subject) => `The sandbox skips the statements about ${subject}, which the error mentions.`,
      ),
    ];
  }

  toProductionNames(message: string): string {
    return this.files.toProductionNames(message).replaceAll(REPLACEMENT, '');
  }

  /** What the sandbox could not do, if that is why a statement failed. */
  explainLimit(error: string): string | undefined {
    const missing = /No files found that match the pattern "(.*)"/.exec(error)?.[1];
    if (missing !== undefined && !this.files.hasSearched(missing))
      return `the sandbox copies only files with a literal path in SQL, and ${missing} is computed.`;
    if (missing !== undefined && !isAbsolute(missing) && this.hasSearchPath)
      return `the sandbox does not follow the profile's file_search_path, so it did not find ${missing}.`;
    const setting = /Cannot change configuration option "(\w+)"/.exec(error)?.[1];
    if (setting)
      return `the sandbox's settings are locked, so SQL cannot set ${setting} on DuckDB ${this.version}. Put settings that affect results under "settings" in the dbt profile.`;
    if (this.shared.snapshots.length > 0 && MISSING_BLOCK.test(error))
      return 'it reads a table in a way that midwatch did not detect, so its rows were not copied.';
    if (/but it exists in the \w+ extension|Extension ".*" not found|Missing Extension Error/.test(error))
      return `the sandbox loads only extensions that are installed and that the project names (${duckdbDialect.parseError(error).summary}).`;
    const unloaded = [...this.skipped].filter((statement) => statement.startsWith('load '));
    return unloaded.length > 0 && /(Function|Type) with name .* does not exist/.test(error)
      ? `it may need an extension that is not installed here: \`${unloaded.join('; ')}\` failed (${duckdbDialect.parseError(error).summary}).`
      : undefined;
  }

  private async supply(sql: string): Promise<void> {
    await this.supplyFiles(sql);
    for (const text of [sql, ...this.forRows.takeUsedBy(sql)]) await this.shared.fill(text);
  }

  private async supplyFiles(sql: string): Promise<void> {
    for (const definition of this.forFiles.takeUsedBy(sql)) await this.files.prepare(definition);
  }

  /** DuckDB looks at the files behind a view when it creates it. */
  private async defineView(name: string, sql: string): Promise<void> {
    await this.supplyFiles(sql);
    this.forRows.add(name, sql);
  }

  /** `sql` is a view's or a macro's definition, or the old name of a renamed table. */
  private define(name: string, sql: string): void {
    for (const definitions of [this.forRows, this.forFiles]) definitions.add(name, sql);
  }

  private async withFiles(sql: string): Promise<string> {
    const rewritten = await this.files.rewrite(sql);
    if (rewritten !== sql && readsImplicitFilename(sql))
      this.unchecked.add(
        "The column `filename`, which holds the path of the sandbox's copy unless the read has filename = true",
      );
    return rewritten;
  }
}

/** Since 1.3, every read of a file has that column. */
function readsImplicitFilename(sql: string): boolean {
  return (
    codeTokens(sql, 'duckdb').some((token) => is(token, 'filename')) &&
    findFileReads(sql).some((read) => !findPathColumn(sql, read))
  );
}

/** Views and macros, through which a statement reads tables and files that it does not name. */
class Definitions {
  /** By name in lower case: those that no statement has used yet. */
  private readonly unused = new Map<string, string[]>();

  add(name: string, sql: string): void {
    this.unused.set(name.toLowerCase(), [...(this.unused.get(name.toLowerCase()) ?? []), sql]);
  }

  /** The definitions that this SQL may use, directly or not. Each is returned only once. */
  takeUsedBy(sql: string): string[] {
    const reached = [sql];
    for (const text of this.unused.size > 0 ? reached : []) {
      const tokens = codeTokens(text, 'duckdb');
      for (const [at, token] of tokens.entries()) {
        // A string may name one too, as in query_table. A catalog query that compares with a name reads nothing.
        if (token.kind === 'string' && is(tokens[at - 1], '=') && is(tokens[at - 2], 'table_name')) continue;
        const name = toIdentifier(token) ?? /(\w+)"?'$/.exec(token.text)?.[1]?.toLowerCase() ?? '';
        reached.push(...(this.unused.get(name) ?? []));
        this.unused.delete(name);
      }
    }
    return reached.slice(1);
  }
}
