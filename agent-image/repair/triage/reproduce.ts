import { toReplayableSelection } from '../../../lib/dbt/selection.js';
import type { Node } from '../../pipelines/graph.js';
import { buildPart, regionAround } from '../../pipelines/partial.js';
import { type Build, isSelected, listFaults } from '../../pipelines/pipeline.js';
import { resetSandbox } from '../../sandbox/table-set.js';
import type { Workspace } from '../../workspace.js';

/** Builds the base: only around the failures, if the failed run listed them all and they still fail. */
export async function reproduce(workspace: Workspace): Promise<Build> {
  const { pipeline, warehouse, base, job } = workspace;
  const { nodes = [], commit = base } = job.spec.failure;
  const { select, exclude } = toReplayableSelection(job.spec.failure);
  const hasMoved = !base.startsWith(commit.toLowerCase());
  if (nodes.length === 0 || hasMoved) return pipeline.build(base);

  const parsed = await (((select || exclude) && pipeline.list) || pipeline.parse)(base);
  const { graph, selected } = parsed;
  const mayRun = (node: Node) => isSelected(parsed, node);
  const failed = nodes.flatMap((id) => graph.get(id) ?? []);
  const region =
    failed.length === nodes.length && failed.every(mayRun) ? regionAround(graph, failed).filter(mayRun) : [];
  if (region.length > 0 && region.length < graph.nodes.filter(mayRun).length) {
    const build = await buildPart(pipeline, base, region);
    if (build && failsAsListed(build, nodes)) return { ...build, selected };
    await resetSandbox(warehouse);
  }
  return pipeline.build(base);
}

/** If one of them passes now, the inputs have changed, and nodes that passed before may fail. */
function failsAsListed(build: Build, nodes: string[]): boolean {
  const isStillBroken = (id: string) => /fail|skipped/.test(build.results.get(id)?.status ?? '');
  return listFaults(build).length > 0 && nodes.every(isStillBroken);
}
