import { buildPart, regionAround } from '../pipelines/partial.js';
import { type Build, faultsOf, isRunnable } from '../pipelines/pipeline.js';
import type { Workspace } from '../workspace/workspace.js';

/** Builds the base: only around the failures, if the failed run listed them all and one of them shows there. */
export async function reproduce(workspace: Workspace): Promise<Build> {
  const { pipeline, warehouse, base, job } = workspace;
  const { nodes = [], select, exclude } = job.spec.failure;
  if (nodes.length === 0 || select || exclude) return pipeline.build(base);

  const { graph } = await pipeline.parse(base);
  const failed = nodes.flatMap((id) => graph.get(id) ?? []);
  const region =
    failed.length === nodes.length && failed.every(isRunnable) ? regionAround(graph, failed) : [];
  if (region.length > 0 && region.length < graph.nodes.filter(isRunnable).length) {
    const build = await buildPart(pipeline, base, region);
    if (build && faultsOf(build).length > 0) return build;
    await warehouse.reset();
  }
  return pipeline.build(base);
}
