import { posix } from 'node:path';
import { TEST_FILE } from '../../../pipelines/sql-folder/folder-graph.js';
import { outputNames } from '../analysis/lineage.js';
import type { ProjectFiles } from '../findings.js';
import { describeParseError, findUnreadableReason } from '../syntax/parse.js';
import type { FromTable } from '../syntax/tree.js';
import { findTables } from '../syntax/walk.js';
import { createRelation, type Model, type ProjectRelation, type ScannedProject } from './project.js';
import { parseScript, type ScriptStatement } from './statements.js';

export function readFolderProject({ path, files, grammar }: ProjectFiles): ScannedProject {
  const byName = new Map<string, ProjectRelation[]>();
  const candidates = ([table = '', schema]: string[]) =>
    (byName.get(table) ?? []).filter(
      ({ location }) => !schema || !location.schema || location.schema === schema,
    );
  const resolve = ({ kind, parts }: FromTable) => {
    const [only, ...others] = kind === 'name' ? candidates(parts.toReversed()) : [];
    return others.length === 0 ? only : undefined;
  };
  const writers = new Map<ProjectRelation, number>();
  function registerRelation(statement: ScriptStatement, file: string, text: string): ProjectRelation {
    const { target, materialized, query } = statement;
    if (!target) return createRelation(posix.parse(file).name.toLowerCase(), 'model', { materialized });
    const [table = '', schema] = target.parts.toReversed();
    const [known] = candidates(target.parts.toReversed());
    const spelling = text.slice(target.start, target.end);
    const relation =
      known ?? createRelation(table, 'model', { spelling, location: { schema, table }, materialized });
    if (!known) byName.set(table, [...(byName.get(table) ?? []), relation]);
    if (materialized !== 'incremental') relation.materialized = materialized;
    if (query && materialized !== 'incremental') relation.columns = () => outputNames(query);
    writers.set(relation, (writers.get(relation) ?? 0) + 1);
    return relation;
  }

  const scripts = [...files]
    .filter(([file]) => /\.sql$/i.test(file) && !TEST_FILE.test(posix.relative(path, file)))
    .toSorted(([a], [b]) => (a < b ? -1 : 1))
    .map(([file, text]) => {
      try {
        const reason = findUnreadableReason(text);
        if (reason) return { file, read: reason };
        const { statements, gaps } = parseScript(text, grammar);
        const read = statements.flatMap((statement): Model[] => {
          const { query, target, materialized, merge, task } = statement;
          const relation = registerRelation(statement, file, text);
          if (!query) return [];
          const head = target ?? { start: query.start, end: query.start };
          const isWhole = ['table', 'view', 'dynamic_table'].includes(materialized);
          return [
            { query, gaps, incremental: [], relation, file, text, head, isWhole, resolve, merge, task },
          ];
        });
        return { file, read };
      } catch (error) {
        return { file, read: describeParseError(error, text) };
      }
    });

  for (const model of scripts.flatMap(({ read }) => (typeof read === 'string' ? [] : read))) {
    model.isWhole &&= writers.get(model.relation) === 1;
    for (const parent of new Set(findTables(model.query).map(resolve))) {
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
    errors: [],
    ignores: [],
  };
}
