import { type Finding, isAtLeast, type Proof } from '../../lib/contracts/proof.js';
import { findShowableColumns } from '../lineage/labels.js';
import { describeLimit } from '../pipelines/limits.js';
import { type Build, type Fault, isFailedAssertion } from '../pipelines/pipeline.js';
import type { Revision } from '../repo/repository.js';
import { loadTables } from '../sandbox/table-set.js';
import { describeFault, type Workspace } from '../workspace.js';
import { assembleProof } from './assemble.js';
import { badCommitFacts, mayBeBadCommit } from './bad-commit.js';
import { Builder } from './builder.js';
import { completeCandidate } from './candidate.js';
import type { Baseline, Candidate, ProofContext } from './context.js';
import { coverageFacts } from './coverage/coverage.js';
import { type Fact, listUnchecked, type MeasuredChange } from './evidence.js';
import { measure } from './measure.js';
import { unreadFacts } from './not-checked.js';
import { buildBaseFor } from './partial-builds.js';
import { applyPolicy, loadPolicy, type Policy } from './policy.js';
import { editedPolicyFacts, projectFacts } from './project-facts.js';
import { classifySmallRepair } from './small-repair.js';
import { trySyntheticRows } from './synthetic/synthetic.js';

export interface ProofResult {
  proof: Proof;
  /** Absent when the patch was rejected before it ran. */
  build?: Build;
  /** What was measured, before the policy was applied. */
  facts?: Fact[];
  /** An extra note for the agent. */
  remark?: string;
}

/** Proves any change, whether or not the base builds. */
export async function checkChange(workspace: Workspace, head: Revision): Promise<Proof> {
  await workspace.say('Building the base');
  const prover = new Prover(workspace, await buildBaseFor(workspace, head), () => true);
  await workspace.say('Building and comparing the change');
  return (await prover.prove(head, { withCompat: true })).proof;
}

/** Proves candidates against one base. Its baselines are built once, when first needed. */
export class Prover extends Builder {
  private policy?: Promise<Policy>;

  async prove(revision: Revision, options: { withCompat?: boolean } = {}): Promise<ProofResult> {
    const { workspace } = this;
    const policy = await (this.policy ??= loadPolicy(workspace));
    const build = await this.build(revision);
    const base = await this.baseline();
    const candidate = await completeCandidate(workspace, base, revision, build, this.isUnrelated);
    const steps = compareSteps(base.build, build);
    const describe = (fault: Fault) => describeFault(workspace, fault);
    if (candidate.faults.length > 0)
      return { build, proof: { ...blockedProof('build-fails', candidate.faults.map(describe)), steps } };
    if (build.fatal) return { build, proof: { ...notBuilt(describeLimit(build.fatal)), steps } };

    const { measured, context } = await this.measureCandidate(policy, base, candidate);
    // Reverting the breaking commit affected models that the base and the candidate had not built.
    if ((await this.baseline()) !== base) return this.prove(revision, options);
    const { facts: later, ...synthetic } = await trySyntheticRows(context, measured);
    const facts = [...measured.facts, ...later, ...(await unreadFacts(measured))];
    const builds = { base, candidate, maxRows: policy.budget.max_rows };
    facts.push(...(await coverageFacts({ ...measured, facts }, base.build, build, builds)));
    // Comments are shown to have no effect, so an older failure is no finding, and leaves nothing unchecked.
    const stillFailing = candidate.altersOnlyComments ? candidate.remaining : [];
    const baseline = [
      measured.baseline,
      ...stillFailing.map((fault) => `on both sides, ${describe(fault)}`),
    ].join('; ');
    const proof = await assembleProof({ ...measured, facts, baseline }, policy, {
      ...options,
      unchecked: listUnchecked(facts),
    });
    const hasSynthetic = synthetic.notes.length + synthetic.unit_tests.length > 0;
    return { build, facts, proof: { ...proof, steps, ...(hasSynthetic && { synthetic }) } };
  }

