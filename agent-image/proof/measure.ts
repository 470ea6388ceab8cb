import { count } from '../../lib/util/text.js';
import { type Reach, ROWS } from '../lineage/lineage.js';
import { type Build, isRunnable } from '../pipelines/pipeline.js';
import type { Workspace } from '../workspace.js';
import { describeCommit } from './breaking-commit.js';
import { findAffected } from './code-changes.js';
import { compare, type Comparison, mayDifferByChance, withoutUnstable } from './comparison.js';
import type { Baseline, ProofContext } from './context.js';
import { type Effect, type Fact, type MeasuredChange, uncheckedFact } from './evidence.js';
import { incrementalFacts } from './incremental.js';
import {
  blindSpotFacts,
  limitFacts,
  neverBuiltFacts,
  notComparedFacts,
  unstableFacts,
} from './not-checked.js';
import { judgeOrigins } from './origins/judge.js';
import { findOrigins, traceOrigins } from './origins/origins.js';
import { duplicateFacts, schemaFacts, valueFacts } from './table-facts.js';

/** Measures what the candidate does to the data. The context's baseline is `base`, or `base` with a commit reverted. */
export async function measure(
  workspace: Workspace,
  context: ProofContext,
  base: Baseline,
): Promise<MeasuredChange> {
  const { warehouse, baseline, candidate, budget } = context;
  const { graph } = candidate.lineage;
  const isRepair = candidate.fixed.length > 0;
  const isBaselineBroken = isRepair && baseline.side === 'base';
  const isOnlyComments = !isRepair && candidate.altersOnlyComments;
  const fixedModels = isBaselineBroken
    ? candidate.fixed.flatMap(({ node }) => (node?.kind === 'model' ? [node] : []))
    : [];
  const affected = graph
    .downstream([...findAffected(baseline.lineage.graph, graph), ...fixedModels])
    .filter(
      ({ id, kind, relation }) =>
        kind === 'model' && relation && candidate.build.results.get(id)?.status === 'pass',
    );

  let comparisons: Comparison[] = [];
  for (const node of affected.slice(0, budget.max_tables)) comparisons.push(await compare(context, node));
  const noise = isOnlyComments ? comparisons.filter((each) => mayDifferByChance(graph, each)) : [];
  comparisons = comparisons.filter((each) => !noise.includes(each));
  comparisons = await withoutUnstable(workspace, context, comparisons);
  const origins = affected.flatMap((node) => findOrigins(baseline.lineage, candidate.lineage, node));
  const reach = traceOrigins(candidate.lineage, origins);

  // Against a working baseline, every difference counts. Against a broken one, only the unconfirmed ones do.
  const review = isBaselineBroken ? await judgeOrigins(context, comparisons, origins, reach) : undefined;
  const unconfirmed = review ? traceOrigins(candidate.lineage, review.unconfirmed) : reach;
  const counts = ({ node }: Comparison) => !review || unconfirmed.has(node.id);
  const facts: Fact[] = [
    ...(review?.facts ?? []),
    ...neverBuiltFacts(context),
    ...limitFacts(context, isOnlyComments),
    ...blindSpotFacts(context, affected, reach),
    ...comparisons.flatMap((each) => [
      ...(each.isExact && counts(each) ? valueFacts(each) : []),
      ...(review ? [] : notComparedFacts(context, each, reach)),
      ...duplicateFacts(each, isRepair),
      ...schemaFacts(warehouse.dialect, baseline.lineage.graph, graph, each, {
        mayHaveBadInputs: isBaselineBroken && baseline.built.has(each.node.id),
      }),
      ...unstableFacts(each, origins),
    ]),
  ];
  const beyond = affected.slice(budget.max_tables).filter(({ id }) => reach.has(id));
  const message = `Values in ${count(beyond.length, 'table')} beyond the policy's max_tables were not compared.`;
  if (beyond.length > 0) facts.push(uncheckedFact(message));

  const history = new Map<string, number>();
  for (const { node } of comparisons.filter((each) => each.node.materialization === 'incremental')) {
    const found = await incrementalFacts(context, node, reach);
    facts.push(...found.facts);
    if (found.history > 0) history.set(node.id, found.history);
  }
  const effects = comparisons.map((each) => toEffect(each, counts(each), unconfirmed));
  return {
    workspace,
    before: (base.build.fatal ? baseline : base).lineage,
    after: candidate.lineage,
    revision: candidate.revision,
    sandbox: candidate,
    isRepair,
    effects,
    history,
    facts,
    baseline:
      describeBaseline(baseline, effects) + describePartialBuild(base.build) + describeNoise(noise.length),
  };
}

function toEffect({ node, change, diff, isExact }: Comparison, counts: boolean, unconfirmed: Reach): Effect {
  if (!counts) return { node, change, columns: [], altersRows: false };
  if (!isExact || !diff) {
    const reached = [...(unconfirmed.get(node.id)?.keys() ?? [])];
    const columns = reached.filter((column) => column !== ROWS);
    return { node, change, columns, altersRows: reached.includes(ROWS) };
  }
  const changed = diff.columns.map(({ column }) => column.toLowerCase());
  const retyped = change.retyped_columns.map(({ name }) => name.toLowerCase());
  const columns = [...new Set([...changed, ...retyped])];
  return { node, change, columns, altersRows: diff.added + diff.removed > 0 };
}

function describeBaseline({ breaking }: Baseline, effects: Effect[]): string {
  const own = `the base commit${breaking ? ` without ${describeCommit(breaking)}` : ''}, built on the same inputs`;
  const older = "production's last good tables";
  const sides = new Set(effects.map(({ change }) => change.baseline));
  if (!sides.has('production')) return own;
  return sides.has('base') || sides.has('reverted') ? `${own}; where that does not build, ${older}` : older;
}

function describePartialBuild({ graph, results, isPartial }: Build): string {
  const left = graph.nodes.filter((node) => isRunnable(node) && !results.has(node.id)).length;
  return isPartial && left > 0
    ? `; the build skipped ${count(left, 'unrelated model or test', 'unrelated models and tests')}`
    : '';
}

function describeNoise(tables: number): string {
  return tables > 0
    ? `; the change alters only comments, so ${count(tables, 'table that differs', 'tables that differ')} at every build did not count`
    : '';
}
