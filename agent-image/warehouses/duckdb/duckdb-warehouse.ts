import { existsSync } from 'node:fs';
import { basename, join } from 'node:path';
import { FullDisk, isFull } from '../../../lib/util/full-disk.js';
import { inTurns } from '../../../lib/util/turns.js';
import type { ObjectKind, ObjectListing, WarehouseObject } from '../../sandbox/objects.js';
import {
  type BlindSpot,
  catchSqlError,
  KEPT_SIDES,
  type KeptSide,
  type QueryLimits,
  type QueryResult,
  type Side,
  SqlError,
  type Table,
  unlessSqlError,
  type Warehouse,
} from '../../sandbox/warehouse.js';
import { splitAfterExports } from '../../sql/file-uses.js';
import { ansiName, ansiQuote, literal, type Relation, sameName, sameRelation } from '../../sql/names.js';
import { DataFiles } from './data-files.js';
import { selectDialect } from './dialect.js';
import { type DuckdbConnection, type Engine, queryRows } from './engine.js';
import { startShippedEngine } from './engines.js';
import type { Folders } from './file-locations.js';
import { FILE_CATALOG, FileTables } from './file-sources.js';
import { copyDatabase } from './files.js';
import { Interceptor } from './interceptor.js';
import { attach, type AttachedCopy, mirror } from './mirror.js';
import { listObjects } from './objects.js';
import { copyProduction, type Database, type SharingOptions, withCopy } from './production-copy.js';
import { buildLockdown } from './settings.js';
import { IS_SHARED } from './shared-catalog.js';
import { SharedTables } from './shared-tables.js';

export function toDatabase(file: string): Database {
  return { name: basename(file).split('.').find(Boolean) ?? file, file };
}

export interface DuckdbSetup extends SharingOptions {
  main: Database;
  attached: Database[];
  /** Statements that configure a connection as production does. One that fails is skipped. */
  settings: string[];
  /** Production also looks for a relative path in the folders of `file_search_path`. */
  hasSearchPath?: boolean;
}

/** `folder` is where the copies go. */
type SandboxFolders = { folder: string } & Pick<Folders, 'checkout'> & Partial<Folders>;

interface OpenConnection {
  connection: DuckdbConnection;
  seesCopies: boolean;
  unmirrored: Set<AttachedCopy[]>;
  /** The file tables whose views have been created, or attempted. */
  defined: Set<string>;
  /** How many paths could be read when it opened. */
  paths: number;
}

/** DuckDB never opens production's files, only copies. */
export class DuckdbWarehouse implements Warehouse {
  readonly dialect;
  readonly home;
  readonly interceptor: Interceptor;
  readonly fileTables = new FileTables();
  /** Progress messages about this sandbox's limits. */
  readonly notices: string[] = [];
  private readonly databases: Database[];
  private locks: string[] = [];
  private open?: OpenConnection;
  /** One connection runs one statement at a time. */
  private readonly inTurn = inTurns();

  private constructor(
    private readonly setup: DuckdbSetup,
    private readonly folders: SandboxFolders,
    readonly engine: Engine,
  ) {
    this.databases = [setup.main, ...setup.attached];
    this.home = { database: setup.main.name, schema: 'main' };
    this.dialect = selectDialect(engine.version);
    const files = new DataFiles(engine, join(folders.folder, 'files'), folders);
    const shared = new SharedTables(this.home);
    this.interceptor = new Interceptor(engine.version, files, shared, this.home, setup.hasSearchPath);
  }

  /** The warehouse owns the engine, and closes it. */
  static async copy(setup: DuckdbSetup, folders: SandboxFolders, signal: AbortSignal, given?: Engine) {
    const engine = given ?? (await startShippedEngine(setup.main.file, signal));
    const warehouse = new DuckdbWarehouse(setup, folders, engine);
    try {
      for (const database of warehouse.databases) await warehouse.add(database);
      await warehouse.reset();
    } catch (error) {
      await warehouse.release();
      throw error;
    }
    return warehouse;
  }

  /** Views contain their database's name, which DuckDB takes from the file's. */
  databaseFile(side: Side, { name }: Database = this.setup.main): string {
    return join(this.folders.folder, side, `${name.replaceAll('/', '_')}.duckdb`);
  }

  /** The statements that every sandbox connection runs first. After them, only the run's own files are accessible. */
  lockdown(): { optional: string[]; required: string[] } {
    const { snapshots } = this.interceptor.shared;
    const attach = (database: Database) =>
      `attach ${literal(this.databaseFile('sandbox', database))} as ${ansiQuote(database.name)}`;
    // A snapshot gets a table's rows, and not its indexes.
    const noIndexes = ['set index_scan_percentage = 0', 'set index_scan_max_count = 0'];
    return {
      optional: [...this.setup.settings, ...(snapshots.length > 0 ? noIndexes : [])],
      required: [
        ...this.setup.attached.map(attach),
        ...snapshots.map(({ attachment }) => attachment),
        ...this.locks,
      ],
    };
  }

