// A node's id comes from its file's name. One that moves and builds the same keeps the base's id, so that it is compared.
import type { Revision } from '../repo/repository.js';
import { sameRelation } from '../sql/names.js';
import { Graph, type Node } from './graph.js';
import { type Build, type Pipeline, wrapBuilds } from './pipeline.js';

/** The base's id for each new node that has the table, or else the whole script, of a node that is gone. */
function findMovedNodes(before: Graph, after: Graph): Map<string, string> {
  // A script's id goes with its last table, so another table at its end displaces that one.
  const isDisplaced = ({ id, script, relation }: Node) =>
    script !== undefined && relation !== undefined && !sameRelation(relation, after.get(id)?.relation);
  const gone = before.nodes.filter(
    (node) => /^(model|test)$/.test(node.kind) && (!after.get(node.id) || isDisplaced(node)),
  );
  const moved = new Map<string, string>();
  for (const node of gone.length > 0 ? after.nodes.filter(({ id }) => !before.get(id)) : []) {
    const code = node.script ?? node.template;
    const isSame = (old: Node) =>
      node.relation
        ? sameRelation(old.relation, node.relation)
        : !old.relation && !node.test && !!code && code === (old.script ?? old.template);
    const at = gone.findIndex((old) => old.kind === node.kind && isSame(old));
    for (const old of at < 0 ? [] : gone.splice(at, 1)) {
      moved.set(node.id, old.id);
      if (after.get(old.id)) moved.set(old.id, `${old.id}#new`);
    }
  }
  return moved;
}

function withIds(build: Build, moved: Map<string, string>): Build {
  const toOld = (id: string) => moved.get(id) ?? id;
  const nodes = build.graph.nodes.map((node): Node => {
    const { id, parents, kind, fingerprint, test, expressions } = node;
    // A new name can change the order of a folder's scripts, so a moved model counts as edited.
    const isEdited = kind === 'model' && moved.has(id);
    return {
      ...node,
      id: toOld(id),
      parents: parents.map(toOld),
      fingerprint: isEdited ? `${fingerprint} moved` : fingerprint,
      test: test && { ...test, subject: test.subject && toOld(test.subject) },
      expressions:
        expressions &&
        Object.fromEntries(Object.entries(expressions).map(([table, list]) => [toOld(table), list])),
    };
  });
  return {
    ...build,
    graph: new Graph(nodes),
    results: new Map([...build.results].map(([id, result]) => [toOld(id), result])),
    definitions: build.definitions?.map((each) => ({ ...each, callers: each.callers.map(toOld) })),
  };
}

export function withMovedNodes(pipeline: Pipeline, base: Revision): Pipeline {
  let before = new Graph([]);
  /** For each revision: its own ids, by the base's. */
  const ownIds = new Map<Revision, Map<string, string>>();
  const wrapped = wrapBuilds(pipeline, async (run, revision) => {
    const build = await run();
    if (revision === base) before = build.graph;
    const moved = findMovedNodes(before, build.graph);
    ownIds.set(revision, new Map([...moved].map(([own, old]) => [old, own])));
    return moved.size > 0 ? withIds(build, moved) : build;
  });
  return {
    ...wrapped,
    build(revision, options) {
      const only = options?.only?.map((node) => ({
        ...node,
        id: ownIds.get(revision)?.get(node.id) ?? node.id,
      }));
      return wrapped.build(revision, only ? { ...options, only } : options);
    },
  };
}
