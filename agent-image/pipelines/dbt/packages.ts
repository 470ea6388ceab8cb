import { existsSync } from 'node:fs';
import { cp, readdir } from 'node:fs/promises';
import { isAbsolute, join } from 'node:path';
import { z } from 'zod';
import { UsageError } from '../../../lib/util/errors.js';
import { handover, type Job } from '../../job.js';
import { readProject, readYaml } from '../../repo/dbt-project.js';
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
