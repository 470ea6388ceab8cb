import { isAtLeast, type TableChange } from '../../lib/contracts/proof.js';
import type { Diagnosis } from '../../lib/contracts/run-report.js';
import type { Cost } from '../../lib/contracts/scan.js';
import { count } from '../../lib/util/text.js';
import { type Conclusion, Task } from '../agent/task.js';
import type { Graph, Node } from '../pipelines/graph.js';
import { describeLimit } from '../pipelines/limits.js';
import { compiledGraph } from '../pipelines/partial.js';
import { type Build, faultName, listFaults, restrictTo } from '../pipelines/pipeline.js';
import { blockedProof, type ProofResult, Prover } from '../proof/prove.js';
import type { Revision } from '../repo/repository.js';
import { resetSandbox } from '../sandbox/table-set.js';
import { findTable, unlessSqlError, type Warehouse } from '../sandbox/warehouse.js';
import type { Workspace } from '../workspace.js';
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
    const title = `Waste in ${model.name}`;
    super(workspace, build, { title, root_cause: '', evidence: [], tried: [], ...known });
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
    const caveat = saving.is_within_noise ? ', which is within noise' : '';
    return { ...result, remark: `The outputs are identical. It takes ${times}${caveat}.` };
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

/** The reasons why a rewrite's outputs are not proven identical. It uses the facts too, since a policy can be lax. */
async function findOutputDifferences(
  { proof, facts = [] }: ProofResult,
  warehouse: Warehouse,
): Promise<string[]> {
  const serious = proof.findings.filter(({ verdict }) => isAtLeast(verdict, 'needs_human'));
  if (proof.verdict === 'block') return serious.map(({ message }) => message);
  const relevant = facts.filter(({ condition }) => !/^(unstable_columns|unseen_inputs)$/.test(condition));
  const reasons = [...serious, ...relevant].map(({ message }) => message);
  if (reasons.length > 0) return [...new Set(reasons)];

  const [first] = proof.tables;
  if (!first) return ['It changes no model.'];
  if (first.rows_after === 0) return [`${first.name} is empty, so a comparison proves nothing.`];
  return [
    ...proof.tables.flatMap((table) => describeDifference(table) ?? []),
    ...(await findReorderedColumns(warehouse)),
  ];
}

function describeDifference({ name, baseline, rows, ...columns }: TableChange): string | undefined {
  if (baseline !== 'base' || !rows) return `${name} could not be compared on the same inputs.`;
  const differing = rows.added + rows.removed + rows.changed;
  if (differing > 0) return `${name} differs in ${count(differing, 'row')}.`;
  const { added_columns, removed_columns, retyped_columns } = columns;
  const reshaped = [...added_columns, ...removed_columns, ...retyped_columns.map((column) => column.name)];
  if (reshaped.length === 0) return undefined;
  return `${name} differs in the columns ${reshaped.join(', ')}, or their types.`;
}

/** The diff matches columns by name. A reader may use their position. */
async function findReorderedColumns(warehouse: Warehouse): Promise<string[]> {
  const before = await warehouse.tables('base');
  return (await warehouse.tables('sandbox')).flatMap((table) => {
    const old = findTable(before, table);
    const isMoved = old?.columns.some(({ name }, at) => name !== table.columns[at]?.name);
    return isMoved ? [`${table.name} has its columns in a different order.`] : [];
  });
}
