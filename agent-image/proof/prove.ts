import { type Compat, type Finding, isAtLeast, type Proof, worstOf } from '../../lib/contracts/proof.js';
import { count } from '../../lib/util/text.js';
import { privacyOf } from '../lineage/privacy.js';
import { describeLimit } from '../pipelines/limits.js';
import { type Build, type Fault, isFailedAssertion, isRunnable } from '../pipelines/pipeline.js';
import type { Revision } from '../repo/repository.js';
import { describeFault, type Workspace } from '../workspace.js';
import { badCommitFacts, mayBeBadCommit } from './bad-commit.js';
import { Base } from './base.js';
import type { Baseline } from './baseline.js';
import { describeCommit } from './breaking-commit.js';
import { type Candidate, candidateOf } from './candidate.js';
import { altersOnlyComments } from './comments.js';
import type { ProofContext } from './comparison.js';
import { compatOf } from './compat/compat.js';
import { assessConsumers } from './consumers/blast-radius.js';
import { driftOf } from './drift/drift.js';
import type { Evidence, Fact } from './evidence.js';
import { guardFacts } from './guard-facts.js';
import { setupFacts } from './limit-facts.js';
import { measure, type Measurement } from './measure.js';
import { judge, judgement, loadPolicy, type Policy } from './policy.js';
import { revertedBaseline } from './reverted.js';
import { rollbackOf } from './rollback.js';
import { smallRepairOf } from './small-repair.js';
import { unreadFacts } from './unread-facts.js';

export interface ProofResult {
  proof: Proof;
  /** Absent when the patch was refused before it ran. */
  build?: Build;
  /** What was measured, before the policy judged it. */
  facts?: Fact[];
  /** What else the agent should know of it. */
  remark?: string;
  /** Builds compatibility views in the sandbox, which must still hold this build. */
  compat?: () => Promise<Compat | undefined>;
}

interface Case {
  baseline: Baseline;
  facts: Fact[];
  evidence: Evidence;
  noisy: number;
}

/** Judges anyone's change, whether or not the base builds. */
export async function checkChange(workspace: Workspace, head: Revision): Promise<Proof> {
  await workspace.say('Building the base');
  const prover = new Prover(workspace, await workspace.pipeline.build(workspace.base), () => true);
  await workspace.say('Building and comparing the change');
  const { proof, compat } = await prover.prove(head);
  return { ...proof, compat: await compat?.() };
}

/** Proves candidates against one base. Its baselines are built once, when first needed. */
export class Prover {
  private policy?: Promise<Policy>;
  private readonly base: Base;
  /** By the baseline that it was built beside. */
  private readonly reverted = new Map<Baseline, Baseline | undefined>();

  /** The sandbox must hold `before`, the base's build, until first use. A fault that `isSeparate` may remain. */
  constructor(
    private readonly workspace: Workspace,
    before: Build,
    private readonly isSeparate: (fault: Fault) => boolean,
  ) {
    this.base = new Base(workspace, before);
  }

  baseline(): Promise<Baseline> {
    return this.base.baseline();
  }

  /** Leaves that build in the sandbox. */
  buildOf(revision: Revision): Promise<Build> {
    return this.base.buildOf(revision);
  }

  /** Puts a revision's build back in the sandbox. Only the base's is saved, so any other is built again. */
  async restore(revision: Revision): Promise<void> {
    const { side } = await this.baseline();
    if (revision === this.workspace.base) await this.workspace.warehouse.reset(side);
    else await this.buildOf(revision);
  }

  /** Runs `work` on the base's build, and discards what it writes. */
  async tryOnBase<T>(work: () => Promise<T>): Promise<T> {
    await this.baseline();
    const result = await work();
    await this.restore(this.workspace.base);
    return result;
  }

