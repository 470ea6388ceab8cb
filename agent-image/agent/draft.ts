import type { Graph } from '../pipelines/graph.js';
import type { ProofResult } from '../proof/prove.js';
import type { Revision } from '../repo/repository.js';
import type { Task } from './task.js';

/** The agent's patch so far. The proof is cached per revision, so any edit invalidates it. */
export class Draft {
  /** From the latest build that parsed. */
  graph: Graph;
  private proven?: { revision: Revision; result: ProofResult };

  constructor(
    private readonly task: Task,
    public revision: Revision,
  ) {
    this.graph = task.build.graph;
  }

  async prove(): Promise<ProofResult> {
    const { revision } = this;
    const { workspace } = this.task;
    if (this.proven?.revision === revision) return this.proven.result;
    const files = await workspace.repository.changedFiles(workspace.base, revision);
    if (files.length === 0) throw new Error('No file differs from the base commit. Edit first.');
    const result = await this.task.prove(revision);
    this.proven = { revision, result };
    if (result.build?.graph.nodes.length) this.graph = result.build.graph;
    const [reason] = result.proof.findings.filter(({ verdict }) => verdict === 'block');
    if (reason)
      await this.task.learn({ tried: [`A patch to ${files.join(', ')} was blocked: ${reason.message}`] });
    return result;
  }
}
