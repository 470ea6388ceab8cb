// Checks a change from its two commits alone, with no warehouse.
import type { Proof, TableChange } from '../../lib/contracts/proof.js';
import { count } from '../../lib/util/text.js';
import { Lineage, ROWS } from '../lineage/lineage.js';
import type { Graph, Node } from '../pipelines/graph.js';
import type { Build } from '../pipelines/pipeline.js';
import type { Revision } from '../repo/repository.js';
import { loadTables } from '../sandbox/table-set.js';
import type { Table } from '../sandbox/warehouse.js';
import type { Grammar } from '../sql/parser.js';
import { canMean } from '../sql/names.js';
import {
  type ColumnUse,
  findColumnUses,
  findProviders,
  findSelectsInBranches,
  visibleSources,
} from '../sql/selects.js';
import { toIdentifier } from '../sql/tokens.js';
import { tracePartly } from '../sql/trace.js';
import { describeFault, type Workspace } from '../workspace.js';
import { assembleProof } from './assemble.js';
import { findAffected } from './code-changes.js';
import { altersData } from './consumers/impact.js';
import { coverageFacts } from './coverage/coverage.js';
import { type Effect, type Fact, listUnchecked, type MeasuredChange } from './evidence.js';
import { unreadFacts } from './not-checked.js';
import { findOrigins, type Origin, traceOrigins } from './origins/origins.js';
import { loadPolicy } from './policy.js';
import { editedPolicyFacts, projectFacts } from './project-facts.js';
import { blockedProof } from './prove.js';
import { schemaFacts } from './table-facts.js';

const NO_DATA = 'Data went unchecked: with no warehouse, nothing was built, tested or compared.';
const NOT_BUILT: Fact = {
  condition: 'unchecked_build',
  message: 'Nothing was built, so the change may not run.',
};

export async function checkWithoutData(workspace: Workspace, head: Revision): Promise<Proof> {
  const { pipeline, base, repository, warehouse } = workspace;
  await workspace.say('Reading both commits, without data');
  const [old, now] = [await pipeline.compile(base), await pipeline.compile(head)];
  if (now.fatal) return blockedProof('build-fails', [describeFault(workspace, now.fatal)]);
  const { grammar } = warehouse.dialect;
  const [before, after] = [inferLineage(old, now, grammar), inferLineage(now, old, grammar)];
  const affected = findAffected(before.graph, after.graph).filter(
    ({ kind, relation }) => kind === 'model' && relation,
  );
  const origins = affected.flatMap((node) => [
    ...findOrigins(before, after, node),
    ...findMacroOrigins(before, after, node),
  ]);
  // A new column has no values to alter.
  const isOld = ({ node, column }: Origin) =>
    before.graph.get(node.id) && (column === ROWS || before.getColumns(node).includes(column));
  const reach = traceOrigins(after, origins.filter(isOld));
  const effects = affected.map((node): Effect => {
    const reached = [...(reach.get(node.id)?.keys() ?? [])];
    const columns = reached.filter((column) => before.getColumns(node).includes(column));
    return { node, change: compareColumns(before, after, node), columns, altersRows: reached.includes(ROWS) };
  });

  const policy = await loadPolicy(workspace);
  const altered = effects.filter(altersData);
  const measured: MeasuredChange = {
    workspace,
    before,
    after,
    revision: head,
    sandbox: await loadTables(warehouse, 'sandbox'),
    isRepair: false,
    effects,
    history: new Map(),
    origins,
    baseline: "the base commit's code",
    facts: [
      ...effects.flatMap((effect) => [
        ...schemaFacts(warehouse.dialect, before.graph, after.graph, effect),
        ...lostInputFacts(after, effects, effect.node),
      ]),
      ...altered.slice(0, 1).map(({ node }): Fact => ({
        condition: 'unchecked_values',
        node,
        message: `The change can alter values in ${count(altered.length, 'table')}, starting with ${node.name}. No data was compared.`,
      })),
      ...(affected.length > 0 ? [NOT_BUILT] : []),
      ...projectFacts(before.graph, after.graph, after),
      ...editedPolicyFacts(policy, await repository.changedFiles(base, head)),
    ],
  };
  const unread = await unreadFacts(measured);
  measured.facts.unshift(...unread);
  const uncovered = await coverageFacts(measured, old, now);
  measured.facts.push(...uncovered);
  const unchecked = [...(affected.length > 0 ? [NO_DATA] : []), ...listUnchecked([...unread, ...uncovered])];
  return { ...(await assembleProof(measured, policy, { unchecked })), without_data: true };
}

