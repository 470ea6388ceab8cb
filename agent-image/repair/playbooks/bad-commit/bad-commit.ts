import { describeCorrection } from '../../causes/commit.js';
import type { FailureContext, Playbook } from '../playbook.js';
import { findReverts } from './reverts.js';
import { searchCorrections } from './search.js';

const offered = new WeakSet<FailureContext>();

/** Corrects a mistake in a recent commit, and keeps what the commit meant. */
export const slip: Playbook = {
  name: 'slip', // Stored in `found_by`.
  async attempt(context) {
    const { fix } = await searchCorrections(context);
    if (!fix || offered.has(context)) return [];
    offered.add(context);
    const { edits, file, what, isGuess } = fix;
    const model = context.build.graph.nodes.find((node) => node.kind === 'model' && node.file === file);
    const title = `Fix ${what.replace(/^an? |`/g, '')} in ${model?.name ?? file}`;
    // The rest of the commit may change values. That must not excuse an earlier fix of another fault.
    const changesNumbers = !isGuess && context.revision === context.workspace.base;
    return [{ edits, title, cause: describeCorrection(context, fix), evidence: [], changesNumbers }];
  },
};

/** A recent commit broke the build. Corrects its mistake if the correction is certain, and otherwise reverts it. */
export const badCommit: Playbook = {
  name: slip.name,
  attempt: async (context) => [...(await slip.attempt(context)), ...(await findReverts(context))],
};
