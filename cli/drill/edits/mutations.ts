// Small edits that are likely to change what a project builds, today or on later rows.
import type { Code, EditKinds } from '../project.js';
import { type Change, toEdits } from './changes.js';
import { constants } from './mutate-constants.js';
import { addFilters, filters, joinConditions, joinKinds, setLogic } from './mutate-rows.js';
import { settings } from './mutate-settings.js';
import {
  aggregates,
  nullHandling,
  operators,
  swappedColumns,
  windows,
  wrapOutputs,
} from './mutate-values.js';
import { type ModelFile, modelFiles, otherSqlFiles, type SqlFile } from './sql-files.js';

/** A change within a Jinja block is fine. One that takes or repeats a block's tag is not. */
function keepingTags<File extends SqlFile>(files: File[], finders: ((file: File) => Change[])[]) {
  const tags = (text: string) => text.split('{%').length;
  return toEdits(files, (file) =>
    finders
      .flatMap((find) => find(file))
      .filter(({ splices }) =>
        splices.every(({ start, end, text }) => tags(file.text.slice(start, end)) === tags(text)),
      ),
  );
}

const inEachModel =
  (...finders: ((file: ModelFile) => Change[])[]) =>
  (code: Code) =>
    keepingTags(modelFiles(code), finders);

const inModelsAndMacros = (find: (file: SqlFile) => Change[]) => (code: Code) =>
  keepingTags([...modelFiles(code), ...otherSqlFiles(code, /^macros\//)], [find]);

/** Edits that typical rows do not show, but a null, a zero, a refund or a date ahead does. */
function laterOnly(file: ModelFile): Change[] {
  return [
    ...addFilters(file, (column, family) => [
      `${column} is not null`,
      ...(family === 'number' ? [`${column} >= 0`, `${column} <> 0`] : []),
      ...(family === 'time' ? [`${column} <= current_date`] : []),
      ...(family === 'text' ? [`${column} <> ''`] : []),
    ]),
    ...wrapOutputs(file, (value, family) => {
      if (family === 'number') return [`coalesce(${value}, 0)`, `greatest(${value}, 0)`, `abs(${value})`];
      return family === 'text' ? [`trim(${value})`] : [];
    }),
  ];
}

export const MUTATIONS: EditKinds = {
  operator: inModelsAndMacros(operators),
  constant: inModelsAndMacros(constants),
  'join-kind': inEachModel(joinKinds),
  'join-condition': inEachModel(joinConditions),
  filter: inEachModel(filters),
  aggregate: inEachModel(aggregates, windows),
  'swapped-columns': inEachModel(swappedColumns),
  'null-handling': inEachModel(nullHandling),
  'set-logic': inEachModel(setLogic),
  'later-only': inEachModel(laterOnly),
  setting: settings,
};
