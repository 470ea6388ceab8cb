import type { ScannedProject } from '../project/project.js';
import type { SmellRule } from '../rule.js';

const STORED = ['table', 'incremental', 'dynamic_table', 'materialized_view'];
/** By convention these exist only for other models to read. */
const INTERNAL = /^(stg|int|base|tmp)_/;

export const unreadModel: SmellRule = {
  name: 'unread-model',
  summary: 'A table is built on every run, and nothing reads it.',
  *find({ model: { relation, head, query, file }, project, facts }) {
    const { name, location, config, materialized, readers } = relation;
    if (!STORED.includes(materialized) || readers.length > 0) return;
    const reads = facts.outsideReads?.get(name);
    const isInternal = config.access === 'private' || (INTERNAL.test(name) && config.access !== 'public');
    if (reads === undefined ? !isInternal || project.kind !== 'dbt' : reads > 0) return;
    // It may be read by a hard-coded name, or through a computed `ref`.
    if ([name, location.table].some((word) => filesNaming(word, project).some((other) => other !== file)))
      return;
    if (project.hasComputedRefs && reads === undefined) return;
    yield {
      at: head,
      about: query,
      reason:
        reads === undefined
          ? 'This internal model is stored on every run, but no model, snapshot or exposure in the project reads it.'
          : 'This table is built on every run, but nothing in the project reads it, and no outside query has read it recently.',
      remedy:
        'Ask its owner whether anything still needs it. If not, disable it; if so, declare that consumer.',
      keepsRows: 'never',
    };
  },
};

const indexes = new WeakMap<ScannedProject, Map<string, string[]>>();

/** The SQL files outside the tests in which a relation's name appears at all. */
function filesNaming(name: string, project: ScannedProject): string[] {
  let index = indexes.get(project);
  if (!index) {
    index = new Map(
      project.relations.flatMap((each) => [each.name, each.location.table]).map((word) => [word, []]),
    );
    for (const [file, text] of project.texts) {
      if (!/\.sql$/i.test(file) || file.startsWith(project.testFolder)) continue;
      for (const word of new Set(text.toLowerCase().match(/[\p{L}\p{N}_$]+/gu))) index.get(word)?.push(file);
    }
    indexes.set(project, index);
  }
  return index.get(name) ?? [];
}
