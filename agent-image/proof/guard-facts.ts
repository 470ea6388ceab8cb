import { isCertified } from '../lineage/labels.js';
import type { Graph, Node } from '../pipelines/graph.js';
import { sameName, sameRelation } from '../sql/names.js';
import { isSameSql } from './candidate.js';
import type { Fact } from './evidence.js';
import type { Lineage } from '../lineage/lineage.js';

/** Whatever weakens what judges the pipeline, however it was done: both graphs are as dbt resolved them. */
export function guardFacts(before: Graph, after: Graph, lineage: Lineage): Fact[] {
  const newcomers = after.nodes.filter(({ id }) => !before.get(id));
  /** A source that was declared again under another name, for the same readers. */
  const successorOf = (old: Node): Node | undefined => {
    const readers = before.childrenOf(old).filter(({ kind }) => kind === 'model');
    const takesOver = (node: Node) =>
      node.kind === 'source' &&
      after.childrenOf(node).some(({ id }) => readers.some((reader) => reader.id === id));
    return after.get(old.id) ?? (old.kind === 'source' ? newcomers.find(takesOver) : undefined);
  };

  function hasMoved(old: Node): boolean {
    const subjects = before.parentsOf(old).flatMap((parent) => successorOf(parent) ?? []);
    const column = old.test?.column?.replaceAll('"', '');
    const isGone =
      column !== undefined &&
      !subjects.some((subject) => lineage.columnsOf(subject).includes(column.toLowerCase()));
    const twin = newcomers.find(
      (node) =>
        node.test?.assertion === old.test?.assertion &&
        node.test &&
        String(node.parents.toSorted()) === String(subjects.map(({ id }) => id).sort()) &&
        (isGone || sameName(node.test.column ?? '', old.test?.column ?? '')),
    );
    if (twin) newcomers.splice(newcomers.indexOf(twin), 1);
    return twin !== undefined;
  }

  /** A test's SQL holds the names of its tables, and the whole of an ephemeral model. */
  const isMovedByInputs = (old: Node): boolean =>
    before.parentsOf(old).some((parent) => {
      const now = after.get(parent.id);
      return parent.relation
        ? !sameRelation(parent.relation, now?.relation)
        : parent.fingerprint !== now?.fingerprint || isMovedByInputs(parent);
    });

  const facts = before.nodes.flatMap((old): Fact[] => {
    const now = successorOf(old);
    const edited = (message: string): Fact[] => [{ condition: 'edited_test', node: now ?? old, message }];
    if (old.kind === 'test') {
      if (!now)
        return hasMoved(old)
          ? [
              {
                condition: 'moved_test',
                message: `The test ${old.name} follows a new name, and asserts the same.`,
              },
            ]
          : edited(
              `The test ${old.name} is removed, disabled or replaced by one that asserts something else.`,
            );
      // A variable can loosen a test whose text stays the same.
      const isRewritten = !old.test && old.sql && now.sql && !isSameSql(old, now) && !isMovedByInputs(old);
      return old.fingerprint !== now.fingerprint || isRewritten
        ? edited(`The test ${old.name} is changed.`)
        : [];
    }
    if (!now && old.kind === 'exposure') return edited(`The exposure ${old.name} is removed.`);
    if (!now)
      return old.kind === 'model' && old.relation
        ? [
            {
              condition: 'removed_model',
              node: old,
              message: `The model ${old.name} is removed or disabled.`,
            },
          ]
        : [];
    if (old.guards && old.guards !== now.guards)
      return edited(
        `The ${old.kind === 'source' ? 'freshness rule' : 'contract'} of ${old.name} is changed or removed.`,
      );
    return isCertified(old) && !isCertified(now) ? edited(`${old.name} is no longer certified.`) : [];
  });

  // A hook can do anything, to any table.
  const hooked = after.nodes.filter(({ id, hasHooks, relation, settings, fingerprint }) => {
    const old = before.get(id);
    return hasHooks && (relation ? old?.settings !== settings : old?.fingerprint !== fingerprint);
  });
  const reframed = [
    ...after.nodes.filter(({ id, frame }) => before.get(id)?.frame !== frame),
    ...before.nodes.filter(({ id, frame, relation }) => frame && !relation && !after.get(id)),
  ];
  return [
    ...facts,
    ...reframed.map((node): Fact => ({
      condition: 'unchecked_values',
      node,
      message: `What the change to ${node.name} does outside its query, such as to a schedule, a grant, an exported file or a MERGE's clauses.`,
    })),
    ...hooked.map((node): Fact => ({
      condition: 'unchecked_values',
      node,
      message: `What the changed hooks or settings of ${node.name} do beyond its own table.`,
    })),
  ];
}
