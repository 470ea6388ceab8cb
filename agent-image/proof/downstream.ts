import { UsageError } from '../../lib/util/errors.js';
import { didYouMean } from '../../lib/util/text.js';
import { Lineage, ROWS } from '../lineage/lineage.js';
import { readsOf } from '../lineage/reads.js';
import type { Graph } from '../pipelines/graph.js';
import { sameRelation } from '../sql/names.js';
import type { Workspace } from '../workspace.js';
import { lineageFromCode } from './without-data.js';

export async function compiledProject({ warehouse, pipeline, base }: Workspace) {
  const build = await pipeline.compile(base);
  if (build.fatal)
    throw new UsageError(
      `The project does not compile: ${warehouse.dialect.parseError(build.fatal.error).summary}`,
    );
  return build;
}

/** Everything that reads a table, or that one of its columns reaches. */
export async function downstreamOf(workspace: Workspace, name: string, column?: string) {
  const { warehouse, job, catalog } = workspace;
  const build = await compiledProject(workspace);
  const { graph } = build;
  const lineage = job.spec.without_data
    ? lineageFromCode(build, build)
    : new Lineage(graph, await warehouse.tables('production'));
  const node = graph.find(name) ?? refuse(`There is no ${name}.`, name, namesIn(graph));
  const known = lineage.columnsOf(node);
  const wanted = column?.toLowerCase();
  if (wanted && known.length > 0 && !known.includes(wanted))
    refuse(
      job.spec.without_data
        ? `The code names no column ${column} of ${node.name}.`
        : `${node.name} has no column ${column}.`,
      wanted,
      known,
    );
  const reach = lineage.reach(
    (wanted ? [wanted] : [ROWS, ...known]).map((each) => ({ table: node.id, column: each })),
  );
  const tables = graph.nodes.filter(({ id, relation }) => relation && reach.has(id));
  const isReached = (id: string, columns?: string[]) =>
    reach.has(id) && (!columns || [ROWS, ...columns].some((each) => reach.get(id)?.has(each.toLowerCase())));

  const all = graph.nodes
    .filter(({ relation }) => relation)
    .map((each) => ({ node: each, columns: lineage.columnsOf(each) }));
  const consumers = [];
  for (const exposure of graph.nodes.filter(({ kind }) => kind === 'exposure')) {
    const { reads } = await readsOf(workspace, all, exposure, graph.inputsOf(exposure));
    const hit = reads.find(({ table, evidence, columns }) =>
      isReached(table.id, evidence === 'worst_case' ? undefined : columns),
    );
    if (hit)
      consumers.push({
        name: exposure.name,
        kind: exposure.meta?.type,
        owners: [exposure.owner ?? []].flat(),
        evidence: hit.evidence,
      });
  }
  const { readers = [], unknown = [] } =
    (await catalog?.readersOf(
      tables.flatMap(({ relation }) => relation ?? []),
      graph.nodes,
    )) ?? {};
  for (const { name: reader, kind, owners, reads } of readers) {
    const hit = reads.find((read) =>
      tables.some(({ id, relation }) => sameRelation(relation, read.table) && isReached(id, read.columns)),
    );
    if (hit) consumers.push({ name: reader, kind, owners, evidence: hit.columns ? 'derived' : 'worst_case' });
  }
  const models = tables
    .filter((each) => each !== node)
    .map(({ id, name: model, file, owner, materialization }) => {
      const columns = [...(reach.get(id)?.keys() ?? [])];
      return {
        name: model,
        file,
        owner,
        materialization,
        columns: columns.filter((each) => each !== ROWS),
        may_change_rows: columns.includes(ROWS),
      };
    });
  const unchecked = catalog
    ? unknown
    : ['Readers that the project does not declare: no catalog is configured.'];
  return { name: node.name, column: wanted, models, consumers, unchecked };
}

function namesIn({ nodes }: Graph): string[] {
  return nodes.filter(({ kind }) => kind !== 'test').map(({ name }) => name);
}

function refuse(problem: string, typed: string, known: string[]): never {
  throw new UsageError(problem + didYouMean(typed, known));
}
