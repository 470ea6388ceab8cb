// Production's DuckDB files, and a private copy of them.
import { mkdir, stat } from 'node:fs/promises';
import { basename, join } from 'node:path';
import {
  type PipelineSettings,
  readProfile,
  type SandboxProfile,
} from '../../../agent-image/pipelines/dbt/profile.js';
import type { DbtAdapter } from '../../../agent-image/pipelines/dbt/worker.js';
import { unlessSqlError } from '../../../agent-image/sandbox/warehouse.js';
import { ansiName, ansiQuote, literal, type Relation, sameName } from '../../../agent-image/sql/names.js';
import { duckdbDialect } from '../../../agent-image/warehouses/duckdb/dialect.js';
import { type DuckdbSetup, toDatabase } from '../../../agent-image/warehouses/duckdb/duckdb-warehouse.js';
import {
  type DuckdbConnection,
  type Engine,
  withConnection,
} from '../../../agent-image/warehouses/duckdb/engine.js';
import { startDbtEngine, startShippedEngine } from '../../../agent-image/warehouses/duckdb/engines.js';
import { copyDatabase, copyLiveDatabase } from '../../../agent-image/warehouses/duckdb/files.js';
import type { Database } from '../../../agent-image/warehouses/duckdb/production-copy.js';
import { canAllowFolders, withoutNeedlessSettings } from '../../../agent-image/warehouses/duckdb/settings.js';
import { readTarget } from '../../../agent-image/warehouses/duckdb/target.js';
import type { DbtInstallation } from '../../../lib/dbt/installation.js';
import { UsageError } from '../../../lib/util/errors.js';
import type { Git } from '../../../lib/util/git.js';
import { findWarehouseType } from '../../../lib/warehouses/registry.js';

export type Connection = DuckdbConnection;

/** Every case copies the files several times. */
const MAX_GIGABYTES = 2;

export interface Production {
  setup: DuckdbSetup;
  profile: SandboxProfile;
  /** More of the dbt target's keys, which hold no secret. */
  options?: object;
}

export async function findProduction(spec: PipelineSettings, git: Git, isDbt: boolean): Promise<Production> {
  const { repo, warehouse, target: name = 'default' } = spec.pipeline;
  const files = { tree: repo, read: (path: string) => git('show', `HEAD:${path}`).catch(() => undefined) };
  const target = isDbt ? await readProfile(spec, files, { isOptional: Boolean(warehouse) }) : undefined;
  const types = [target?.type, warehouse && findWarehouseType(warehouse)?.id];
  const other = types.find((type) => type && type !== 'duckdb');
  if (other)
    throw new UsageError(
      `midwatch drill does not run on ${other} yet. Give it a DuckDB warehouse or --target.`,
    );

  const found = target && readTarget(target, spec);
  const setup = found?.setup ?? { main: toDatabase(warehouse ?? ''), attached: [], settings: [] };
  await checkFiles([setup.main, ...setup.attached]);
  const profile = {
    name: 'default',
    target: name,
    schema: 'main',
    threads: 1,
    ...target?.profile,
    ...found?.profile,
  };
  return { setup, profile, options: found?.options };
}

async function checkFiles(databases: Database[]): Promise<void> {
  let bytes = 0;
  for (const { file } of databases) {
    if (!file)
      throw new UsageError(
        'The dbt target keeps no tables between runs. Give it a "path", or give --warehouse.',
      );
    bytes += (await stat(file)).size;
    if (bytes > MAX_GIGABYTES * 1e9)
      throw new UsageError(
        `${file}: a drill copies the warehouse for every case, so it takes at most ${MAX_GIGABYTES} GB. Give --warehouse a smaller copy with the same file name.`,
      );
  }
}

/** One copy of the files, in `folder`. SQL on it reaches no network, and no file outside `allowed`. */
export class WarehouseCopy {
  readonly dialect = duckdbDialect;

  private constructor(
    private readonly production: Production,
    private readonly engine: Engine,
    private readonly folder: string,
    private readonly allowed: string,
  ) {}

  /** SQL names data files from `cwd`. */
  static async open(
    production: Production,
    { folder, allowed, cwd }: { folder: string; allowed: string; cwd: string },
    signal: AbortSignal,
    dbt?: DbtInstallation,
  ): Promise<WarehouseCopy> {
    const { file } = production.setup.main;
    const engine = await (dbt ? startDbtEngine(dbt, signal, cwd) : startShippedEngine(file, signal, cwd));
    if (!canAllowFolders(engine.version))
      throw new UsageError(`A drill needs DuckDB 1.2 or later, and dbt has ${engine.version}. Upgrade it.`);
    await mkdir(folder, { recursive: true });
    return new WarehouseCopy(production, engine, folder, allowed);
  }

  get home() {
    return { database: this.production.setup.main.name, schema: 'main' };
  }

  /** The file of a database: this copy's, or the one saved in `folder`. */
  file(name = this.home.database, folder = this.folder): string {
    const stored = this.databases.find((database) => sameName(database.name, name))?.name ?? name;
    return join(folder, `${basename(stored)}.duckdb`);
  }

  async copyProduction(): Promise<void> {
    for (const { name, file = '' } of this.databases) await copyLiveDatabase(file, this.file(name));
  }

  async save(folder: string): Promise<void> {
    for (const { name } of this.databases) await copyDatabase(this.file(name), this.file(name, folder));
  }

  async restore(folder: string): Promise<void> {
    for (const { name } of this.databases) await copyDatabase(this.file(name, folder), this.file(name));
  }

  /** One table alone, from the files saved in `folder`. */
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
      return use({ ...connection, run });
    });
  }

  /** Also opens the files saved in `folder`. They are copied first, since DuckDB locks what it opens. */
  async connectBeside<T>(
    folder: string,
    use: (own: Connection, saved: Connection) => Promise<T>,
  ): Promise<T> {
    const beside = `${this.folder}-other`;
    for (const { name } of this.databases)
      await copyDatabase(this.file(name, folder), this.file(name, beside));
    return this.connect((own) => this.connect((saved) => use(own, saved), beside));
  }

  /** The dbt target that midwatch is told is production's. */
  target() {
    const { setup, options } = this.production;
    const attach = setup.attached.map(({ name }) => ({ path: this.file(name), alias: name }));
    return { type: 'duckdb', path: this.file(), attach, ...options };
  }

  /** How the drill's own dbt connects. */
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