  /** The base without the commit that caused a fault. The sandbox is left as it was. */
  async withoutBreakingCommit(fault: Fault): Promise<Baseline | undefined> {
    const { workspace, base, isSeparate, reverted } = this;
    const baseline = await base.baseline();
    if (reverted.has(baseline)) return reverted.get(baseline);
    await workspace.warehouse.keep('candidate');
    const found = await revertedBaseline(workspace, base, fault, isSeparate);
    await workspace.warehouse.reset('candidate');
    reverted.set(await base.baseline(), found);
    return found;
  }

  async prove(revision: Revision): Promise<ProofResult> {
    const policy = await (this.policy ??= loadPolicy(this.workspace));
    const built = await this.buildOf(revision);
    const base = await this.baseline();
    const candidate = await candidateOf(this.workspace, base, revision, built, this.isSeparate);
    const { build, faults } = candidate;
    const steps = stepsOf(base.build, build);
    if (faults.length > 0)
      return {
        build,
        proof: {
          ...blocked(
            'build-fails',
            faults.map((fault) => describeFault(this.workspace, fault)),
          ),
          steps,
        },
      };
    if (build.fatal) return { build, proof: { ...notBuilt(describeLimit(build.fatal)), steps } };

    const best = await this.bestCase(policy, base, candidate);
    // Undoing the guilty commit reached further than the base and the candidate were built.
    if ((await this.baseline()) !== base) return this.prove(revision);
    const { baseline, facts, evidence } = best;
    facts.push(...(await unreadFacts(evidence)));
    const { facts: consumerFacts, unchecked, stage, ...radius } = await assessConsumers(evidence);
    const drifts = await driftOf(evidence);
    const gaps = facts.filter(({ condition }) =>
      /^(unchecked_values|unstable_columns|unseen_inputs)$/.test(condition),
    );
    // No finding names these when the change alters only comments.
    const stillFailing = facts.some(({ condition }) => condition === 'still_fails')
      ? []
      : candidate.remaining;
    const proof = {
      ...judgement(policy, [...facts, ...drifts.facts, ...consumerFacts], evidence),
      unchecked: [
        ...gaps.map(({ message }) => message),
        ...stillFailing.map((fault) => `As on the base, ${describeFault(this.workspace, fault)}`),
        ...unchecked,
        ...drifts.unknown,
      ],
      baseline: describeBaseline(baseline, evidence) + describeExtent(base.build) + describeNoise(best.noisy),
      steps,
      tables: evidence.effects.map(({ change }) => change),
      drift: drifts.drift,
      ...radius,
      rollback: await rollbackOf(evidence),
    };
    return { build, proof, facts, compat: () => compatOf(evidence, drifts, stage, radius.consumers) };
  }

