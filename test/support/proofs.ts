import { Prover } from '../../agent-image/proof/prove.js';
import { checkWithoutData } from '../../agent-image/proof/without-data.js';
import { withWorkspace } from '../../agent-image/stages/check.js';
import { buildCheckSpec } from '../../cli/check.js';
import type { Proof } from '../../lib/contracts/proof.js';
import type { Repo } from './repo.js';

export type Patch = Record<string, string | null>;

/** Proves each patch against one build of the checkout's commit, in this process. */
export async function proveEach(
  repo: Repo,
  patches: Record<string, Patch>,
  { warehouse, withoutData = false }: { warehouse?: string; withoutData?: boolean },
): Promise<Record<string, Proof>> {
  const base = repo.git('rev-parse', 'HEAD');
  const change = { base, head: base };
  const spec = {
    ...(await buildCheckSpec(repo.dir, change, { warehouse, data: !withoutData })),
    run_id: 'run',
  };
  const task = { spec, signal: new AbortController().signal, report: async () => {} };
  return withWorkspace(task, change, async (workspace) => {
    const prover = withoutData
      ? undefined
      : new Prover(workspace, await workspace.pipeline.build(base), () => true);
    const proofs: Record<string, Proof> = {};
    for (const [name, patch] of Object.entries(patches)) {
      const revision = await workspace.repository.edit(base, new Map(Object.entries(patch)));
      proofs[name] = prover
        ? (await prover.prove(revision)).proof
        : await checkWithoutData(workspace, revision);
    }
    return proofs;
  });
}

/** Each finding that is not a `pass`, as `rule: message`. */
export function objections(proof: Proof | undefined): string[] | undefined {
  return proof?.findings
    .filter(({ verdict }) => verdict !== 'pass')
    .map(({ rule, message }) => `${rule}: ${message}`);
}
