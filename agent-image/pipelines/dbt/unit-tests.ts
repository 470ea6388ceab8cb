import type { Node } from '../graph.js';
import { type Build, faultsOf, isFailedAssertion } from '../pipeline.js';

/** dbt runs a model's unit tests first. When the model's own SQL is broken, they fail in its place and it is skipped. */
export function modelsBehindUnitTests(build: Build): Node[] {
  const { graph, results } = build;
  const models = faultsOf(build).flatMap((fault) =>
    fault.node?.id.startsWith('unit_test.') && !isFailedAssertion(fault) ? graph.parentsOf(fault.node) : [],
  );
  return [...new Set(models)].filter(({ id }) => results.get(id)?.status === 'skipped');
}