/** A source is assumed to have the columns that are documented, or that its readers name in either version. */
export function inferLineage({ graph }: Build, other: Build, grammar: Grammar): Lineage {
  const tables: Table[] = [];
  const lineage = new Lineage(graph, tables, grammar);
  for (const node of graph.nodes) {
    const traced =
      node.sql && node.kind === 'model' && lineage.trace(node.sql, lineage.resolver(graph.getInputs(node)));
    const names = traced
      ? [...traced.columns.keys()]
      : [graph, other.graph].flatMap((each) => findNamedColumns(each, node, grammar));
    const columns = [...new Set(names)].map((name) => ({ name, type: '' }));
    if (node.relation) tables.push({ ...node.relation, isView: node.materialization === 'view', columns });
  }
  return lineage;
}

function findNamedColumns(graph: Graph, { id }: Node, grammar: Grammar): string[] {
  const node = graph.get(id);
  const relation = node?.relation;
  if (!node || !relation) return [];
  const used = graph.nodes
    .filter((reader) => reader.kind === 'model' && graph.getInputs(reader).includes(node))
    .flatMap(({ sql = '' }) => findSelectsInBranches(sql, grammar).flatMap(findColumnUses))
    .flatMap((use) => {
      const name = toIdentifier(use.token);
      if (name === undefined || isOwnAlias(use, name)) return [];
      const providers = visibleSources(use.qualifier, use.select).flatMap((source) =>
        findProviders(source, name),
      );
      const isDefined = providers.includes(true) && use.list !== 'using';
      return !isDefined && providers.some((parts) => parts !== true && canMean(parts, relation))
        ? [name]
        : [];
    });
  // A model that only one version can list has not lost the columns that the other lists.
  const listed = node.sql ? tracePartly(node.sql, () => undefined, grammar)?.columns.keys() : undefined;
  return [...(node.columns ?? []).map(({ name }) => name.toLowerCase()), ...(listed ?? []), ...used];
}

/** The name was given to an earlier entry of the same select list. */
function isOwnAlias({ select, qualifier, start }: ColumnUse, name: string): boolean {
  const isEarlier = (to: number) => (select.tokens[to]?.start ?? Infinity) <= start;
  return !qualifier && select.items.some(({ names, to }) => names.includes(name) && isEarlier(to));
}

/** Macros are not expanded here, so a changed macro counts for every column that calls one. */
function findMacroOrigins(before: Lineage, after: Lineage, node: Node): Origin[] {
  const old = before.graph.get(node.id);
  if (!old || old.macros === node.macros) return [];
  const calls = [...(after.getTrace(node)?.columns ?? [])].filter(([, { pieces }]) =>
    pieces.some((piece) => typeof piece === 'string' && piece.startsWith('{')),
  );
  return (calls.length > 0 ? calls.map(([column]) => column) : [ROWS]).map((column) => ({ node, column }));
}

function compareColumns(before: Lineage, after: Lineage, node: Node): TableChange {
  const old = before.graph.get(node.id);
  const [was, now] = [old ? before.getColumns(old) : [], after.getColumns(node)];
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
function lostInputFacts(lineage: Lineage, effects: Effect[], node: Node): Fact[] {
  const traced = lineage.getTrace(node);
  const words = new Set(
    (traced ? [...traced.columns.values(), traced.rows] : []).flatMap(({ unresolved = [] }) => unresolved),
  );
  const inputs = effects.filter((effect) => lineage.graph.getInputs(node).includes(effect.node));
  return inputs.flatMap(({ change }) =>
    change.removed_columns.flatMap((column): Fact[] => {
      const message = `${node.name} still reads ${change.name}.${column}, which is gone.`;
      return words.has(column) ? [{ condition: 'broken_consumer', node, message }] : [];
    }),
  );
}
