import { existsSync } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { isAbsolute, join } from 'node:path';
import { type DbtInstallation, findDbt } from '../../../lib/dbt/installation.js';
import { openGit } from '../../../lib/util/git.js';
import { count } from '../../../lib/util/text.js';
import type { Job } from '../../job.js';
import type { DbtAdapter } from '../../pipelines/dbt/worker.js';
import { BASE_REF, pathspec, type Repository } from '../../repo/repository.js';
import { ansiQuote } from '../../sql/names.js';
import type { Driver, Sandbox, WarehouseLocation } from '../driver.js';
import { duckdbDialect } from './dialect.js';
import { type DuckdbSetup, DuckdbWarehouse, toDatabase } from './duckdb-warehouse.js';
import { startDbtEngine, startShippedEngine } from './engines.js';
import { withFileSources } from './file-sources.js';
import { duckdbRollback } from './rollback.js';
import { canAllowFolders, needsNetwork } from './settings.js';
import { readTarget } from './target.js';

const CHECK_TIMEOUT_MS = 300_000;

export const duckdb: Driver = {
  dialect: duckdbDialect,

  locate(file) {
    const caveat = 'There is no profiles.yml, so the default schema is assumed to be `main`.';
    const setup = { main: toDatabase(file), attached: [], settings: [] };
    return { ...toLocation(setup, { schema: 'main', caveat }), isMissing: !existsSync(file) };
  },

  locateTarget(target, settings) {
    const { setup, profile } = readTarget(target, settings);
    return toLocation(setup, profile);
  },

  offlineTarget: (database, folder) => ({ type: 'duckdb', path: join(folder, `${database}.duckdb`) }),
};

function toLocation(setup: DuckdbSetup, profile: WarehouseLocation['profile']): WarehouseLocation {
  return {
    home: { database: setup.main.name, schema: 'main' },
    profile,
    openSandbox: (...args) => openSandbox(setup, ...args),
    check: (isDbt) => checkSandbox(setup, isDbt),
  };
}

/** Copies the warehouse, and reports at once what this sandbox cannot do. */
async function openSandbox(
  setup: DuckdbSetup,
  job: Job,
  repository: Repository,
  dbt?: DbtInstallation,
): Promise<Sandbox> {
  const engine = await (dbt
    ? startDbtEngine(dbt, job.signal)
    : startShippedEngine(setup.main.file, job.signal));
  const { repo, path } = job.spec.pipeline;
  let tracked: Promise<Set<string>> | undefined;
  const origin = { root: repo, tracked: () => (tracked ??= listTrackedFiles(repo, repository)) };
  const folders = {
    folder: join(job.workDir, 'warehouse'),
    checkout: repository.tree,
    project: join(repository.tree, path),
    origin: isAbsolute(repo) && !(await isBare(repo)) ? origin : undefined,
  };
  const settings = [...(await findExtensionLoads(repository, path)), ...setup.settings];
  const whyWhole = await findRowidReader(repository, path);
  const warehouse = await DuckdbWarehouse.copy({ ...setup, settings, whyWhole }, folders, job.signal, engine);
  const notices = [...warehouse.notices];
  if (!canAllowFolders(engine.version))
    notices.unshift(
      `DuckDB ${engine.version} cannot limit SQL to chosen files, so the sandbox reads no files except seeds`,
    );
  for (const message of notices) await job.report({ type: 'progress', message });
  return {
    warehouse,
    adapter: () => dbtAdapter(warehouse),
    wrapPipeline: (pipeline, base) => withFileSources(pipeline, warehouse, base),
    rollback: duckdbRollback(warehouse),
    engineNote: dbt
      ? undefined
      : `The SQL ran on midwatch's own DuckDB ${engine.version}. If production has another major version, set MIDWATCH_DUCKDB to it.`,
  };
}

async function checkSandbox(setup: DuckdbSetup, isDbt: boolean): Promise<string[]> {
  const signal = AbortSignal.timeout(CHECK_TIMEOUT_MS);
  const engine = isDbt
    ? await startDbtEngine(await findDbt(), signal)
    : await startShippedEngine(setup.main.file, signal);
  const folder = await mkdtemp(join(tmpdir(), 'midwatch-doctor-'));
  try {
    const folders = { folder, checkout: join(folder, 'tree') };
    const warehouse = await DuckdbWarehouse.copy(setup, folders, signal, engine);
    const { length } = await warehouse.tables('production').finally(() => warehouse.close());
    const files = [setup.main, ...setup.attached].map(({ file }) => file ?? 'an empty database');
    const whose = isDbt ? "dbt's" : "midwatch's own";
    return [
      `Can read ${files.join(' and ')} with ${whose} DuckDB ${engine.version}: ${count(length, 'table or view', 'tables and views')}.`,
      ...warehouse.notices,
    ];
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

function dbtAdapter(warehouse: DuckdbWarehouse): DbtAdapter {
  const { interceptor, dialect } = warehouse;
  return {
    dialect,
    output: {
      type: 'duckdb',
      path: warehouse.databaseFile('sandbox'),
      config_options: { autoinstall_known_extensions: false, allow_persistent_secrets: false },
      plugins: [{ module: 'midwatch.lockdown', config: warehouse.lockdown() }],
      // Two transactions could not both replace a shared table's view.
      ...(interceptor.shared.snapshots.length > 0 && { threads: 1 }),
    },
    handOver: () => warehouse.handOver(),
    rewrite: (sql, _isFirst, runQuery) => interceptor.rewrite(sql, runQuery),
    tidy: (message) => interceptor.toProductionNames(message),
  };
}

/** The files tracked in the base commit, or in the commit that production has checked out. */
async function listTrackedFiles(root: string, repository: Repository): Promise<Set<string>> {
  const listed = await openGit(root)('ls-files', '-z', '--recurse-submodules');
  return new Set([...(await repository.files(BASE_REF)).keys(), ...listed.split('\0')]);
}

async function isBare(repo: string): Promise<boolean> {
  return (await openGit(repo)('rev-parse', '--is-bare-repository')).trim() === 'true';
}

/** A hook's LOAD comes after the lock, where it works only for an extension that is loaded already. */
async function findExtensionLoads({ git }: Repository, path: string): Promise<string[]> {
  const pattern = `(^|["';])[[:space:]-]*load[[:space:]]+'?[a-z_0-9]+'?[[:space:]]*($|[;"'])`;
  const lines = await git('grep', '-hoiIE', pattern, BASE_REF, '--', pathspec(path)).catch(() => '');
  const loads = lines.toLowerCase().matchAll(/(?<!--\s*)load\s+'?(\w+)/g);
  const names = Array.from(loads, ([, name = '']) => name);
  return [...new Set(names)].filter((name) => !needsNetwork(name)).map((name) => `load ${ansiQuote(name)}`);
}

/** A table that is copied on its own gets new rowids. */
async function findRowidReader(repository: Repository, path: string): Promise<string | undefined> {
  const found = await repository
    .git('grep', '-lziwI', 'rowid', BASE_REF, '--', pathspec(path))
    .catch(() => '');
  const file = found.split('\0').find((name) => /\.(sql|py)$/i.test(name));
  return file && `${file.slice(BASE_REF.length + 1)} reads rowid`;
}
