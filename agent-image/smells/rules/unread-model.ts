import type { Rule } from '../rule.js';

const STORED = ['table', 'incremental', 'dynamic_table'];
/** By convention these exist only for other models to read. */
const INTERNAL = /^(stg|int|base|tmp)_/;

export const unreadModel: Rule = {
  name: 'unread-model',
  summary: 'A table is built on every run, and nothing reads it.',
  *find({ model: { relation, head, query, file }, project, facts }) {
    const { name, place, config, materialized, readers } = relation;
    if (!STORED.includes(materialized) || readers.length > 0) return;
    const reads = facts.outsideReads?.get(name);
    const isInternal = config.access === 'private' || (INTERNAL.test(name) && config.access !== 'public');
    if (reads === undefined ? !isInternal || project.kind !== 'dbt' : reads > 0) return;
    // It may be read by its plain name, or through a `ref` that Jinja works out.
    const isNamed = (text: string) => [name, place.table].some((each) => text.toLowerCase().includes(each));
    for (const [other, text] of project.texts)
      if (other !== file && /\.sql$/i.test(other) && !other.startsWith(project.testFolder) && isNamed(text))
        return;
    if (project.hasComputedRefs && reads === undefined) return;
    yield {
      at: head,
      about: query,
      reason:
        reads === undefined
          ? 'This internal model is stored on every run, but no model, snapshot or exposure in the project reads it.'
          : 'This table is built on every run, but nothing in the project reads it, and no query from outside has lately.',
      remedy:
        'Ask its owner whether anything still needs it. If not, disable it; if so, declare that reader.',
      keepsRows: 'never',
    };
  },
};
