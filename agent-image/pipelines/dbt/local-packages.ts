import { existsSync } from 'node:fs';
import { realpath, rm, symlink } from 'node:fs/promises';
import { join, posix, relative } from 'node:path';
import { isWithin } from '../../../lib/util/paths.js';
import { readProject } from '../../repo/dbt-project.js';
import { localPackages } from '../../repo/project-folders.js';
import type { Repository, Revision } from '../../repo/repository.js';

/**
 * Makes each installed local package a link to its folder, as `dbt deps` does. A copy of the user's installation would
 * stay the same whichever revision is built.
 */
export async function linkLocalPackages(repository: Repository, revision: Revision, path: string) {
  const installed = posix.join(path, (await readProject(join(repository.tree, path))).packages);
  const folder = await realpath(join(repository.tree, installed)).catch(() => undefined);
  const isCommitted = [...(await repository.files(revision)).keys()].some((file) =>
    isWithin(file, installed),
  );
  if (!folder || isCommitted) return;
  const root = await realpath(repository.tree);
  for (const { name, folder: source } of await localPackages(repository, revision, path)) {
    if (!name || !existsSync(join(folder, name))) continue;
    await rm(join(folder, name), { recursive: true });
    await symlink(relative(folder, join(root, source)), join(folder, name));
  }
}
