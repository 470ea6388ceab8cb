import { describeMovedColumns, findMovedColumns } from '../causes/moved-columns.js';
import { isValueChange, inlinedModels, type Playbook } from './playbook.js';

/** The tables of a `select *` union have the same columns in different positions. */
export const movedColumns: Playbook = {
  name: 'union-by-name',
  async attempt(context) {
    const moved = await findMovedColumns(context);
    if (!moved) return [];
    const edits = new Map<string, string>();
    for (const model of inlinedModels(context, moved.reader))
      await context.editSql(model, edits, moved.matchByName);
    const fix = {
      edits,
      title: `Match the columns of the union in ${moved.reader.name} by name`,
      cause: await describeMovedColumns(context, moved),
      evidence: [],
      expects: context.fault.node?.kind === 'test' ? isValueChange : undefined,
    };
    return edits.size > 0 ? [fix] : [];
  },
};
