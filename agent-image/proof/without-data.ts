// What can be told of a change from the two commits alone.
import type { Proof, TableChange } from '../../lib/contracts/proof.js';
import { count } from '../../lib/util/text.js';
import { Lineage, ROWS } from '../lineage/lineage.js';
import type { Graph, Node } from '../pipelines/graph.js';
import type { Build } from '../pipelines/pipeline.js';
import type { Revision } from '../repo/repository.js';
import type { Table } from '../sandbox/warehouse.js';
import { isColumnUse, outline } from '../sql/scopes.js';
import { identifierOf } from '../sql/tokens.js';
import { trace } from '../sql/trace.js';
import { describeFault, type Workspace } from '../workspace.js';
import { reachedBy } from './candidate.js';
import { assessConsumers } from './consumers/blast-radius.js';
import { driftOf } from './drift/drift.js';
import type { Effect, Evidence, Fact } from './evidence.js';
import { guardFacts } from './guard-facts.js';
import { type Origin, originsIn, startOf, type Versions } from './origins/origins.js';
import { judgement, loadPolicy } from './policy.js';
import { blocked, editedPolicy } from './prove.js';
import { schemaFacts } from './table-facts.js';
import { unreadFacts } from './unread-facts.js';

const NO_DATA = 'Data went unchecked: with no warehouse, nothing was built, tested or compared.';

export async function checkWithoutData(workspace: Workspace, head: Revision): Promise<Proof> {
  const { pipeline, base, repository } = workspace;
  await workspace.say('Reading both commits, without data');
  const [before, after] = [await pipeline.compile(base), await pipeline.compile(head)];
  if (after.fatal) return blocked('build-fails', [describeFault(workspace, after.fatal)]);
  const [old, lineage] = [lineageFromCode(before, after), lineageFromCode(after, before)];
  const versions = {
    baseline: { lineage: old, side: 'base' as const, fresh: new Set<string>() },
    candidate: { lineage },
  };
  const affected = reachedBy(old.graph, lineage.graph).filter(
    ({ kind, relation }) => kind === 'model' && relation,
  );
  const origins = affected.flatMap((node) => [...originsIn(versions, node), ...behindMacros(versions, node)]);
  // A column that is new has no values to alter.
  const isOld = ({ node, column }: Origin) =>
    old.graph.get(node.id) && (column === ROWS || old.columnsOf(node).includes(column));
  const reach = lineage.reach(origins.filter(isOld).flatMap((origin) => startOf(versions, origin)));
  const effects = affected.map((node): Effect => {
    const reached = [...(reach.get(node.id)?.keys() ?? [])];
    const columns = reached.filter((column) => old.columnsOf(node).includes(column));
    return { node, change: changeOf(versions, node), columns, altersRows: reached.includes(ROWS) };
  });

  const evidence: Evidence = {
    workspace,
    before: old.graph,
    oldLineage: old,
    revision: head,
    lineage,
    isRepair: false,
    effects,
    history: new Map(),
  };
  const policy = await loadPolicy(workspace);
  const { facts: consumerFacts, unchecked, stage: _stage, ...radius } = await assessConsumers(evidence);
  const { drift, facts: driftFacts, unknown } = await driftOf(evidence, origins);
  const altered = effects.filter(({ columns, altersRows }) => altersRows || columns.length > 0);
  const unread = await unreadFacts(evidence);
  const facts: Fact[] = [
    ...unread,
    ...effects.flatMap((effect) => [
      ...schemaFacts(workspace.warehouse.dialect, versions, effect, false),
      ...lostInputs(evidence, effect.node),
    ]),
    ...altered.slice(0, 1).map(({ node }): Fact => ({
      condition: 'unchecked_values',
      node,
      message: `The change can alter values in ${count(altered.length, 'table')}, starting with ${node.name}. No data was compared.`,
    })),
    ...(affected.length > 0
      ? [{ condition: 'unchecked_build' as const, message: 'Nothing was built, so the change may not run.' }]
      : []),
    ...guardFacts(old.graph, lineage.graph, lineage),
    ...editedPolicy(policy, await repository.changedFiles(base, head)),
  ];
  return {
    ...judgement(policy, [...facts, ...driftFacts, ...consumerFacts], evidence),
    unchecked: [NO_DATA, ...unread.map(({ message }) => message), ...unchecked, ...unknown],
    baseline: "the base commit's code",
    without_data: true,
    steps: [],
    tables: effects.map(({ change }) => change),
    drift,
    ...radius,
    rollback: [],
  };
}

