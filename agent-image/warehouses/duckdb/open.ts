import { isAbsolute, join } from 'node:path';
import { gitIn } from '../../../lib/util/git.js';
import type { Job } from '../../job.js';
import { ansiQuote } from '../../sql/names.js';
import { type DuckdbSetup, DuckdbWarehouse } from './duckdb-warehouse.js';
import type { Engine } from './engine.js';
import { canAllowFolders, needsNetwork } from './settings.js';
import { BASE_REF, pathspec, type Repository } from '../../repo/repository.js';

/** Copies the warehouse, and says at once what this sandbox cannot do. It takes over the engine. */
export async function openDuckdb(job: Job, repository: Repository, setup: DuckdbSetup, engine: Engine) {
  const { repo, path } = job.spec.pipeline;
  let tracked: Promise<Set<string>> | undefined;
  const origin = { root: repo, tracked: () => (tracked ??= trackedIn(repo, repository)) };
  const places = {
    folder: join(job.workDir, 'warehouse'),
    checkout: repository.tree,
    project: join(repository.tree, path),
    origin: isAbsolute(repo) && !(await isBare(repo)) ? origin : undefined,
  };
  const settings = [...(await extensionsLoadedBy(repository, path)), ...setup.settings];
  const whyWhole = await readerOfRowids(repository, path);
  const warehouse = await DuckdbWarehouse.copy({ ...setup, settings, whyWhole }, places, job.signal, engine);
  const remarks = canAllowFolders(engine.version)
    ? warehouse.remarks
    : [
        `DuckDB ${engine.version} cannot limit SQL to chosen files, so the sandbox reads none but seeds`,
        ...warehouse.remarks,
      ];
  for (const message of remarks) await job.report({ type: 'progress', message });
  return warehouse;
}

/** In the base commit, or in whatever production's checkout is at. */
async function trackedIn(root: string, repository: Repository): Promise<Set<string>> {
  const listed = await gitIn(root)('ls-files', '-z', '--recurse-submodules');
  return new Set([...(await repository.files(BASE_REF)).keys(), ...listed.split('\0')]);
}

async function isBare(repo: string): Promise<boolean> {
  return (await gitIn(repo)('rev-parse', '--is-bare-repository')).trim() === 'true';
}

/** A hook's LOAD comes after the lock, where it works only for an extension that is loaded already. */
async function extensionsLoadedBy({ git }: Repository, path: string): Promise<string[]> {
  const pattern = `(^|["';])[[:space:]-]*load[[:space:]]+'?[a-z_0-9]+'?[[:space:]]*($|[;"'])`;
  const lines = await git('grep', '-hoiIE', pattern, BASE_REF, '--', pathspec(path)).catch(() => '');
  const names = Array.from(
    lines.toLowerCase().matchAll(/(?<!--\s*)load\s+'?(\w+)/g),
    ([, name = '']) => name,
  );
  return [...new Set(names)].filter((name) => !needsNetwork(name)).map((name) => `load ${ansiQuote(name)}`);
}

/** A table that is copied on its own is numbered anew. */
async function readerOfRowids(repository: Repository, path: string): Promise<string | undefined> {
  const found = await repository
    .git('grep', '-lziwI', 'rowid', BASE_REF, '--', pathspec(path))
    .catch(() => '');
  const file = found.split('\0').find((name) => /\.(sql|py)$/i.test(name));
  return file && `${file.slice(BASE_REF.length + 1)} reads rowid`;
}
