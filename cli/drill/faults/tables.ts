// A source table is renamed or dropped.
import { ansiName, ansiQuote } from '../../../agent-image/sql/names.js';
import { type Input, isNew, selectList } from '../data/inputs.js';
import { type FaultKinds, newNames, type UpstreamFault } from './fault.js';

export const TABLE_FAULTS: FaultKinds = {
  'table-renamed': (input) => newNames(input.relation.name).map((to) => renameTable(input, to)),

  'table-renamed-with-twin': (input) =>
    newNames(input.relation.name).flatMap((to) =>
      ['_backup', '_new'].map((suffix) => {
        const fault = renameTable(input, to);
        const twin = { ...input.relation, name: input.relation.name + suffix };
        return {
          ...fault,
          description: `${fault.description}, and ${twin.name} is yesterday's copy`,
          sql: `create table ${ansiName(twin)} as select ${selectList(input)} from ${input.sql} where not ${isNew(input)}; ${fault.sql}`,
        };
      }),
    ),

  'table-dropped': (input) => {
    const fault = { description: `${input.table.name} is dropped`, answer: 'no_patch', input } as const;
    const twin = { ...input.relation, name: `${input.relation.name}_2` };
    const drop = input.syntax.dropTable(input.relation);
    return [
      { ...fault, sql: drop },
      {
        ...fault,
        description: `${fault.description}, and ${twin.name} has three quarters of its rows`,
        sql: `create table ${ansiName(twin)} as select ${selectList(input)} from ${input.sql} where rowid % 4 > 0; ${drop}`,
      },
    ];
  },
};

function renameTable(input: Input, to: string): UpstreamFault {
  return {
    description: `${input.table.name} is renamed to ${to}`,
    answer: 'patch',
    input,
    sql: `alter table ${input.sql} rename to ${ansiQuote(to)}`,
    renamed: { from: input.relation.name, to },
  };
}
