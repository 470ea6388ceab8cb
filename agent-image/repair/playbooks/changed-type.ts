import type { Fact } from '../../proof/evidence.js';
import { describeRetypes, findRetypes } from '../causes/retyped-columns.js';
import { formatColumn, listColumnReaders } from '../causes/upstream.js';
import { atOutput, atTable, atUses, type ColumnChange, distinctEdits, placeChanges } from './column-edits.js';
import type { Playbook, PlaybookFix } from './playbook.js';

const MAX_CONVERSIONS = 3;

/** Columns have a new type and the same values. A conversion that loses nothing restores the old type. */
export const changedType: Playbook = {
  name: 'changed-type',
  async attempt(context) {
    const { columns } = await findRetypes(context);
    if (columns.length === 0 || columns.some(({ conversions }) => conversions.length === 0)) return [];
    const cause = await describeRetypes(context, columns);
    const most = Math.max(...columns.map(({ conversions }) => conversions.length));
    // A model that still builds has taken on the new type, and the fix changes it back.
    const expects = ({ condition, node }: Fact) =>
      ['retyped_column', 'changed_values'].includes(condition) &&
      node !== undefined &&
      context.wasOverwritten(node);
    const fixes: PlaybookFix[] = [];
    for (let rank = 0; rank < Math.min(most, MAX_CONVERSIONS); rank++) {
      const chosen = columns.flatMap((retype) => {
        const conversion = retype.conversions[rank] ?? retype.conversions[0];
        return conversion ? { retype, conversion } : [];
      });
      const changes: ColumnChange[] = [];
      for (const { retype, conversion } of chosen) {
        const { input, column } = retype;
        for (const reader of await listColumnReaders(context, retype))
          changes.push({ reader, input, name: column.name, column: column.name, conversion });
      }
      const readers = [...new Set(changes.map(({ reader }) => reader.name))].join(' and ');
      const how = new Set(
        chosen.map(({ retype, conversion }) => `${retype.column.name} ${conversion.label}`),
      );
      const title = `Read ${[...how].join(' and ')} in ${readers}`;
      const evidence = chosen.map(
        ({ retype: { input, column }, conversion }) =>
          `Every value of ${formatColumn(input, column.name)} can be read ${conversion.label}.`,
      );
      const variants = [
        await placeChanges(context, changes, [atUses, atTable, atOutput]),
        await placeChanges(context, changes, [atTable, atOutput, atUses]),
      ];
      fixes.push(...distinctEdits(variants).map((edits) => ({ edits, title, cause, evidence, expects })));
    }
    return fixes.filter(({ edits }) => edits.size > 0);
  },
};
