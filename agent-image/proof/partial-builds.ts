// Decides, before building, which part of a dbt project a change affects and whether building only that is safe.
import { posix } from 'node:path';
import type { Graph, Node } from '../pipelines/graph.js';
import { type Build, isRunnable } from '../pipelines/pipeline.js';
import type { Revision } from '../repo/repository.js';
import { canMean, sameRelation } from '../sql/names.js';
import type { Grammar } from '../sql/parser.js';
import { tablesRead } from '../sql/statements/index.js';
import type { Workspace } from '../workspace.js';
import type { Baseline } from './context.js';

/** These can change any model's SQL, without changing its node. */
const PROJECT_FILE = /^(dbt_project|packages|package-lock|dependencies|selectors|vars|catalogs)\.ya?ml$/i;

export interface BuildScope extends Pick<Build, 'graph' | 'definitions'> {
  /** The edited and added nodes, and everything downstream. */
  nodes: Node[];
}

/** `undefined` when everything must be built, as after an edit to a macro, a variable or a data file. */
export async function findBuildScope(
  { repository, pipeline }: Workspace,
  base: Baseline,
  revision: Revision,
): Promise<BuildScope | undefined> {
  if (pipeline.kind !== 'dbt' || base.build.fatal) return undefined;
  const files = await repository.changedFiles(base.revision, revision);
  const sqlFiles = files.filter((file) => /\.sql$/i.test(file));
  const isProperties = (file: string) =>
    /\.(ya?ml|md)$/i.test(file) && !PROJECT_FILE.test(posix.basename(file));
  if (!files.every((file) => sqlFiles.includes(file) || isProperties(file))) return undefined;

  const { graph, definitions, fatal } = await pipeline.parse(revision);
  const before = base.build.graph;
  const known = new Set([...before.nodes, ...graph.nodes].map(({ file }) => file));
  const hasMoved = ({ id, relation }: Node) => relation && !sameRelation(relation, graph.get(id)?.relation);
  if (fatal || !sqlFiles.every((file) => known.has(file)) || before.nodes.some(hasMoved)) return undefined;
  const edited = graph.nodes.filter(
    (node) => node.readsProject || serializeNode(node) !== serializeNode(before.get(node.id)),
  );
  return { graph, definitions, nodes: graph.downstream(edited) };
}

/** A macro can read any property of its model, so this covers more than the fingerprint. */
function serializeNode(node: Node | undefined): string {
  const described = node?.kind === 'source' ? [] : [node?.description, node?.columns, node?.tags];
  return JSON.stringify([node?.fingerprint, node?.parents.toSorted(), node?.guards, node?.meta, described]);
}

/** Whether building it on top of the base's build gives the same result as on production. */
export function isRepeatable(base: Baseline, { id, kind, materialization, hasHooks }: Node): boolean {
  const hasRun = base.built.has(id) || base.build.results.get(id)?.status === 'fail';
  const isReplacedWhole = materialization === 'table' || materialization === 'view';
  return kind === 'test' || !hasRun || (isReplacedWhole && !hasHooks && !base.build.graph.get(id)?.hasHooks);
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
