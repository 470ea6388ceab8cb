import { UsageError } from '../../lib/util/errors.js';
import { didYouMean } from '../../lib/util/text.js';
import { Lineage, ROWS } from '../lineage/lineage.js';
import { sameRelation } from '../sql/names.js';
import type { Workspace } from '../workspace.js';
import { findReads, isEndConsumer } from './consumers/reads.js';
import { inferLineage } from './without-data.js';

export async function compileProject({ warehouse, pipeline, base }: Workspace) {
  const build = await pipeline.compile(base);
  if (!build.fatal) return build;
  const { summary } = warehouse.dialect.parseError(build.fatal.error);
  throw new UsageError(`The project does not compile: ${summary}`);
}

/** The models and consumers downstream of a table, or of one of its columns. */
export async function findDownstream(workspace: Workspace, name: string, column?: string) {
  const { warehouse, job, catalog } = workspace;
  const build = await compileProject(workspace);
  const { graph } = build;
  const lineage = job.spec.without_data
    ? inferLineage(build, build, warehouse.dialect.grammar)
    : new Lineage(graph, await warehouse.tables('production'), warehouse.dialect.grammar);
  const names = graph.nodes.filter(({ kind }) => kind !== 'test').map((each) => each.name);
  const node = graph.find(name);
  if (!node) throw new UsageError(`There is no ${name}.${didYouMean(name, names)}`);
  const known = lineage.getColumns(node);
  const wanted = column?.toLowerCase();
  if (wanted && known.length > 0 && !known.includes(wanted)) {
    const problem = job.spec.without_data
      ? `The code names no column ${column} of ${node.name}.`
      : `${node.name} has no column ${column}.`;
    throw new UsageError(problem + didYouMean(wanted, known));
  }
  const reach = lineage.reach(
    (wanted ? [wanted] : [ROWS, ...known]).map((each) => ({ table: node.id, column: each })),
  );
  const tables = graph.nodes.filter(({ id, relation }) => relation && reach.has(id));
  const isReached = (id: string, columns?: string[]) =>
    reach.has(id) && (!columns || [ROWS, ...columns].some((each) => reach.get(id)?.has(each.toLowerCase())));

  const all = graph.nodes
    .filter(({ relation }) => relation)
    .map((each) => ({ node: each, columns: lineage.getColumns(each) }));
  const consumers = [];
  for (const exposure of graph.nodes.filter(isEndConsumer)) {
    const { reads } = await findReads(workspace, all, exposure, graph.getInputs(exposure));
    const hit = reads.find(({ table, evidence, columns }) =>
      isReached(table.id, evidence === 'worst_case' ? undefined : columns),
    );
    const owners = [exposure.owner ?? []].flat();
    if (hit)
      consumers.push({
        name: exposure.name,
        kind: exposure.meta?.type ?? exposure.kind,
        owners,
        evidence: hit.evidence,
      });
  }
  const relations = tables.flatMap(({ relation }) => relation ?? []);
  const { readers = [], unknown = [] } = (await catalog?.findReaders(relations, graph.nodes)) ?? {};
  for (const { name: reader, kind, owners, reads } of readers) {
    const hit = reads.find((read) =>
      tables.some(({ id, relation }) => sameRelation(relation, read.table) && isReached(id, read.columns)),
    );
    if (hit) consumers.push({ name: reader, kind, owners, evidence: hit.columns ? 'derived' : 'worst_case' });
  }
  const models = tables
    .filter((each) => each !== node)
    .map(({ id, name: model, file, owner, materialization }) => {
      const reached = [...(reach.get(id)?.keys() ?? [])];
      const columns = reached.filter((each) => each !== ROWS);
      return { name: model, file, owner, materialization, columns, may_change_rows: reached.includes(ROWS) };
    });
  const unchecked = catalog
    ? unknown
    : ['Readers that the project does not declare: no catalog is configured.'];
  return { name: node.name, column: wanted, models, consumers, unchecked };
}
