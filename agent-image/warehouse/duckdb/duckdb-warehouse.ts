import { existsSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { messageOf, UsageError } from '../../../lib/errors.js';
import { FullDisk, isFull } from '../../../lib/full-disk.js';
import { literal, qualified, quoted, type Relation, sameName, sameRelation } from '../../sql/names.js';
import type { BlindSpot, KeptSide, QueryLimits, QueryResult, Side, Table, Warehouse } from '../warehouse.js';
import { KEPT_SIDES, unlessRefused } from '../warehouse.js';
import { duckdbDialect } from './dialect.js';
import { copyDatabase, copyLiveDatabase } from './files.js';
import { attach, type Catalog, mirror } from './mirror.js';
import { Session } from './session.js';

/** One of production's files. With none, the database starts empty. */
export interface Database {
  name: string;
  file?: string;
}

export interface DuckdbSetup {
  main: Database;
  attached: Database[];
  /** Statements that configure a connection as production does. One that fails is skipped. */
  settings: string[];
}

interface Places {
  /** Where the copies go. */
  folder: string;
  /** The one folder whose files SQL may read. */
  checkout: string;
}

export function databaseIn(file: string): Database {
  return { name: basename(file).split('.').find(Boolean) ?? file, file };
}

/** Production's files are copied once and never opened. */
export class DuckdbWarehouse implements Warehouse {
  readonly dialect = duckdbDialect;
  readonly home;
  private readonly databases: Database[];
  private open?: { session: Session; seesCopies: boolean; unmirrored: Set<Catalog[]> };
  /** One connection runs one statement at a time. */
  private queue: Promise<unknown> = Promise.resolve();

  private constructor(
    private readonly setup: DuckdbSetup,
    private readonly places: Places,
    private readonly signal: AbortSignal,
  ) {
    this.databases = [setup.main, ...setup.attached];
    this.home = { database: setup.main.name, schema: 'main' };
  }

  static async copy(setup: DuckdbSetup, places: Places, signal: AbortSignal): Promise<DuckdbWarehouse> {
    const warehouse = new DuckdbWarehouse(setup, places, signal);
    await mkdir(join(places.folder, 'production'), { recursive: true });
    for (const database of warehouse.databases) {
      const copy = warehouse.fileOf('production', database);
      if (database.file) await copyLiveDatabase(database.file, copy);
      // Also replays the log, so that the copy can be attached read-only.
      const session = await Session.open(copy, signal).catch((error: unknown) => {
        if (error instanceof FullDisk) throw error;
        const reason = messageOf(error).replaceAll(copy, database.file ?? copy);
        throw new UsageError(`DuckDB cannot open ${database.file}: ${reason} Check the warehouse's path.`);
      });
      session.close();
    }
    await warehouse.reset();
    return warehouse;
  }

  /** Views spell out their database's name, which DuckDB takes from the file's. */
  fileOf(side: Side, { name }: Database = this.setup.main): string {
    return join(this.places.folder, side, `${name.replaceAll('/', '_')}.duckdb`);
  }

  /** What any connection to the sandbox runs first. After it, no file outside the checkout can be reached. */
  lockdown(): { optional: string[]; required: string[] } {
    const attach = (database: Database) =>
      `attach ${literal(this.fileOf('sandbox', database))} as ${quoted(database.name)}`;
    return {
      optional: this.setup.settings,
      required: [
        ...this.setup.attached.map(attach),
        `set allowed_directories = [${literal(this.places.checkout)}]`,
        'set enable_external_access = false',
        'set lock_configuration = true',
      ],
    };
  }

  nameOf(side: Side, relation: Relation): string {
    return qualified({ ...relation, database: this.catalogOf(side, relation.database) });
  }

  async tables(side: Side): Promise<Table[]> {
    const tables: Table[] = [];
    for (const database of this.databases) {
      const { rows } = await this.query(`
        select schema_name, table_name, table_oid in (select view_oid from duckdb_views()), column_name, data_type
        from duckdb_columns() where database_name = ${literal(this.storeOf(side, database.name))} and not internal
        order by schema_name, table_name, column_index`);
      for (const [schema = '', name = '', isView, column = '', type = ''] of rows.map((row) =>
        row.map(String),
      )) {
        const relation = { database: database.name, schema, name };
        if (!sameRelation(tables.at(-1), relation)) {
          tables.push({ ...relation, isView: isView === 'true', columns: [] });
        }
        tables.at(-1)?.columns.push({ name: column, type });
      }
    }
    return tables;
  }

  query(sql: string, limits?: QueryLimits): Promise<QueryResult> {
    return this.inTurn(async () => (await this.session(true, sql)).query(sql, limits));
  }

  run(script: string, { seesCopies = false } = {}): Promise<void> {
    return this.inTurn(async () => {
      const session = await this.session(seesCopies, script);
      await session.run(script).catch(async (error: unknown) => {
        // The script may have died inside a transaction of its own.
        await unlessRefused(session.run('rollback'));
        throw error;
      });
    });
  }

  reset(from: Side = 'production'): Promise<void> {
    return this.copy(from, 'sandbox');
  }

  keep(side: KeptSide): Promise<void> {
    return this.copy('sandbox', side);
  }

  blindSpots(): BlindSpot[] {
    return [];
  }

  /** Another program can then write to the sandbox. The next query opens it again. */
  close(): Promise<void> {
    return this.inTurn(() => this.disconnect());
  }

  private copy(from: Side, to: Side): Promise<void> {
    return this.inTurn(async () => {
      await this.disconnect();
      for (const database of this.databases)
        await copyDatabase(this.fileOf(from, database), this.fileOf(to, database));
    });
  }

  /** dbt has the sandbox between two connections. When it fills the disk, it may not even manage to say so. */
  private async disconnect(): Promise<void> {
    this.open?.session.close();
    this.open = undefined;
    if (await isFull(this.places.folder)) throw new FullDisk(this.places.folder);
  }

  private inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.queue.then(work);
    this.queue = result.catch(() => {});
    return result;
  }

  /** A model never sees the copies: one that read them would pass here and fail in production. */
  private async session(seesCopies: boolean, sql: string): Promise<Session> {
    if (this.open?.seesCopies !== seesCopies) {
      await this.disconnect();
      const session = await Session.open(this.fileOf('sandbox'), this.signal);
      const unmirrored = new Set(
        (seesCopies ? (['production', ...KEPT_SIDES] as const) : []).map((side) => this.catalogsOf(side)),
      );
      this.open = { session, seesCopies, unmirrored };
      const { optional, required } = this.lockdown();
      for (const setting of optional) await unlessRefused(session.run(setting));
      for (const catalog of [...unmirrored].flat()) await attach(session, catalog);
      // That optimizer lifts an expression out of the TRY that guards it.
      if (seesCopies) await session.run("set disabled_optimizers = 'common_subexpressions'");
      await session.run(required.join(';'));
    }
    const { session, unmirrored } = this.open;
    const text = sql.toLowerCase().replaceAll('"', '');
    for (const catalogs of unmirrored) {
      if (!catalogs.some(({ alias }) => text.includes(`${alias.toLowerCase()}.`))) continue;
      unmirrored.delete(catalogs);
      await mirror(session, catalogs);
    }
    return session;
  }

  private catalogsOf(side: Side): Catalog[] {
    return this.databases
      .filter((database) => existsSync(this.fileOf(side, database)))
      .map((database) => ({
        original: database.name,
        file: this.fileOf(side, database),
        store: this.storeOf(side, database.name),
        alias: this.catalogOf(side, database.name),
      }));
  }

  private catalogOf(side: Side, database: string): string {
    if (side === 'sandbox') return database;
    const name = sameName(database, this.setup.main.name) ? side : `${side}_${database}`;
    return this.databases.some((other) => sameName(other.name, name)) ? `${name}_copy` : name;
  }

  private storeOf(side: Side, database: string): string {
    return side === 'sandbox' ? database : `${this.catalogOf(side, database)}__file`;
  }
}
