import type { SmellRule } from '../rule.js';
import { allTables } from '../syntax/walk.js';

export const idleTask: SmellRule = {
  name: 'idle-task',
  summary: 'A scheduled task reads a stream without checking whether it has data.',
  *find({ model, project, selects }) {
    const { task } = model;
    if (!task?.isScheduled || task.hasCondition) return;
    const read = project.files.find(({ file }) => file === model.file)?.read() ?? [];
    // Its other statements may have work to do when the stream is empty.
    if (typeof read === 'string' || read.some((other) => other !== model && other.task === task)) return;
    const stream = selects
      .flatMap(allTables)
      .map((table) => model.resolve(table))
      .find((relation) => relation?.materialized === 'stream');
    if (!stream) return;
    yield {
      at: task,
      reason: `This task starts its warehouse on every scheduled run, even when the stream \`${stream.name}\` is empty.`,
      remedy: `Add \`WHEN SYSTEM$STREAM_HAS_DATA('${stream.spelling}')\`.`,
      keepsRows: 'always',
    };
  },
};
