// A procedure runs as it was last deployed, so neither a merge nor a revert changes it.
import type { Calls, Graph } from '../../../pipelines/graph.js';

type Definition = Calls['definitions'][number];

function listDefinitions({ nodes }: Graph): Map<string, Definition> {
  return new Map(
    nodes.flatMap(({ calls, task }) =>
      (calls?.definitions ?? [])
        // A script is not deployed.
        .filter(({ procedure }) => procedure ?? task)
        .map((definition) => [definition.procedure ?? calls?.caller ?? '', definition] as const),
    ),
  );
}

/** The procedures and the calling tasks of `to` that `from` lacks, or defines in another way. */
export function findChangedDefinitions(from: Graph, to: Graph): Definition[] {
  const old = listDefinitions(from);
  return [...listDefinitions(to)]
    .filter(([key, { code }]) => old.get(key)?.code !== code)
    .map(([, definition]) => definition);
}