  sqlName(side: Side, relation: Relation): string {
    return ansiName({ ...relation, database: this.catalogName(side, relation.database) });
  }

  async tables(side: Side): Promise<Table[]> {
    const tables: Table[] = [];
    const hasFileTables = this.fileTables.definitions().length > 0 && existsSync(this.databaseFile(side));
    const names = this.databases.map(({ name }) => name);
    for (const database of hasFileTables ? [...names, FILE_CATALOG] : names) {
      const store = literal(this.storeName(side, database));
      const rows = await this.inTurn(async () =>
        queryRows(
          await this.connection(true, store),
          `select schema_name, table_name, table_oid in (select view_oid from duckdb_views() where not ${IS_SHARED}),
            column_name, data_type
          from duckdb_columns() where database_name = ${store} and not internal
          order by schema_name, table_name, column_index`,
        ),
      );
      for (const [schema = '', name = '', isView, column = '', type = ''] of rows) {
        const relation = { database, schema, name };
        if (!sameRelation(tables.at(-1), relation)) {
          tables.push({ ...relation, isView: isView === 'true', columns: [] });
        }
        tables.at(-1)?.columns.push({ name: column, type });
      }
    }
    return tables;
  }

  async objects(side: Side): Promise<ObjectListing> {
    return { objects: await this.listObjects(side, this.interceptor.writes.names()), unlisted: [] };
  }

  async constraints(side: Side, tables: Relation[]): Promise<WarehouseObject[]> {
    const names = new Set(tables.map(({ name }) => name.toLowerCase()));
    const found = await this.listObjects(side, names, 'constraint');
    return found.filter((each) => tables.some((table) => sameRelation(table, each)));
  }

  private async listObjects(side: Side, detailed: Set<string>, only?: ObjectKind) {
    const query = (sql: string) => this.inTurn(async () => queryRows(await this.connection(true, ''), sql));
    const objects: WarehouseObject[][] = [];
    for (const { name } of this.databases)
      objects.push(await listObjects(query, this.storeName(side, name), name, detailed, only));
    return objects.flat();
  }

  wasWritten(side: Side, relation: Relation): boolean {
    return this.interceptor.writes.has(side, relation);
  }

  query(sql: string, limits?: QueryLimits): Promise<QueryResult> {
    return this.runExclusive(async () => {
      const rewritten = await this.interceptor.rewriteQuery(sql, limits?.namesNoFile);
      return (await this.connection(true, sql)).query(rewritten, limits);
    });
  }

  run(script: string, { seesCopies = false } = {}): Promise<void> {
    return this.runExclusive(async () => {
      const runQuery = async (sql: string) => queryRows(await this.connection(seesCopies, ''), sql);
      try {
        // A read of an exported file can be redirected only after the export has run.
        for (const part of splitAfterExports(script)) {
          const statements = await this.interceptor.rewrite(part, runQuery);
          const connection = await this.connection(seesCopies, part);
          for (const statement of statements) await connection.run(statement);
        }
      } catch (error) {
        // The script may have failed inside its own transaction.
        if (this.open) await unlessSqlError(this.open.connection.run('rollback'));
        throw error;
      }
    });
  }

  reset(from: Side = 'production'): Promise<void> {
    return this.copy(from, 'sandbox');
  }

  keep(side: KeptSide): Promise<void> {
    return this.copy('sandbox', side);
  }

  blindSpots(): BlindSpot[] {
    return this.interceptor.blindSpots();
  }

  differences(error: string): string[] {
    return this.interceptor.differences(error);
  }

  findLimit(error: string): string | undefined {
    return this.interceptor.explainLimit(error);
  }

  /** Disconnects, so that another program can write to the sandbox. The next query reconnects. */
  handOver(): Promise<void> {
    return this.inTurn(() => this.disconnect());
  }

  close(): Promise<void> {
    return this.handOver().finally(() => this.release());
  }

  private async release(): Promise<void> {
    for (const snapshot of this.interceptor.shared.snapshots) await snapshot.close();
    this.engine.close();
  }

