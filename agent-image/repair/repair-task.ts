import type { Diagnosis } from '../../lib/contracts/run-report.js';
import { clip, count } from '../../lib/util/text.js';
import { type Conclusion, Task } from '../agent/task.js';
import { describeLimit } from '../pipelines/limits.js';
import { type Build, type Fault, faultName } from '../pipelines/pipeline.js';
import { blockedProof, type ProofResult, Prover } from '../proof/prove.js';
import type { Revision } from '../repo/repository.js';
import type { Workspace } from '../workspace.js';
import { type FailureContext, loadFailureContext } from './playbooks/playbook.js';
import { findExtent, findMainFault, shareCause } from './triage/extent.js';
import { describeLimits, describeScope, failedName, productionError } from './triage/reproduce.js';

const MAX_ERROR_LENGTH = 4000;

/** A reproduced failure, and its diagnosis. Triage, the playbooks and the agent each add to it. */
export class RepairTask extends Task {
  readonly prover: Prover;
  /** The causes of other failures that the playbooks met, by what failed. */
  private readonly further = new Map<string, string>();
  private readonly explained = new Set<string>();
  private isPartialProof = false;

  constructor(
    workspace: Workspace,
    build: Build,
    readonly fault: Fault,
  ) {
    const node = faultName(fault);
    const { recurrences, failure } = workspace.job.spec;
    const { dialect } = workspace.warehouse;
    const error = dialect.parseError(fault.error);
    const matchesProduction = failure.error?.includes(error.summary);
    const production = matchesProduction
      ? undefined
      : productionError(dialect, failure, failedName(build.graph, failure));
    super(workspace, build, {
      title: `${node} fails`,
      root_cause: `Not established. ${node} fails with: ${clip(error.summary, 500)}`,
      symptom: { node, file: fault.file, error: clip(fault.error, MAX_ERROR_LENGTH) },
      evidence: [
        recurrences &&
          `This failure keeps coming back: ${count(recurrences, 'earlier incident')} in 30 days. It may need a permanent fix at the source.`,
        production,
        workspace.pipeline.caveat,
        ...describeLimits(build),
        error.is('version_dependent') && workspace.engineNote,
      ].filter((line) => typeof line === 'string'),
      tried: [],
      owner: fault.node?.task && fault.node.owner,
      found_by: 'triage',
      ...describeScope(workspace, build),
      extent: findExtent(workspace, build, fault),
    });
    this.prover = new Prover(
      workspace,
      build,
      (other) => this.isPartialProof || !shareCause(dialect, build.graph, other, fault),
    );
  }

  /** Any failure that the patch does not affect may remain, even this task's own. */
  provePartial(revision: Revision): Promise<ProofResult> {
    this.isPartialProof = true;
    return this.prove(revision).finally(() => (this.isPartialProof = false));
  }

  /** Blocks a patch if a sandbox limit kept the failed node from running: the fix is then unproven. */
  protected async measure(revision: Revision): Promise<ProofResult> {
    const result = await this.prover.prove(revision);
    const { build } = result;
    const limit = this.fault.node ? build && findMainFault(build, this.fault.node.id) : build?.fatal;
    if (!limit?.limit || result.proof.verdict === 'block') return result;
    const reason = `Nothing shows that it fixes the failure. ${describeLimit(limit)}`;
    return { build, proof: blockedProof('not-proven', [reason]) };
  }

  /** The context of the base's failure, or of another: one that a fix has uncovered, or an unrelated one. */
  loadContext(
    revision = this.workspace.base,
    build = this.build,
    fault = this.fault,
  ): Promise<FailureContext> {
    const { dialect } = this.workspace.warehouse;
    const keyOf = (each: Fault) => `${faultName(each)} ${dialect.parseError(each.error).summary}`;
    const isMain = keyOf(fault) === keyOf(this.fault);
    const learn: FailureContext['learn'] = ({ root_cause, evidence = [], tried, ...rest }) => {
      if (root_cause !== undefined) this.explained.add(keyOf(fault));
      if (isMain) return this.learn({ ...rest, ...(root_cause && { root_cause }), evidence, tried });
      const error = `It fails with: ${clip(dialect.parseError(fault.error).summary, 200)}`;
      const known = this.further.get(faultName(fault));
      this.further.set(faultName(fault), root_cause ?? known ?? `Its cause is not established. ${error}`);
      return this.learn({ evidence, tried });
    };
    return loadFailureContext({
      workspace: this.workspace,
      revision,
      build,
      baseBuild: this.build,
      fault,
      learn,
      findBreakingCommit: async () =>
        revision === this.workspace.base && shareCause(dialect, build.graph, fault, this.fault)
          ? (await this.prover.withoutBreakingCommit(this.fault))?.breaking
          : undefined,
      isExplained: () => this.explained.has(keyOf(fault)),
    });
  }

  /** Adds the failures that the first one hides to the root cause. */
  async nameFurtherCauses(): Promise<void> {
    const { root_cause, extent } = this.diagnosis;
    const hidden = [...this.further].filter(
      ([name, cause]) => !extent?.others.some(({ node }) => node === name) && !root_cause.includes(cause),
    );
    const sentences = hidden.map(([name, cause]) => `A further failure, in ${name}: ${cause}`);
    if (hidden.length > 0) await this.learn({ root_cause: [root_cause, ...sentences].join('\n\n') });
  }

  override propose(revision: Revision, result: ProofResult, facts: Partial<Diagnosis>): Promise<Conclusion> {
    const extent = findExtent(this.workspace, this.build, this.fault, result.build);
    return super.propose(revision, result, { next_step: undefined, owner: undefined, extent, ...facts });
  }
}
