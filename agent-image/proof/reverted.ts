import { suspectsOf, undone } from './breaking-commit.js';
import { type Fault, faultsOf } from '../pipelines/pipeline.js';
import type { Workspace } from '../workspace.js';
import type { Base } from './base.js';
import { type Baseline, keepBaseline } from './baseline.js';

/** The base without the recent commit that broke it, if there is one. It leaves that build in the sandbox. */
export async function revertedBaseline(
  workspace: Workspace,
  base: Base,
  fault: Fault,
  isSeparate: (fault: Fault) => boolean,
): Promise<Baseline | undefined> {
  for (const breaking of await suspectsOf(workspace, (await base.baseline()).build, fault)) {
    const revision = await undone(workspace, workspace.base, breaking);
    const build = await base.buildOf(revision);
    const mayRemain = faultsOf((await base.baseline()).build)
      .filter((other) => other.node?.id !== fault.node?.id && (other.limit || isSeparate(other)))
      .map(({ node }) => node?.id);
    const isFixed = faultsOf(build).every(({ node }) => node && mayRemain.includes(node.id));
    if (isFixed) return { ...(await keepBaseline(workspace, 'reverted', revision, build)), breaking };
  }
  return undefined;
}
