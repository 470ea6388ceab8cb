import { count } from '../../lib/util/text.js';
import { type Reach, ROWS } from '../lineage/lineage.js';
import type { Node } from '../pipelines/graph.js';
import { type Build, isRunnable } from '../pipelines/pipeline.js';
import type { Workspace } from '../workspace.js';
import { describeCommit } from './breaking-commit.js';
import { findAffected } from './code-changes.js';
import { compare, type Comparison } from './comparison.js';
import type { Baseline, ProofContext } from './context.js';
import type { Effect, Fact, MeasuredChange } from './evidence.js';
import { measureIncremental } from './incremental/measure.js';
import {
  blindSpotFacts,
  limitFacts,
  neverBuiltFacts,
  notComparedFacts,
  unstableFacts,
} from './not-checked.js';
import { judgeOrigins } from './origins/judge.js';
import { findOrigins, traceOrigins } from './origins/origins.js';
import { profileIfNew } from './profile.js';
import { measureRepairEffect } from './repair-differences.js';
import { duplicateFacts, replacedSourceFacts, schemaFacts, valueFacts } from './table-facts.js';
import { mayDifferByChance, withoutUnstable } from './unstable.js';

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
  const origins = affected.flatMap((node) => findOrigins(baseline.lineage, candidate.lineage, node));
  const reach = traceOrigins(candidate.lineage, origins);

  let comparisons: Comparison[] = [];
  for (const node of affected.slice(0, budget.max_tables))
    comparisons.push(await compare({ ...context, reach }, node));
  const noise = isOnlyComments ? comparisons.filter((each) => mayDifferByChance(graph, each)) : [];
  comparisons = comparisons.filter((each) => !noise.includes(each));
  comparisons = await withoutUnstable(workspace, { ...context, reach }, comparisons);

  const history = new Map<string, number>();
  const increments = new Map<Node, Fact[]>();
  const facts: Fact[] = [];
  for (const { node } of comparisons) {
    const found = await measureIncremental(workspace, context, node, origins, reach);
    if (found?.history) history.set(node.id, found.history);
    if (found?.isLoadEdited && isBaselineBroken) increments.set(node, found.facts);
    else facts.push(...(found?.facts ?? []));
  }

  // Against a working baseline, every difference counts. Against a broken one, only the unconfirmed ones do.
  const review = isBaselineBroken ? await judgeOrigins(context, comparisons, origins, increments) : undefined;
  const effects: Effect[] = [];
  const tableFacts: Fact[] = [];
  for (const comparison of comparisons) {
    const { effect, facts: found } = review
      ? await measureRepairEffect(context, review, comparison)
      : measureEffect(context, comparison, reach);
    const profile = await profileIfNew(context, effect);
    effects.push(profile ? { ...effect, change: { ...effect.change, profile } } : effect);
    tableFacts.push(
      ...found,
      ...duplicateFacts(comparison, isRepair),
      ...schemaFacts(warehouse.dialect, baseline.lineage.graph, graph, effect, {
        mayHaveBadInputs: isBaselineBroken && baseline.built.has(effect.node.id),
      }),
      ...unstableFacts(comparison, origins),
    );
  }
  const beyond = affected.slice(budget.max_tables);
  const message = `Values in ${count(beyond.length, 'table')} beyond the policy's max_tables were not compared.`;
  if (beyond.length > 0)
    facts.push({
      condition: beyond.some(({ id }) => reach.has(id)) ? 'unchecked_values' : 'unseen_inputs',
      message,
    });

  const before = (base.build.fatal ? baseline : base).lineage;
  return {
    workspace,
    before,
    after: candidate.lineage,
    revision: candidate.revision,
    sandbox: candidate,
    isRepair,
    effects,
    history,
    // They are described against the base commit, even where a reverted one is the baseline.
    origins:
      before === baseline.lineage
        ? origins
        : affected.flatMap((node) => findOrigins(before, candidate.lineage, node)),
    facts: [
      ...(review?.facts ?? []),
      ...neverBuiltFacts(context),
      ...limitFacts(context, isOnlyComments),
      ...blindSpotFacts(context, affected, reach),
      ...tableFacts,
      ...facts,
      ...replacedSourceFacts(context, origins),
    ],
    baseline:
      describeBaseline(baseline, effects) + describePartialBuild(base.build) + describeNoise(noise.length),
  };
}

/** What a change does to one table, against a baseline that works. */
function measureEffect(
  context: ProofContext,
  comparison: Comparison,
  reach: Reach,
): { effect: Effect; facts: Fact[] } {
  const { node, change, diff, isExact } = comparison;
  if (!isExact || !diff) {
    const reached = [...(reach.get(node.id)?.keys() ?? [])];
    const columns = reached.filter((column) => column !== ROWS);
    const effect = { node, change, columns, altersRows: reached.includes(ROWS) };
    return { effect, facts: notComparedFacts(context, comparison, reach) };
  }
  const changed = diff.columns.map(({ column }) => column.toLowerCase());
  const retyped = change.retyped_columns.map(({ name }) => name.toLowerCase());
  const columns = [...new Set([...changed, ...retyped])];
  const effect = { node, change, columns, altersRows: diff.added + diff.removed > 0 };
  return { effect, facts: valueFacts(context, comparison) };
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
