// Which parts of a repository a pipeline's code comes from.
import { posix } from 'node:path';
import { z } from 'zod';
import { isWithin } from '../../lib/util/paths.js';
import { parseYaml } from './dbt-project.js';
import type { Repository, Revision } from './repository.js';

/** dbt's settings that name folders, with their defaults. */
const DBT_PATHS = {
  'model-paths': 'models',
  'macro-paths': 'macros',
  'seed-paths': 'seeds',
  'test-paths': 'tests',
  'snapshot-paths': 'snapshots',
  'analysis-paths': 'analyses',
  'function-paths': 'functions',
  'docs-paths': 'models',
  'packages-install-path': 'dbt_packages',
};
const settingsSchema = z.record(z.string(), z.unknown()).catch({});
const foldersSchema = z.union([z.string().transform((folder) => [folder]), z.array(z.string())]);
const packagesSchema = z.array(z.object({ local: z.string() }).optional().catch(undefined)).catch([]);

const joined = (...parts: string[]) => posix.join(...parts).replace(/\/$/, '');

async function readSettings(repository: Repository, revision: Revision, folder: string, name: string) {
  return settingsSchema.parse(parseYaml(await repository.read(revision, posix.join(folder, name))));
}

export async function isDbtProject(repository: Repository, revision: Revision, path: string) {
  return (await repository.files(revision)).has(posix.join(path, 'dbt_project.yml'));
}

/** The dbt packages that the project at `path` takes from a folder, directly or not. One that is absent has no name. */
export async function localPackages(repository: Repository, revision: Revision, path: string) {
  const folders = new Set([path]);
  for (const folder of folders) {
    for (const list of ['packages.yml', 'dependencies.yml']) {
      const { packages } = await readSettings(repository, revision, folder, list);
      for (const entry of packagesSchema.parse(packages))
        if (entry && !posix.isAbsolute(entry.local)) folders.add(joined(folder, entry.local));
    }
  }
  return Promise.all(
    [...folders].slice(1).map(async (folder) => {
      const { name } = await readSettings(repository, revision, folder, 'dbt_project.yml');
      return { folder, name: z.string().regex(/^\w+$/).safeParse(name).data };
    }),
  );
}

/** A SQL folder, or the folders that dbt reads of a project and of its local packages. Also the targets of links in them. */
export async function codeFolders(repository: Repository, revision: Revision, path: string) {
  const isDbt = await isDbtProject(repository, revision, path);
  const folders = new Set(isDbt ? [] : [joined(path)]);
  const packages = isDbt ? await localPackages(repository, revision, path) : [];
  for (const project of isDbt ? [path, ...packages.map(({ folder }) => folder)] : []) {
    const settings = await readSettings(repository, revision, project, 'dbt_project.yml');
    folders.add(joined(project, 'dbt_project.yml'));
    for (const [key, usual] of Object.entries(DBT_PATHS)) {
      // Jinja can name any folder.
      for (const folder of foldersSchema.catch([usual]).parse(settings[key]))
        folders.add(joined(project, folder.includes('{') ? '.' : folder));
    }
  }
  const links = await repository.links(revision);
  for (const folder of folders) {
    for (const [link, target] of links) if (overlaps(link, folder)) folders.add(target);
  }
  return [...folders];
}

export function overlaps(path: string, other: string): boolean {
  return isWithin(path, other) || isWithin(other, path);
}
