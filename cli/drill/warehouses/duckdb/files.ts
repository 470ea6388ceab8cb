// A private copy of production's DuckDB files.
import { mkdir } from 'node:fs/promises';
import { basename, join } from 'node:path';
import type { DbtAdapter } from '../../../../agent-image/pipelines/dbt/worker.js';
import { catchSqlError, unlessSqlError } from '../../../../agent-image/sandbox/warehouse.js';
import { ansiName, ansiQuote, literal, type Relation, sameName } from '../../../../agent-image/sql/names.js';
import { duckdbDialect } from '../../../../agent-image/warehouses/duckdb/dialect.js';
import type { DuckdbSetup } from '../../../../agent-image/warehouses/duckdb/duckdb-warehouse.js';
import { type Engine, withConnection } from '../../../../agent-image/warehouses/duckdb/engine.js';
import { startDbtEngine, startShippedEngine } from '../../../../agent-image/warehouses/duckdb/engines.js';
import { copyDatabase, copyLiveDatabase } from '../../../../agent-image/warehouses/duckdb/files.js';
import type { Database } from '../../../../agent-image/warehouses/duckdb/production-copy.js';
import {
  canAllowFolders,
  withoutNeedlessSettings,
} from '../../../../agent-image/warehouses/duckdb/settings.js';
import type { DbtInstallation } from '../../../../lib/dbt/installation.js';
import { UsageError } from '../../../../lib/util/errors.js';
import type { Connection, Folders, WarehouseCopy } from '../warehouse.js';
import { syntax } from './syntax.js';

interface Production {
  setup: DuckdbSetup;
  /** More of the dbt target's keys, which hold no secret. */
  options?: object;
}

/** One copy of the files, in `folder`. SQL on it reaches no network, and no file outside `allowed`. */
export class FilesCopy implements WarehouseCopy {
  readonly dialect = duckdbDialect;
  readonly variables = {};
  readonly isTemporary = false;

  private constructor(
    private readonly production: Production,
    private readonly engine: Engine,
    private readonly folder: string,
    private readonly allowed: string,
  ) {}

  static async open(
    production: Production,
    { folder, allowed, cwd }: Folders,
    signal: AbortSignal,
    dbt?: DbtInstallation,
  ): Promise<FilesCopy> {
    const { file } = production.setup.main;
    const engine = await (dbt ? startDbtEngine(dbt, signal, cwd) : startShippedEngine(file, signal, cwd));
    if (!canAllowFolders(engine.version))
      throw new UsageError(`A drill needs DuckDB 1.2 or later, and dbt has ${engine.version}. Upgrade it.`);
    await mkdir(folder, { recursive: true });
    return new FilesCopy(production, engine, folder, allowed);
  }

  get home() {
    return { database: this.production.setup.main.name, schema: 'main' };
  }

  get location(): string {
    return this.file();
  }

  async copyProduction(): Promise<string[]> {
    for (const { name, file = '' } of this.databases) await copyLiveDatabase(file, this.file(name));
    return [];
  }

  async save(folder: string): Promise<void> {
    for (const { name } of this.databases) await copyDatabase(this.file(name), this.file(name, folder));
  }

  async restore(folder: string): Promise<void> {
    for (const { name } of this.databases) await copyDatabase(this.file(name, folder), this.file(name));
  }

  restoreTable(relation: Relation, folder: string): Promise<void> {
    const saved = ansiName({ ...relation, database: 'saved_copy' });
    return this.connect((connection) =>
      connection.run(`attach ${literal(this.file(relation.database, folder))} as saved_copy (read_only);
        create or replace table ${ansiName(relation)} as from ${saved}`),
    );
  }

  connect<T>(use: (connection: Connection) => Promise<T>, folder = this.folder): Promise<T> {
    const { optional, required } = this.statements(folder);
    return withConnection(this.engine, this.file(undefined, folder), async (connection) => {
      for (const setting of optional) await unlessSqlError(connection.run(setting));
      await connection.run(required.join(';'));
      const run = (script: string) => connection.run(withoutNeedlessSettings(script, this.engine.version));
      return use({ ...connection, run, syntax });
    });
  }

  /** The saved files are copied first, since DuckDB locks what it opens. */
  async connectBeside<T>(
    folder: string,
    use: (own: Connection, saved: Connection) => Promise<T>,
  ): Promise<T> {
    const beside = `${this.folder}-other`;
    for (const { name } of this.databases)
      await copyDatabase(this.file(name, folder), this.file(name, beside));
    return this.connect((own) => this.connect((saved) => use(own, saved), beside));
  }

  load(scripts: string[]): Promise<void> {
    return this.connect(async (connection) => {
      for (const script of scripts) await connection.run(script);
    });
  }

  writeCsv(relation: Relation, file: string): Promise<void> {
    return this.load([`copy ${ansiName(relation)} to ${literal(file)} (format csv, header)`]);
  }

  async makePlain<T extends { relation: Relation; wasView: boolean }>(tables: T[]): Promise<T[]> {
    const refused: T[] = [];
    await this.connect(async (connection) => {
      for (const table of tables) {
        const name = ansiName(table.relation);
        const error = await catchSqlError(
          connection.run(`create or replace temp table plain as from ${name};
            drop ${table.wasView ? 'view' : 'table'} ${name};
            create table ${name} as from temp.plain`),
        );
        if (error) refused.push(table);
      }
    });
    // A table that a foreign key refers to can be dropped only after the table that has that key.
    return refused.length < tables.length ? this.makePlain(refused) : [];
  }

  target() {
    const { setup, options } = this.production;
    const attach = setup.attached.map(({ name }) => ({ path: this.file(name), alias: name }));
    return { type: 'duckdb', path: this.file(), attach, ...options };
  }

  adapter(): DbtAdapter {
    return {
      dialect: this.dialect,
      output: {
        type: 'duckdb',
        path: this.file(),
        threads: 1,
        config_options: { autoinstall_known_extensions: false, allow_persistent_secrets: false },
        plugins: [{ module: 'midwatch.lockdown', config: this.statements(this.folder) }],
      },
      handOver: async () => {},
      rewrite: async (sql) => [withoutNeedlessSettings(sql, this.engine.version)],
      tidy: String,
    };
  }

  async close(): Promise<void> {}

  /** The file of a database: this copy's, or the one saved in `folder`. */
  private file(name = this.home.database, folder = this.folder): string {
    const stored = this.databases.find((database) => sameName(database.name, name))?.name ?? name;
    return join(folder, `${basename(stored)}.duckdb`);
  }

  private get databases(): Database[] {
    return [this.production.setup.main, ...this.production.setup.attached];
  }

  private statements(folder: string) {
    const { settings, attached } = this.production.setup;
    return {
      optional: settings,
      required: [
        ...attached.map(({ name }) => `attach ${literal(this.file(name, folder))} as ${ansiQuote(name)}`),
        // With one thread, the same rows give the same sums and the same order.
        'set threads = 1',
        `set allowed_directories = [${literal(this.allowed)}]`,
        'set enable_external_access = false',
      ],
    };
  }
}
