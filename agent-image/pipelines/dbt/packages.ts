import { existsSync } from 'node:fs';
import { cp, readdir, realpath, rm, symlink } from 'node:fs/promises';
import { isAbsolute, join, posix, relative } from 'node:path';
import { z } from 'zod';
import { UsageError } from '../../../lib/util/errors.js';
import { isWithin } from '../../../lib/util/paths.js';
import { handover, type Job } from '../../job.js';
import { readProject, readYaml } from '../../repo/dbt-project.js';
import { localPackages } from '../../repo/project-folders.js';
import type { Repository, Revision } from '../../repo/repository.js';
import { DbtWorker } from './worker.js';

/** dbt checks the installed packages against it, and some projects keep it out of git. */
export const PACKAGE_LOCK = 'package-lock.yml';

const wantsPackages = z.object({ packages: z.array(z.unknown()).min(1) });

/** Copies the packages that a local checkout has installed, since the failed run used those. Else fetches them. */
export async function installPackages(job: Job, { mayCopy = true } = {}): Promise<void> {
  const { repo, path } = job.spec.pipeline;
  const project = join(handover(job.workDir).tree, path);
  const lists = await Promise.all(
    ['packages.yml', 'dependencies.yml'].map((name) => readYaml(join(project, name))),
  );
  const { packages } = await readProject(project);
  if (isAbsolute(packages) || packages.split('/').includes('..')) {
    throw new UsageError(
      `dbt_project.yml: "packages-install-path" is outside the project. Set it to a folder inside.`,
    );
  }
  if (existsSync(join(project, packages))) return;

  const installed = join(repo, path, packages);
  if (mayCopy && isAbsolute(repo) && (await readdir(installed).catch(() => [])).length > 0) {
    // A package's own tests often link back to it.
    const filter = (source: string) => !/\/(\.git|integration_tests)$/.test(source);
    await cp(installed, join(project, packages), { recursive: true, dereference: true, filter });
    const lock = join(repo, path, PACKAGE_LOCK);
    if (existsSync(lock)) await cp(lock, join(project, PACKAGE_LOCK), { dereference: true, force: false });
    return;
  }
  if (!lists.some((list) => wantsPackages.safeParse(list).success)) return;

  await job.report({ type: 'progress', message: 'Installing dbt packages' });
  const worker = await DbtWorker.open(job, join(job.workDir, 'dbt'));
  const { code, error } = await worker.invoke(project, ['deps']).finally(() => worker.close());
  if (code !== 0)
    throw new UsageError(`\`dbt deps\` failed: ${error ?? ''}\nFix that, or run it in the checkout.`);
}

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
