import { count } from '../../lib/util/text.js';
import { type Reach, ROWS } from '../lineage/lineage.js';
import type { Node } from '../pipelines/graph.js';
import { findTable } from '../sandbox/warehouse.js';
import type { Workspace } from '../workspace.js';
import { blindFacts } from './blind-spots.js';
import { reachedBy } from './candidate.js';
import { altersOnlyComments } from './comments.js';
import { compare, type Comparison, type ProofContext } from './comparison.js';
import type { Effect, Fact } from './evidence.js';
import { incrementalFacts } from './incremental.js';
import { absentFacts, limitFacts } from './limit-facts.js';
import { judgeOrigins } from './origins/judge.js';
import { type Origin, originsIn, startOf } from './origins/origins.js';
import { duplicateFacts, schemaFacts, valueFacts } from './table-facts.js';
import { mayDifferByChance, withoutUnstable } from './unstable.js';

export interface Measurement {
  comparisons: Comparison[];
  facts: Fact[];
  effects: Effect[];
  history: Map<string, number>;
  /** How many tables were left out, since only chance or the clock can have changed them. */
  noisy: number;
}

/** What the candidate does to the data, against one baseline. */
export async function measure(
  workspace: Workspace,
  bench: ProofContext,
  maxTables: number,
): Promise<Measurement> {
  const { baseline, candidate } = bench;
  const { graph } = candidate.lineage;
  const isRepair = candidate.fixed.length > 0;
  const fixedModels =
    baseline.side === 'base'
      ? candidate.fixed.flatMap(({ node }) => (node?.kind === 'model' ? [node] : []))
      : [];
  const affected = graph
    .downstream([...reachedBy(baseline.lineage.graph, graph), ...fixedModels])
    .filter(
      ({ id, kind, relation }) =>
        kind === 'model' && relation && candidate.build.results.get(id)?.status === 'pass',
    );

  let comparisons: Comparison[] = [];
  for (const node of affected.slice(0, maxTables)) comparisons.push(await compare(bench, node));
  const changed = await workspace.repository.changedFiles(baseline.revision, candidate.revision);
  const isOnlyComments = !isRepair && altersOnlyComments(baseline.lineage.graph, graph, changed);
  const noise = isOnlyComments ? comparisons.filter((each) => mayDifferByChance(graph, each)) : [];
  comparisons = comparisons.filter((each) => !noise.includes(each));
  comparisons = await withoutUnstable(workspace, bench, comparisons);
  const origins = affected.flatMap((node) => originsIn(bench, node));
  const reachOf = (some: Origin[]) =>
    candidate.lineage.reach(some.flatMap((origin) => startOf(bench, origin)));
  const reach = reachOf(origins);

  // Where the baseline is sound, every difference from it counts. Where it is the failure, only the doubtful do.
  const judgement =
    isRepair && baseline.side === 'base' ? await judgeOrigins(bench, comparisons, origins, reach) : undefined;
  const doubt = judgement ? reachOf(judgement.doubtful) : reach;
  const counts = ({ node }: Comparison) => !judgement || doubt.has(node.id);
  const facts: Fact[] = [
    ...(judgement?.facts ?? []),
    ...absentFacts(bench),
    ...limitFacts(bench, isOnlyComments),
    ...blindFacts(bench, affected, reach),
    ...comparisons.flatMap((each) => [
      ...(each.isExact && counts(each) ? valueFacts(each) : []),
      ...(judgement ? [] : gapsIn(bench, each, reach)),
      ...duplicateFacts(each, isRepair),
      ...schemaFacts(bench.warehouse.dialect, bench, each, isRepair),
      ...oddities(each, origins),
    ]),
  ];
  const beyond = affected.slice(maxTables).filter(({ id }) => reach.has(id));
  if (beyond.length > 0)
    facts.push({
      condition: 'unchecked_values',
      message: `The values in ${count(beyond.length, 'table')} beyond the policy's max_tables.`,
    });

  const history = new Map<string, number>();
  for (const { node } of comparisons.filter((each) => each.node.materialization === 'incremental')) {
    const found = await incrementalFacts(bench, node, reach);
    facts.push(...found.facts);
    if (found.history > 0) history.set(node.id, found.history);
  }
  return {
    comparisons,
    facts,
    history,
    noisy: noise.length,
    effects: comparisons.map((each) => effectOf(each, counts(each), doubt)),
  };
}

/** A table that the change can alter, and that had no baseline on the same inputs. A new one alters nothing. */
function gapsIn({ baseline }: ProofContext, { node, isExact }: Comparison, reach: Reach): Fact[] {
  if (isExact || !reach.has(node.id) || !findTable(baseline.tables, node.relation)) return [];
  const why = baseline.fresh.has(node.id)
    ? "it is over the policy's max_rows, or has no column to compare"
    : 'the baseline did not build it';
  return [{ condition: 'unchecked_values', node, message: `The values in ${node.name}: ${why}.` }];
}

function oddities({ node, change }: Comparison, origins: Origin[]): Fact[] {
  const { unstable = [], rows_after } = change;
  const isEdited = (column: string) =>
    origins.some((origin) => origin.node === node && origin.column === column.toLowerCase());
  const facts = unstable.filter(isEdited).map((column): Fact => ({
    condition: 'unchecked_values',
    node,
    column,
    message: `The new logic of ${node.name}.${column}, which differs at every build.`,
  }));
  if (unstable.length > 0)
    facts.push({
      condition: 'unstable_columns',
      node,
      message: `${node.name}: ${unstable.join(', ')} came out differently in two builds of the baseline.`,
    });
  if (rows_after === null) facts.push(unreadable(node));
  return facts;
}

function unreadable(node: Node): Fact {
  return { condition: 'unchecked_values', node, message: `${node.name} builds, but cannot be read.` };
}

function effectOf({ node, change, diff, isExact }: Comparison, counts: boolean, doubt: Reach): Effect {
  if (!counts) return { node, change, columns: [], altersRows: false };
  const reached = [...(doubt.get(node.id)?.keys() ?? [])];
  if (!isExact || !diff)
    return {
      node,
      change,
      columns: reached.filter((column) => column !== ROWS),
      altersRows: reached.includes(ROWS),
    };
  const columns = [
    ...diff.columns.map(({ column }) => column),
    ...change.retyped_columns.map(({ name }) => name),
  ];
  return {
    node,
    change,
    columns: [...new Set(columns.map((name) => name.toLowerCase()))],
    altersRows: diff.added + diff.removed > 0,
  };
}
