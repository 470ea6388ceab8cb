import { posix } from 'node:path';
import { TEST_FILE } from '../../../pipelines/sql-folder/folder-graph.js';
import { namesOf } from '../analysis/lineage.js';
import type { Source } from '../findings.js';
import { reasonOf, sizeRefusal } from '../syntax/parse.js';
import type { Table } from '../syntax/tree.js';
import { selectsIn, tablesOf } from '../syntax/walk.js';
import { type Model, type Project, type Relation, relationNamed } from './project.js';
import { type Statement, statementsOf } from './statements.js';

export function folderProject({ path, files }: Source): Project {
  const byName = new Map<string, Relation[]>();
  const candidates = ([table = '', schema]: string[]) =>
    (byName.get(table) ?? []).filter(({ place }) => !schema || !place.schema || place.schema === schema);
  const resolve = ({ kind, parts }: Table) => {
    const [only, ...others] = kind === 'name' ? candidates(parts.toReversed()) : [];
    return others.length === 0 ? only : undefined;
  };
  const writers = new Map<Relation, number>();
  function relationOf({ target, makes, query }: Statement, file: string, text: string): Relation {
    if (!target) return relationNamed(posix.parse(file).name.toLowerCase(), 'model', { materialized: makes });
    const [table = '', schema] = target.parts.toReversed();
    const [known] = candidates(target.parts.toReversed());
    const spelling = text.slice(target.start, target.end);
    const relation =
      known ?? relationNamed(table, 'model', { spelling, place: { schema, table }, materialized: makes });
    if (!known) byName.set(table, [...(byName.get(table) ?? []), relation]);
    if (makes !== 'incremental') relation.materialized = makes;
    if (query && makes !== 'incremental') relation.columns = () => namesOf(query);
    writers.set(relation, (writers.get(relation) ?? 0) + 1);
    return relation;
  }

  const scripts = [...files]
    .filter(([file]) => /\.sql$/i.test(file) && !TEST_FILE.test(posix.relative(path, file)))
    .toSorted(([a], [b]) => (a < b ? -1 : 1))
    .map(([file, text]) => {
      try {
        const refusal = sizeRefusal(text);
        if (refusal) return { file, read: refusal };
        const { statements, gaps } = statementsOf(text);
        const read = statements.flatMap((statement): Model[] => {
          const { query, target, makes, merge, task } = statement;
          const relation = relationOf(statement, file, text);
          if (!query) return [];
          const head = target ?? { start: query.start, end: query.start };
          const isWhole = ['table', 'view', 'dynamic_table'].includes(makes);
          return [
            { query, gaps, incremental: [], relation, file, text, head, isWhole, resolve, merge, task },
          ];
        });
        return { file, read };
      } catch (error) {
        return { file, read: reasonOf(error, text) };
      }
    });

  for (const model of scripts.flatMap(({ read }) => (typeof read === 'string' ? [] : read))) {
    model.isWhole &&= writers.get(model.relation) === 1;
    for (const parent of new Set(selectsIn(model.query).flatMap(tablesOf).map(resolve))) {
      if (!parent || parent === model.relation) continue;
      parent.readers.push(model.file);
      model.relation.parents.push(parent);
    }
  }
  return {
    kind: 'folder',
    files: scripts.map(({ file, read }) => ({ file, ignored: [], read: () => read })),
    relations: [...byName.values()].flat(),
    testFolder: posix.join(path, 'tests'),
    texts: files,
    hasComputedRefs: false,
    faults: [],
    ignores: [],
  };
}
