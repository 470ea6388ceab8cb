// dbt-postgres replaces a model by DROP ... CASCADE. A full build makes its views again, and a partial one does not.
import type { Pipeline } from '../../pipelines/pipeline.js';
import { findTable, type Warehouse } from '../../sandbox/warehouse.js';

/** After a partial build, builds the project's other views that it dropped. Their results are left out. */
export function keepingOtherViews(pipeline: Pipeline, warehouse: Warehouse): Pipeline {
  if (pipeline.kind !== 'dbt') return pipeline;
  const build: Pipeline['build'] = async (revision, options) => {
    if (!options?.only) return pipeline.build(revision, options);
    const before = await warehouse.tables('sandbox');
    const built = await pipeline.build(revision, options);
    const after = await warehouse.tables('sandbox');
    const dropped = built.graph.nodes.filter(
      ({ id, kind, relation }) =>
        kind === 'model' &&
        !built.results.has(id) &&
        findTable(before, relation) &&
        !findTable(after, relation),
    );
    if (dropped.length > 0) await pipeline.build(revision, { only: dropped });
    return built;
  };
  return { ...pipeline, build };
}