  /** Against the base. If that leaves doubt and a commit caused the failure, against the base without it. */
  private async bestCase(policy: Policy, base: Baseline, candidate: Candidate): Promise<Case> {
    const { workspace } = this;
    const { repository, warehouse } = workspace;
    const [fault] = candidate.fixed;
    const changed = await repository.changedFiles(workspace.base, candidate.revision);
    const isOnlyComments = altersOnlyComments(base.lineage.graph, candidate.lineage.graph, changed);
    const common: Fact[] = [
      ...(isOnlyComments ? [] : candidate.remaining).map((each): Fact => ({
        condition: 'still_fails',
        node: each.node,
        message: `For a cause of its own, ${describeFault(this.workspace, each)}`,
      })),
      ...(base.build.graph.nodes.length > 0
        ? guardFacts(base.build.graph, candidate.build.graph, candidate.lineage)
        : []),
      ...editedPolicy(policy, changed),
      ...(workspace.pipeline.kind === 'dbt' ? setupFacts(changed, workspace.job.spec.pipeline.path) : []),
    ];
    const production = await warehouse.tables('production');
    const earlier = await warehouse.tables('earlier');
    const privacy = privacyOf(workspace, candidate.lineage);
    const benchOf = (baseline: Baseline): ProofContext => ({
      warehouse,
      baseline,
      candidate,
      production,
      earlier,
      fits: (rows) => rows <= policy.budget.max_rows,
      mayShow: (node, column) => privacy.mayShow(node, column),
    });
    const caseOf = (baseline: Baseline, { effects, history, noisy }: Measurement, facts: Fact[]): Case => ({
      baseline,
      noisy,
      facts: [...facts, ...common],
      evidence: {
        workspace,
        before: (base.build.fatal ? baseline : base).lineage.graph,
        oldLineage: (base.build.fatal ? baseline : base).lineage,
        revision: candidate.revision,
        lineage: candidate.lineage,
        isRepair: fault !== undefined,
        effects,
        history,
      },
    });
    const verdictOf = ({ facts, evidence }: Case) =>
      worstOf(judge(policy, facts, evidence).map(({ verdict }) => verdict));

    const onBase = await measure(workspace, benchOf(base), policy.budget.max_tables);
    const first = caseOf(base, onBase, onBase.facts);
    if (
      !fault ||
      !(base.build.fatal || isAtLeast(verdictOf({ ...first, facts: onBase.facts }), 'needs_human'))
    )
      return first;
    const repair = await smallRepairOf(repository, workspace.base, candidate.revision);
    const reverted = mayBeBadCommit(this.workspace.warehouse.dialect.parseError(fault.error), repair)
      ? await this.withoutBreakingCommit(fault)
      : undefined;
    if (!reverted || (await this.baseline()) !== base) return first;
    const measured = await measure(workspace, benchOf(reverted), policy.budget.max_tables);
    const second = caseOf(
      reverted,
      measured,
      await badCommitFacts(workspace, benchOf(reverted), base, measured, onBase, repair),
    );
    return base.build.fatal ||
      !candidate.fixed.every(isFailedAssertion) ||
      !isAtLeast(verdictOf(second), verdictOf(first))
      ? second
      : first;
  }
}

export function editedPolicy({ file }: Policy, changed: string[]): Fact[] {
  const message = `The change edits ${file}. It was judged by the old one.`;
  return file && changed.includes(file) ? [{ condition: 'edited_policy', message }] : [];
}

/** The proof of a candidate that was not measured. No policy can let it through. */
export function blocked(rule: string, messages: string[]): Proof {
  const findings = messages.map((message): Finding => ({ rule, verdict: 'block', message }));
  return { verdict: 'block', findings, unchecked: [], baseline: 'none', steps: [], tables: [], rollback: [] };
}

/** The proof of a candidate that the sandbox could not build at all. That is no objection to it. */
function notBuilt(limit: string): Proof {
  const message = `${limit} Nothing was compared.`;
  const findings: Finding[] = [{ rule: 'not-checked', verdict: 'needs_human', message }];
  return { ...blocked('', []), verdict: 'needs_human', findings, unchecked: [message] };
}

function stepsOf(before: Build, { graph, results }: Build): Proof['steps'] {
  return graph.nodes.flatMap(({ id, name, kind }) => {
    const [was, now] = [before.results.get(id)?.status ?? null, results.get(id)?.status ?? null];
    return (kind === 'model' || kind === 'test') && (was || now)
      ? [{ name, kind, before: was, after: now }]
      : [];
  });
}

function describeExtent({ graph, results, isPartial }: Build): string {
  const left = graph.nodes.filter((node) => isRunnable(node) && !results.has(node.id)).length;
  return isPartial && left > 0
    ? `; ${count(left, 'model or test', 'models and tests')} that neither the failure nor the change reaches did not run`
    : '';
}

function describeNoise(tables: number): string {
  return tables > 0
    ? `; the change alters only comments, so ${count(tables, 'table that differs', 'tables that differ')} at every build did not count`
    : '';
}

function describeBaseline({ breaking }: Baseline, { effects }: Evidence): string {
  const own = `the base commit${breaking ? ` without ${describeCommit(breaking)}` : ''}, built on the same inputs`;
  const older = "production's last good tables";
  const sides = new Set(effects.map(({ change }) => change.baseline));
  if (!sides.has('production')) return own;
  return sides.has('base') || sides.has('reverted') ? `${own}; where that does not build, ${older}` : older;
}
