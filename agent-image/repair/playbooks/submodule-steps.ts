// A patch cannot edit a submodule, so a fix or a fault there becomes a step for a person.
import { isWithin } from '../../../lib/util/paths.js';
import type { Fault } from '../../pipelines/pipeline.js';
import { localPackages } from '../../repo/project-folders.js';
import type { Workspace } from '../../workspace.js';

/** The innermost submodule that holds one of these files, with that file. */
async function findSubmodule({ repository, base }: Workspace, files: string[]) {
  const submodules = (await repository.submodules(base)).toReversed();
  return files.flatMap((file) =>
    submodules.flatMap(({ path }) => (isWithin(file, path) ? [{ file, path }] : [])),
  )[0];
}

const howTo = (path: string) =>
  `midwatch does not edit a submodule. Fix it in that repository and update the pinned commit of ${path}, or pin a commit that works.`;

/** The next step for a fix that edits these files, if it belongs in a submodule, which a patch cannot edit. */
export async function submoduleFixStep(workspace: Workspace, files: string[]): Promise<string | undefined> {
  const found = await findSubmodule(workspace, files);
  return found && `The fix belongs in ${found.file}, in the submodule ${found.path}. ${howTo(found.path)}`;
}

/** The next step for a fault with no known fix, if its code is in a submodule. */
export async function submoduleFaultStep(
  workspace: Workspace,
  { file, node }: Fault,
): Promise<string | undefined> {
  const { repository, base, job } = workspace;
  // A node of a dbt package has no file. Its id names the package.
  const packages = file ? [] : await localPackages(repository, base, job.spec.pipeline.path);
  const location = file ?? packages.find(({ name }) => name && name === node?.id.split('.')[1])?.folder;
  const found = await findSubmodule(workspace, location ? [location] : []);
  return found && `${node?.name ?? file} is in the submodule ${found.path}. ${howTo(found.path)}`;
}