  /** Against the base. If that needs a person and a commit caused the failure, against the base without that commit. */
  private async measureCandidate(
    policy: Policy,
    base: Baseline,
    candidate: Candidate,
  ): Promise<{ measured: MeasuredChange; context: ProofContext }> {
    const { workspace } = this;
    const { repository, warehouse } = workspace;
    const common = codeFacts(workspace, policy, base, candidate);
    const context: ProofContext = {
      warehouse,
      baseline: base,
      candidate,
      production: await loadTables(warehouse, 'production'),
      earlier: await loadTables(warehouse, 'earlier'),
      budget: policy.budget,
      mayShow: findShowableColumns(workspace, candidate.lineage),
    };
    const verdict = (measured: MeasuredChange) => applyPolicy(policy, measured.facts, measured).verdict;

    const onBase = await measure(workspace, context, base);
    const first = { measured: { ...onBase, facts: [...onBase.facts, ...common] }, context };
    const [fault] = candidate.fixed;
    if (!fault || !(base.build.fatal || isAtLeast(verdict(onBase), 'needs_human'))) return first;

    const repair = await classifySmallRepair(repository, workspace.base, candidate.revision);
    const mayRevert = mayBeBadCommit(warehouse.dialect.parseError(fault.error), repair);
    const reverted = mayRevert ? await this.withoutBreakingCommit(fault) : undefined;
    if (!reverted || (await this.baseline()) !== base) return first;

    const revertedContext = { ...context, baseline: reverted };
    const onReverted = await measure(workspace, revertedContext, base);
    const facts = await badCommitFacts(revertedContext, base, onReverted, onBase, repair);
    const second = { measured: { ...onReverted, facts: [...facts, ...common] }, context: revertedContext };
    // A base that fails only tests is a usable baseline too, so the reverted one must give a milder verdict.
    const isBaseUsable = !base.build.fatal && candidate.fixed.every(isFailedAssertion);
    return isBaseUsable && isAtLeast(verdict(second.measured), verdict(first.measured)) ? first : second;
  }
}

/** The facts that hold whichever baseline the data is compared with. */
function codeFacts(workspace: Workspace, policy: Policy, base: Baseline, candidate: Candidate): Fact[] {
  const { altersOnlyComments, remaining, changedFiles, build, lineage } = candidate;
  return [
    ...(altersOnlyComments ? [] : remaining).map((fault): Fact => ({
      condition: 'still_fails',
      node: fault.node,
      message: `Unrelated to this change, ${describeFault(workspace, fault)}`,
    })),
    ...(base.build.graph.nodes.length > 0 ? projectFacts(base.build.graph, build.graph, lineage) : []),
    ...editedPolicyFacts(policy, changedFiles),
  ];
}

/** The proof of a candidate that was not measured. No policy can let it through. */
export function blockedProof(rule: string, messages: string[]): Proof {
  const findings = messages.map((message): Finding => ({ rule, verdict: 'block', message }));
  return { verdict: 'block', findings, unchecked: [], baseline: 'none', steps: [], tables: [], rollback: [] };
}

/** The proof of a candidate that the sandbox could not build at all. That does not block it. */
function notBuilt(limit: string): Proof {
  const message = `${limit} Nothing was compared.`;
  const findings: Finding[] = [{ rule: 'not-checked', verdict: 'needs_human', message }];
  return { ...blockedProof('', []), verdict: 'needs_human', findings, unchecked: [message] };
}

function compareSteps(before: Build, { graph, results }: Build): Proof['steps'] {
  return graph.nodes.flatMap(({ id, name, kind }) => {
    // What the sandbox cannot run has not failed.
    const [was = null, now = null] = [before.results.get(id), results.get(id)].map((result) =>
      result?.limit ? 'skipped' : result?.status,
    );
    return (kind === 'model' || kind === 'test') && (was || now)
      ? [{ name, kind, before: was, after: now }]
      : [];
  });
}
