// Edits that leave every table as it was, whatever the input.
import { isScalar } from 'yaml';
import type { EditKinds } from '../project.js';
import { type Change, insert, toEdits } from './changes.js';
import * as expressions from './rewrite-expressions.js';
import * as structure from './rewrite-structure.js';
import { inModels, type ModelFile } from './sql-files.js';
import { indentAt, spanOf, type YamlFile, yamlFiles } from './yaml-files.js';

const keepingNames = (find: (file: ModelFile) => Change[]) =>
  inModels((file) => find(file).filter((change) => expressions.keepsNames(file, change)));

function descriptions({ text, entries }: YamlFile): Change[] {
  return entries.flatMap(({ keys, key, value, parent }) => {
    const isDescribable = /^(models|sources|sources\.tables)(\.columns)?\.name$/.test(keys.join('.'));
    if (!isDescribable || !isScalar(value) || parent.flow || parent.has('description')) return [];
    const subject = String(value.value).replace(/[\W_]+/g, ' ');
    return [insert(spanOf(value).end, `\n${indentAt(text, key.start)}description: The ${subject}.`)];
  });
}

export const REWRITES: EditKinds = {
  comment: inModels(structure.comments),
  layout: inModels(structure.layouts, structure.keywordCase),
  'renamed-cte': keepingNames(structure.renamedCtes),
  'renamed-alias': keepingNames(structure.renamedAliases),
  wrapped: inModels(structure.wrapped),
  'import-cte': keepingNames(structure.importCtes),
  commuted: keepingNames(expressions.commuted),
  'flipped-comparison': keepingNames(expressions.flippedComparisons),
  'join-spelling': keepingNames(expressions.joinSpellings),
  'cast-spelling': keepingNames(expressions.castSpellings),
  'count-spelling': keepingNames(expressions.countSpellings),
  'coalesce-as-case': keepingNames(expressions.coalesceAsCase),
  'range-spelled-out': keepingNames(expressions.spelledOutRanges),
  'group-by-spelling': keepingNames(expressions.groupBySpellings),
  'star-spelled-out': inModels(structure.spelledOutStar),
  'true-filter': keepingNames(expressions.trueFilters),
  description: (code) => toEdits(yamlFiles(code), descriptions),
};
