import { basename, join, posix } from 'node:path';
import { isWithin } from '../../lib/util/paths.js';
import type { Checkout } from './checkout.js';
import { readDbtProject } from './dbt-project.js';

export interface Project {
  id: string;
  kind: 'dbt' | 'sql';
  /** From the checkout's root; `.` for the root itself. */
  path: string;
}

/** Installed, generated or hidden: not the user's own code. */
const NOT_USER_CODE =
  /(^|\/)(dbt_packages|dbt_internal_packages|dbt_modules|target|node_modules|site-packages|\.[^/]+)\//;
/** Folders that are one part of a SQL pipeline, not a pipeline of their own. */
const SUBFOLDER = /(^|\/)(tests?|models|staging|intermediate|marts)\/.*/i;

export function isNotUserCode(file: string): boolean {
  return NOT_USER_CODE.test(file);
}

export async function findProjects(checkout: Checkout): Promise<Project[]> {
  const files = checkout.files.filter((file) => !isNotUserCode(file));
  const folderName = (path: string) => basename(join(checkout.root, path));
  const dbtPaths = files
    .filter((file) => basename(file) === 'dbt_project.yml')
    .map((file) => posix.dirname(file));
  const dbt = await Promise.all(
    dbtPaths.map(async (path) => ({ path, ...(await readDbtProject(checkout, path)) })),
  );
  const generated = dbt.flatMap((project) =>
    [project['packages-install-path'], project['target-path']].flatMap((folder) =>
      folder ? [posix.join(project.path, folder, '/')] : [],
    ),
  );
  return [
    ...dbt
      .filter(({ path }) => !generated.some((folder) => `${path}/`.startsWith(folder)))
      .map(({ path, name }): Project => ({ id: name ?? folderName(path), kind: 'dbt', path })),
    ...findSqlFolders(files, dbtPaths).map((path): Project => ({ id: folderName(path), kind: 'sql', path })),
  ].sort((a, b) => a.path.localeCompare(b.path, 'en'));
}

/** The outermost folders of SQL files that neither hold a dbt project nor are inside one. */
function findSqlFolders(files: string[], dbtPaths: string[]): string[] {
  const pipelineFolder = (file: string) =>
    SUBFOLDER.test(file) ? file.replace(SUBFOLDER, '') || '.' : posix.dirname(file);
  const folders = [...new Set(files.filter((file) => /\.sql$/i.test(file)).map(pipelineFolder))].filter(
    (folder) => !dbtPaths.some((path) => isWithin(folder, path) || isWithin(path, folder)),
  );
  return folders.filter((folder) => !folders.some((other) => other !== folder && isWithin(folder, other)));
}