  private async add(database: Database): Promise<void> {
    const { engine, interceptor, setup, folders } = this;
    const copy = this.databaseFile('production', database);
    const notice = await copyProduction(engine, database, copy, interceptor.shared, setup);
    if (notice) this.notices.push(notice);
    await withCopy(engine, database, copy, async (connection) => {
      await connection.run('set autoload_known_extensions = false');
      for (const { attachment } of interceptor.shared.snapshots) await connection.run(attachment);
      for (const setting of setup.settings) {
        if (await catchSqlError(connection.run(setting))) interceptor.skipped.add(setting);
      }
      const allowed = [folders.checkout, interceptor.files.folder];
      this.locks = await buildLockdown(connection, engine.version, allowed);
      await interceptor.registerViews(connection);
    });
  }

  private copy(from: Side, to: Side): Promise<void> {
    return this.inTurn(async () => {
      await this.disconnect();
      for (const database of this.databases)
        await copyDatabase(this.databaseFile(from, database), this.databaseFile(to, database));
      this.interceptor.files.written.copySide(from, to);
      this.interceptor.writes.copySide(from, to);
    });
  }

  private runExclusive<T>(work: () => Promise<T>): Promise<T> {
    return this.inTurn(() =>
      work().catch(async (error: unknown) => {
        if (!(error instanceof SqlError)) throw error;
        // After such an error, every statement on this connection would fail.
        if (/^(INTERNAL|FATAL) Error/.test(error.message)) await this.disconnect();
        throw new SqlError(this.interceptor.toProductionNames(error.message));
      }),
    );
  }

  /** Also checks the disk: dbt runs between two connections, and may fill it without reporting that. */
  private async disconnect(): Promise<void> {
    await this.open?.connection.close();
    this.open = undefined;
    if (await isFull(this.folders.folder)) throw new FullDisk(this.folders.folder);
  }

  /** A model never sees the copies: one that read them would pass here and fail in production. */
  private async connection(seesCopies: boolean, sql: string): Promise<DuckdbConnection> {
    // A copy's view of a file could not be mirrored before the file was there.
    const isStale = seesCopies && this.open?.paths !== this.interceptor.files.size;
    const open =
      this.open?.seesCopies === seesCopies && !isStale ? this.open : await this.connect(seesCopies);
    const { connection, unmirrored, defined } = open;
    const text = sql.toLowerCase().replaceAll('"', '');
    for (const catalogs of unmirrored) {
      if (!catalogs.some(({ alias }) => text.includes(`${alias.toLowerCase()}.`))) continue;
      unmirrored.delete(catalogs);
      await mirror(connection, catalogs, this.engine.version);
    }
    if (!text.includes(FILE_CATALOG)) return connection;
    const { files } = this.interceptor;
    for (const { name, sql: definition } of this.fileTables.definitions()) {
      if (defined.has(name) || !files.isReady(definition)) continue;
      defined.add(name);
      await unlessSqlError(files.rewrite(definition).then((rewritten) => connection.run(rewritten)));
    }
    return connection;
  }

  private async connect(seesCopies: boolean): Promise<OpenConnection> {
    await this.disconnect();
    const connection = await this.engine.open(this.databaseFile('sandbox'));
    const sides = seesCopies ? (['production', ...KEPT_SIDES] as const) : [];
    const unmirrored = new Set(sides.map((side) => this.listCatalogs(side)));
    const paths = this.interceptor.files.size;
    this.open = { connection, seesCopies, unmirrored, defined: new Set(), paths };
    const { optional, required } = this.lockdown();
    try {
      for (const setting of optional) await unlessSqlError(connection.run(setting));
      for (const catalog of [...unmirrored].flat()) await attach(connection, catalog);
      await connection.run(`attach ':memory:' as ${FILE_CATALOG}`);
      // That optimizer lifts an expression out of the TRY that guards it.
      if (seesCopies) await connection.run("set disabled_optimizers = 'common_subexpressions'");
      await connection.run(required.join(';'));
    } catch (error) {
      // Never leave an unlocked connection open.
      await this.disconnect();
      throw error;
    }
    return this.open;
  }

  private listCatalogs(side: Side): AttachedCopy[] {
    return this.databases
      .filter((database) => existsSync(this.databaseFile(side, database)))
      .map((database) => ({
        original: database.name,
        file: this.databaseFile(side, database),
        store: this.storeName(side, database.name),
        alias: this.catalogName(side, database.name),
      }));
  }

  private catalogName(side: Side, database: string): string {
    if (side === 'sandbox' || database === FILE_CATALOG) return database;
    const name = sameName(database, this.setup.main.name) ? side : `${side}_${database}`;
    return this.databases.some((other) => sameName(other.name, name)) ? `${name}_copy` : name;
  }

  private storeName(side: Side, database: string): string {
    const catalog = this.catalogName(side, database);
    return catalog === database ? database : `${catalog}__file`;
  }
}
