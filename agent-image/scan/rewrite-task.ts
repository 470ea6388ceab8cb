import type { Diagnosis } from '../../lib/contracts/run-report.js';
import type { Cost } from '../../lib/contracts/scan.js';
import { type Conclusion, Task } from '../agent/task.js';
import type { Graph, Node } from '../pipelines/graph.js';
import { describeLimit } from '../pipelines/limits.js';
import { compiledGraph } from '../pipelines/partial.js';
import { type Build, faultName, listFaults, restrictTo } from '../pipelines/pipeline.js';
import { blockedProof, type ProofResult, Prover } from '../proof/prove.js';
import type { Revision } from '../repo/repository.js';
import { resetSandbox } from '../sandbox/table-set.js';
import { unlessSqlError } from '../sandbox/warehouse.js';
import type { Workspace } from '../workspace.js';
import { findOutputDifferences } from './sameness.js';
import { timeBoth } from './timing.js';

/** An attempt to make one model cheaper. A rewrite passes only if its outputs are identical. */
export class RewriteTask extends Task {
  /** The patch must add a test, since the rewrite relies on a property of the data. */
  needsGuard = false;
  private readonly prover: Prover;
  private readonly savings = new Map<Revision, Diagnosis['saving']>();

  private constructor(
    workspace: Workspace,
    build: Build,
    readonly model: Node,
    private readonly cost: Cost | undefined,
    known: Partial<Diagnosis>,
  ) {
    super(workspace, build, {
      title: `Waste in ${model.name}`,
      root_cause: '',
      evidence: [],
      tried: [],
      ...known,
    });
    this.prover = new Prover(workspace, build, () => true);
  }

  /** Builds only the model and what is downstream of it. Returns a string if no rewrite can be proven. */
  static async create(
    whole: Workspace,
    graph: Graph,
    model: Node,
    cost?: Cost,
    known: Partial<Diagnosis> = {},
  ): Promise<RewriteTask | string> {
    const workspace = { ...whole, pipeline: restrictTo(whole.pipeline, graph.downstream([model])) };
    await resetSandbox(workspace.warehouse);
    const build = await workspace.pipeline.build(workspace.base);
    const [fault] = listFaults(build);
    if (fault?.limit) return `${describeLimit(fault)} So no rewrite can be proven.`;
    if (fault) return `${faultName(fault)} already fails, so no rewrite can be proven.`;
    return new RewriteTask(workspace, build, model, cost, known);
  }

  protected async measure(revision: Revision): Promise<ProofResult> {
    const { warehouse } = this.workspace;
    const result = await this.prover.prove(revision);
    const { proof, build } = result;
    const objections = await findOutputDifferences(result, warehouse);
    const isGuarded = proof.steps.some(
      ({ kind, before, after }) => kind === 'test' && !before && after === 'pass',
    );
    if (objections.length === 0 && this.needsGuard && !isGuarded)
      objections.push(
        'The rewrite relies on a property of the current data. Add a test that fails if that changes.',
      );
    if (objections.length > 0 || !build) return { build, proof: blockedProof('not-identical', objections) };

    const saving = await this.measureSaving(revision, build, proof.tables[0]?.name);
    this.savings.set(revision, saving);
    if (!saving) return { build, proof: blockedProof('not-measured', ['Its cost could not be measured.']) };
    const times = `${saving.seconds_before.toFixed(3)} s before and ${saving.seconds_after.toFixed(3)} s after`;
    if (!saving.is_within_noise && saving.seconds_after > saving.seconds_before)
      return { build, proof: blockedProof('slower', [`It is slower: ${times}.`]) };
    return {
      ...result,
      remark: `The outputs are identical. It takes ${times}${saving.is_within_noise ? ', which is within noise' : ''}.`,
    };
  }

  override propose(revision: Revision, result: ProofResult, facts: Partial<Diagnosis>): Promise<Conclusion> {
    return super.propose(revision, result, { ...facts, saving: this.savings.get(revision) });
  }

  /** `first` is the first table that the patch reaches. It is timed instead of an ephemeral model. */
  private async measureSaving(revision: Revision, build: Build, first = ''): Promise<Diagnosis['saving']> {
    const old = (await this.prover.baseline()).lineage.graph;
    const before = this.model.relation ? old.get(this.model.id) : old.find(first);
    const after = (await compiledGraph(this.workspace.pipeline, revision, build)).get(before?.id ?? '');
    if (!before?.sql || !after?.sql) return undefined;
    const times = await unlessSqlError(timeBoth(this.workspace.warehouse, before.sql, after.sql));
    return times && { model: before.name, ...times, cost: this.cost };
  }
}
