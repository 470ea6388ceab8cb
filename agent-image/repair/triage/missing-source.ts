// Why a project reads a table that does not exist. Each answer is checked by parsing the project another way.
import { posix } from 'node:path';
import type { Graph, Node } from '../../pipelines/graph.js';
import type { Commit } from '../../proof/breaking-commit.js';
import { pathspec } from '../../repo/repository.js';
import { findTable, type Table } from '../../sandbox/warehouse.js';
import { sameRelation, shortName } from '../../sql/names.js';
import type { Workspace } from '../../workspace.js';

const MAX_COMMITS = 4;
const MAX_VARIABLES = 3;
/** A variable with a boolean default, which may switch a part of a model's query. */
const SWITCH = /\bvar\(\s*['"](\w+)['"]\s*,\s*(?:true|false)\s*\)/gi;

/** The recent commit since which `reader` reads the source's table, and the existing table that it read before. */
export async function findFirstRead(
  workspace: Workspace,
  graph: Graph,
  reader: Node,
  source: Node,
  tables: Table[],
): Promise<{ commit: Commit; replaced?: string } | undefined> {
  const { pipeline, job } = workspace;
  const inlined = graph.getParents(reader).filter(({ materialization }) => materialization === 'ephemeral');
  const files = [source, reader, ...inlined].flatMap(({ file }) => file ?? []);
  const settings = ['dbt_project.yml', 'macros'].map((name) => posix.join(job.spec.pipeline.path, name));
  const isReadNow = ({ relation }: Node) =>
    graph.getInputs(reader).some((input) => sameRelation(input.relation, relation));

  for (const commit of await listCommits(workspace, [...files, ...settings])) {
    const { graph: before, fatal } = await pipeline.parse(commit.parent);
    if (fatal) continue;
    const old = before.get(reader.id);
    const inputs = old ? before.getInputs(old) : [];
    if (inputs.some(({ relation }) => sameRelation(relation, source.relation))) continue;
    const earlier = [before.get(source.id), ...inputs].find(
      (node) => node && !isReadNow(node) && findTable(tables, node.relation),
    )?.relation;
    if (!earlier) return { commit };
    const isSameName = shortName(earlier) === (source.relation && shortName(source.relation));
    return { commit, replaced: `${isSameName ? `${earlier.database}.` : ''}${shortName(earlier)}` };
  }
  return undefined;
}

async function listCommits({ repository, base }: Workspace, paths: string[]): Promise<Commit[]> {
  const options = [`-${MAX_COMMITS}`, '--first-parent', '--format=%H%x00%P%x00%an%x00%s'];
  const log = await repository.git('log', ...options, base, '--', ...paths.map(pathspec));
  return log.split('\n').flatMap((line) => {
    const [id = '', parents = '', author = '', subject = ''] = line.split('\0');
    const [parent] = parents.split(' ');
    return parent ? { id, parent, author, subject, files: [] } : [];
  });
}

/** A variable's value with which the project parses and no model reads the source, and the models that it disables. */
export async function findDisablingVariable(
  { pipeline, base }: Workspace,
  graph: Graph,
  source: Node,
): Promise<{ setting: string; disabled: Node[] } | undefined> {
  const listModels = (nodes: Node[]) => nodes.filter(({ kind }) => kind === 'model');
  const readers = listModels(graph.getChildren(source));
  const names = new Set([
    ...[source, ...readers].flatMap(({ enabledBy = [] }) => enabledBy),
    ...readers.flatMap(({ template = '' }) => Array.from(template.matchAll(SWITCH), ([, name = '']) => name)),
  ]);
  // The variable that the fewest nodes share is the table's own, and not that of its whole package.
  const countUses = (name: string) => graph.nodes.filter(({ enabledBy }) => enabledBy?.includes(name)).length;
  const ranked = [...names].sort((a, b) => countUses(a) - countUses(b)).slice(0, MAX_VARIABLES);
  for (const value of [false, true]) {
    for (const name of ranked) {
      const parsed = await pipeline.parseWith?.(base, { [name]: value });
      if (
        !parsed ||
        parsed.fatal ||
        listModels(parsed.graph.nodes).some(({ parents }) => parents.includes(source.id))
      )
        continue;
      const disabled = listModels(graph.nodes).filter(({ id }) => !parsed.graph.get(id));
      return { setting: `${name}: ${value}`, disabled };
    }
  }
  return undefined;
}