/** A source is taken to have the columns that are documented, or that its readers name in either version. */
export function lineageFromCode({ graph }: Build, other: Build): Lineage {
  const tables: Table[] = [];
  const lineage = new Lineage(graph, tables);
  for (const node of graph.nodes) {
    const traced =
      node.sql && node.kind === 'model' && trace(node.sql, lineage.resolver(graph.inputsOf(node)));
    const names = traced
      ? [...traced.columns.keys()]
      : [graph, other.graph].flatMap((each) => namedColumns(each, node));
    const columns = [...new Set(names)].map((name) => ({ name, type: '' }));
    if (node.relation) tables.push({ ...node.relation, isView: node.materialization === 'view', columns });
  }
  return lineage;
}

function namedColumns(graph: Graph, { id }: Node): string[] {
  const node = graph.get(id);
  const scopes = graph.nodes
    .filter((reader) => node && reader.kind === 'model' && graph.inputsOf(reader).includes(node))
    .flatMap(({ sql = '' }) => outline(sql).scopes);
  const made = new Set(
    scopes.flatMap(({ items }) =>
      items.flatMap(({ name, tokens }) =>
        tokens.length > 3 || (tokens.length > 1 && tokens.at(-2)?.text !== '.') ? [name] : [],
      ),
    ),
  );
  const used = scopes.flatMap((scope) =>
    scope.words.flatMap((word) => {
      const name = isColumnUse(word, scope) ? identifierOf(word.token) : undefined;
      // What a CTE has named is not the source's, unless it is read straight from a table.
      return name && (!made.has(name) || scope.sources.some(({ branches }) => !branches)) ? [name] : [];
    }),
  );
  return [...(node?.columns ?? []).map(({ name }) => name.toLowerCase()), ...used];
}

/** A macro is not expanded here, so a change to one counts wherever the model calls any. */
function behindMacros({ baseline, candidate }: Versions, node: Node): Origin[] {
  const old = baseline.lineage.graph.get(node.id);
  if (!old || old.macros === node.macros) return [];
  const calls = [...(candidate.lineage.traceOf(node)?.columns ?? [])].filter(([, { pieces }]) =>
    pieces.some((piece) => typeof piece === 'string' && piece.startsWith('{')),
  );
  return (calls.length > 0 ? calls.map(([column]) => column) : [ROWS]).map((column) => ({ node, column }));
}

function changeOf({ baseline, candidate }: Versions, node: Node): TableChange {
  const old = baseline.lineage.graph.get(node.id);
  const [was, now] = [old ? baseline.lineage.columnsOf(old) : [], candidate.lineage.columnsOf(node)];
  const except = (names: string[], others: string[]) =>
    old ? names.filter((name) => !others.includes(name)) : [];
  return {
    name: node.name,
    relation: node.relation,
    materialization: node.materialization ?? 'table',
    rows_before: null,
    rows_after: null,
    added_columns: except(now, was),
    removed_columns: except(was, now),
    retyped_columns: [],
  };
}

/** With data, the build would fail. Here the name is left unresolved in the trace. */
function lostInputs({ lineage, effects }: Evidence, node: Node): Fact[] {
  const traced = lineage.traceOf(node);
  const words = new Set(
    (traced ? [...traced.columns.values(), traced.rows] : []).flatMap(({ pieces }) => pieces),
  );
  return effects
    .filter((effect) => lineage.graph.inputsOf(node).includes(effect.node))
    .flatMap(({ change }) =>
      change.removed_columns
        .filter((column) => words.has(column))
        .map((column) => `${change.name}.${column}`),
    )
    .map((column) => ({
      condition: 'broken_consumer',
      node,
      message: `${node.name} still reads ${column}, which is gone.`,
    }));
}
