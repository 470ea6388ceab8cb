// Decides, before building, which part of a project a change affects and whether building only that is safe.
import { posix } from 'node:path';
import type { Graph, Node } from '../pipelines/graph.js';
import { buildPart, regionAround, regionReached } from '../pipelines/partial.js';
import { type Build, type Fault, isRunnable, listRealFaults } from '../pipelines/pipeline.js';
import type { Revision } from '../repo/repository.js';
import { loadTables, resetSandbox } from '../sandbox/table-set.js';
import { canMean, sameRelation } from '../sql/names.js';
import type { Grammar } from '../sql/parser.js';
import { splitStatements, tablesRead } from '../sql/statements/index.js';
import type { Workspace } from '../workspace.js';
import type { Baseline } from './context.js';

/** These can change any model's SQL, without changing its node. */
const PROJECT_FILE = /^(dbt_project|packages|package-lock|dependencies|selectors|vars|catalogs)\.ya?ml$/i;

export interface BuildScope extends Pick<Build, 'graph' | 'definitions'> {
  /** The edited and added nodes. */
  edited: Node[];
  /** Those, and everything downstream. */
  nodes: Node[];
}

/** What to build for a failure of these nodes, or for an edit to them. */
export async function findRegion(
  { isMetered, warehouse }: Workspace,
  graph: Graph,
  nodes: Node[],
): Promise<Node[]> {
  if (!isMetered) return regionAround(graph, nodes);
  const production = await loadTables(warehouse, 'production');
  return regionReached(graph, nodes, ({ relation }) => production.find(relation) !== undefined);
}

/** The base's build for a check. Where statements cost money, only of what the change reaches. */
export async function buildBaseFor(workspace: Workspace, head: Revision): Promise<Build> {
  const { pipeline, warehouse, base, isMetered } = workspace;
  const parsed = isMetered ? await pipeline.parse(base) : undefined;
  const scope = parsed && (await findBuildScope(workspace, { revision: base, build: parsed }, head));
  if (!scope) return pipeline.build(base);
  const { graph } = parsed;
  const buildRegion = (region: Node[]) => {
    const only = region.flatMap(({ id }) => graph.get(id) ?? []);
    return only.length > 0 ? buildPart(pipeline, base, only) : { ...parsed, isPartial: true };
  };
  let build = await buildRegion(await findRegion(workspace, scope.graph, scope.edited));
  // Production may be behind the base commit.
  const readsProduction = ({ node }: Fault) =>
    node && graph.getInputs(node).some(({ id, kind }) => kind === 'model' && !build?.results.has(id));
  if (build && listRealFaults(build).some(readsProduction)) {
    await resetSandbox(warehouse);
    build = await buildRegion(regionAround(scope.graph, scope.edited));
  }
  return build ?? resetSandbox(warehouse).then(() => pipeline.build(base));
}

/** `undefined` when everything must be built, as after an edit to a macro, a variable or a data file. */
export async function findBuildScope(
  { repository, pipeline, isMetered }: Workspace,
  base: Pick<Baseline, 'revision' | 'build'>,
  revision: Revision,
): Promise<BuildScope | undefined> {
  const isFolder = pipeline.kind === 'sql';
  if ((isFolder && !isMetered) || base.build.fatal) return undefined;
  const files = await repository.changedFiles(base.revision, revision);
  const sqlFiles = files.filter((file) => /\.sql$/i.test(file));
  const isProperties = (file: string) =>
    /\.(ya?ml|md)$/i.test(file) && !PROJECT_FILE.test(posix.basename(file));
  if (!files.every((file) => sqlFiles.includes(file) || isProperties(file))) return undefined;

  const { graph, definitions, fatal } = await pipeline.parse(revision);
  const before = base.build.graph;
  const known = new Set([...before.nodes, ...graph.nodes].map(({ file }) => file));
  const hasMoved = ({ id, relation }: Node) => relation && !sameRelation(relation, graph.get(id)?.relation);
  // A folder has no macros, so all that its files do shows in its nodes.
  const isKnown = isFolder || sqlFiles.every((file) => known.has(file));
  if (fatal || !isKnown || before.nodes.some(hasMoved)) return undefined;
  const edited = graph.nodes.filter(
    (node) => node.readsProject || serializeNode(node) !== serializeNode(before.get(node.id)),
  );
  return { graph, definitions, edited, nodes: graph.downstream(edited) };
}

/** A macro can read any property of its model, so this covers more than the fingerprint. */
function serializeNode(node: Node | undefined): string {
  const described = node?.kind === 'source' ? [] : [node?.description, node?.columns, node?.tags];
  return JSON.stringify([node?.fingerprint, node?.parents.toSorted(), node?.guards, node?.meta, described]);
}

/** Whether building it on top of the base's build gives the same result as on production. */
export function isRepeatable(base: Baseline, node: Node): boolean {
  const { id, kind, materialization, hasHooks } = node;
  const hasFailed = base.build.results.get(id)?.status === 'fail';
  const hasRun = base.built.has(id) || hasFailed;
  const old = base.build.graph.get(id);
  // The base's build has overwritten the rows that it reads.
  if (node.readsBefore?.some((step) => base.built.has(step))) return false;
  if (old?.script !== undefined && kind !== 'test' && hasRun)
    return (
      (hasFailed && splitStatements(old.script, base.lineage.grammar).length <= 1) ||
      [old, node].every(onlyReplaces)
    );
  const isReplacedWhole = materialization === 'table' || materialization === 'view';
  return kind === 'test' || !hasRun || (isReplacedWhole && !hasHooks && !base.build.graph.get(id)?.hasHooks);
}

/** For a script: it fills one table from scratch, from other tables. */
function onlyReplaces({ sql, materialization, relation, grammar = 'duckdb' }: Node): boolean {
  if (!sql || !relation || !/^(table|view)$/.test(materialization ?? '')) return false;
  return !tablesRead(sql, grammar).some(({ parts }) => canMean(parts, relation));
}

/** Whether any node names one of these tables without declaring it, as in a hook or through `this`. */
export function hasHiddenReader(graph: Graph, nodes: Node[], grammar: Grammar): boolean {
  const tables = nodes.filter((node) => node.kind === 'model' && isRunnable(node));
  const findMentions = (text: string) => {
    const words = new Set(text.toLowerCase().match(/[\p{L}\p{N}_$]+/gu));
    return tables.filter(({ relation }) => {
      const name = relation?.name.toLowerCase() ?? '';
      return words.has(name) || (/\W/.test(name) && text.toLowerCase().includes(name));
    });
  };
  return graph.nodes.some((node) => {
    // A script's inputs are found in its SQL.
    if (node.script !== undefined) return false;
    const { sql = '', hasHooks, settings = '', template = '', relation } = node;
    if (hasHooks && findMentions(relation ? settings : template).some(({ id }) => id !== node.id))
      return true;
    const declared = new Set(graph.getInputs(node).map(({ id }) => id));
    const undeclared = findMentions(sql).filter(({ id }) => !declared.has(id));
    return (
      undeclared.length > 0 &&
      tablesRead(sql, grammar).some(({ parts }) =>
        undeclared.some((table) => table.relation && canMean(parts, table.relation)),
      )
    );
  });
}
