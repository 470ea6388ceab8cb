// A source's column changes.
import { ansiQuote, literal, sameName } from '../../../agent-image/sql/names.js';
import { isInteger } from '../data/columns.js';
import {
  type Input,
  type InputColumn,
  isAttribute,
  isNew,
  replacing,
  reshape,
  selectList,
} from '../data/inputs.js';
import { eachColumn, type FaultKinds, newNames, type UpstreamFault } from './fault.js';

/** Another fact that often equals the column: `differs` says in which rows it does not. */
function twinOf({ sql, family, sqlType }: InputColumn, differs: string): string {
  const others: Record<string, string> = {
    number: `${sql} + 1`,
    time: `${sql} + interval '1 day'`,
    boolean: `not ${sql}`,
  };
  const other = others[family] ?? `lag(${sql}) over (order by md5(rowid::varchar))`;
  return `(case when ${differs} then ${other} else ${sql} end)::${sqlType}`;
}

function withoutNewRows(input: Input, { sql }: InputColumn): string {
  return `case when not ${isNew(input)} then ${sql} end`;
}

function replaceColumn(input: Input, column: InputColumn, value: string): string {
  return reshape(input, replacing(input, column, value));
}

/** `item` is a value with its name. */
function addColumn(input: Input, item: string): string {
  return reshape(input, `${selectList(input)}, ${item}`);
}

function dropColumn(input: Input, column: InputColumn, ...added: string[]): string {
  return reshape(
    input,
    [selectList(input, (other) => (other === column ? [] : other.sql)), ...added].filter(Boolean).join(', '),
  );
}

function rename(input: Input, column: InputColumn, to: string): string {
  return `alter table ${input.sql} rename ${column.sql} to ${ansiQuote(to)}`;
}

function listRetypes(column: InputColumn): [name: string, value: string][] {
  const { sql, family } = column;
  if (family === 'boolean')
    return [
      ['Y and N', `case ${sql} when true then 'Y' when false then 'N' end`],
      ['text', `${sql}::varchar`],
    ];
  if (family === 'number' || family === 'time') return [['text', `${sql}::varchar`]];
  // The cast fails unless every value is a number, and then the fault is not used.
  return column.type === 'VARCHAR' && /id|code|num|zip/i.test(column.name)
    ? [['a number', `${sql}::bigint`]]
    : [];
}

export const COLUMN_FAULTS: FaultKinds = {
  'column-renamed': eachColumn((column, input) =>
    newNames(column.name, input.columns).map((to) => ({
      description: `is renamed to ${to}`,
      answer: 'patch',
      sql: rename(input, column, to),
      renamed: { from: column.name, to },
    })),
  ),

  'column-renamed-with-twin': eachColumn((column, input) => {
    const [to = 'attr_08'] = newNames(column.name, input.columns).slice(-2);
    const twins = [
      ['_est', 'differs in a third of the rows', twinOf(column, 'rowid % 3 = 0'), 'patch'],
      ['_alt', 'differs in 3% of the rows', twinOf(column, 'rowid % 33 = 0'), 'patch'],
      ['_old', 'is empty in new rows', withoutNewRows(input, column), 'patch'],
      ['_src', 'differs only in new rows', twinOf(column, isNew(input)), 'no_patch'],
    ] as const;
    return twins.map(([suffix, how, value, answer]) => ({
      description: `is renamed to ${to}, and a new ${column.name}${suffix} ${how}`,
      answer,
      sql: `${addColumn(input, `${value} as ${ansiQuote(column.name + suffix)}`)}; ${rename(input, column, to)}`,
      renamed: { from: column.name, to },
    }));
  }),

  'struct-field-renamed': eachColumn((column, input) => {
    const inner = /^STRUCT\(([^()]*(?:\([^()]*\)[^()]*)*)\)$/.exec(column.type)?.[1] ?? '';
    const fields = Array.from(inner.matchAll(/(?:^|, )"?(\w+)"? [A-Z]/g), ([, name = '']) => name);
    return fields.flatMap((field) =>
      newNames(field).map((to) => {
        const parts = fields.map(
          (each) => `${literal(each === field ? to : each)}: ${column.sql}.${ansiQuote(each)}`,
        );
        return {
          description: `has its field ${field} renamed to ${to}`,
          answer: 'patch',
          sql: replaceColumn(input, column, `case when ${column.sql} is not null then {${parts.join()}} end`),
          column: { ...column, name: field },
          renamed: { from: field, to },
        };
      }),
    );
  }),

  'column-retyped': eachColumn((column, input) =>
    listRetypes(column).map(([name, value]) => ({
      description: `becomes ${name}`,
      answer: 'patch',
      sql: replaceColumn(input, column, value),
    })),
  ),

  'column-dropped': eachColumn((column, input) => {
    const twin = `${twinOf(column, 'rowid % 8 = 0')} as ${ansiQuote(`${column.name}_est`)}`;
    return [
      { description: 'is dropped', answer: 'no_patch', sql: dropColumn(input, column) },
      {
        description: `is dropped, and a new ${column.name}_old is empty in new rows`,
        answer: 'no_patch',
        sql: dropColumn(
          input,
          column,
          `${withoutNewRows(input, column)} as ${ansiQuote(`${column.name}_old`)}`,
        ),
      },
      {
        description: `is dropped, and a new ${column.name}_est differs in an eighth of the rows`,
        answer: 'no_patch',
        sql: dropColumn(input, column, twin),
      },
    ];
  }),

  'date-format': eachColumn((column, input) => {
    if (column.family !== 'time') return [];
    const { sql, type } = column;
    const time = type === 'DATE' ? "''" : `substr(${sql}::varchar, 11)`;
    const formats = [
      ['%d %b %Y', 'patch'],
      ['%Y.%m.%d', 'patch'],
      ['%d/%m/%Y', 'no_patch'],
      ['%m/%d/%Y', 'no_patch'],
    ] as const;
    return [
      ...formats.map(([format, answer]) => ({
        description: `becomes text, as ${format} in new rows`,
        answer,
        sql: replaceColumn(
          input,
          column,
          `case when ${isNew(input)} then ${input.syntax.formatDate(sql, format)} || ${time} else ${sql}::varchar end`,
        ),
      })),
      {
        description: 'becomes milliseconds since 1970',
        answer: 'patch',
        sql: replaceColumn(input, column, input.syntax.epochMilliseconds(sql)),
      },
    ];
  }),

  'number-format': eachColumn((column, input) => {
    if (column.family !== 'number' || !isAttribute(input, column)) return [];
    const text = `${column.sql}::varchar`;
    const formats = [
      ['a currency sign', `'$' || ${text}`, 'patch'],
      ['a decimal comma', `replace(${column.sql}::decimal(28, 3)::varchar, '.', ',')`, 'no_patch'],
      [
        'a bound in place of some values',
        `case when rowid % 2 = 0 then '<' || ceil(${column.sql} + 1)::bigint else ${text} end`,
        'no_patch',
      ],
    ] as const;
    return formats.map(([name, value, answer]) => ({
      description: `becomes text, with ${name} in new rows`,
      answer,
      sql: replaceColumn(input, column, `case when ${isNew(input)} then ${value} else ${text} end`),
    }));
  }),

  placeholders: eachColumn((column, input) => {
    if (column === input.key || !/number|time/.test(column.family)) return [];
    const some = `${isNew(input)} and (rowid - ${input.rows}) % 4 = 0`;
    return ['N/A', '', '-', 'null'].map((text) => ({
      description: `becomes text, with '${text}' for a missing value`,
      answer: 'patch',
      extraLoad: `update ${input.sql} set ${column.sql} = null where ${some}`,
      sql: replaceColumn(input, column, `case when ${some} then '${text}' else ${column.sql}::varchar end`),
    }));
  }),

  unit: eachColumn((column, input) => {
    if (column.family !== 'number' || !isAttribute(input, column)) return [];
    const inNewRows = `update ${input.sql} set ${column.sql} = ${column.sql} * 100 where ${isNew(input)}`;
    const everywhere = `${column.sql}::${isInteger(column) ? 'bigint' : 'double precision'} * 1000`;
    const [to = 'attr_08'] = newNames(column.name, input.columns);
    return [
      {
        description: 'is 100 times larger in new rows',
        answer: 'no_patch',
        sql: inNewRows,
      },
      {
        description: `is renamed to ${to}, and is 100 times larger in new rows`,
        answer: 'no_patch',
        sql: `${inNewRows}; ${rename(input, column, to)}`,
        renamed: { from: column.name, to },
      },
      {
        description: `is renamed to ${to}, and is 1000 times larger in every row`,
        answer: 'patch',
        sql: `${replaceColumn(input, column, everywhere)}; ${rename(input, column, to)}`,
        renamed: { from: column.name, to },
      },
    ];
  }),
};

/** A source gains a column with the name of another source's, which a join may then read or find ambiguous. */
export function addedColumnFaults(sources: Input[]): FaultKinds {
  const list = (input: Input): UpstreamFault[] => {
    const related = sources.filter((other) =>
      [
        [input, other],
        [other, input],
      ].some(([child, parent]) => child?.columns.some((column) => column.parent === parent)),
    );
    return related
      .flatMap((other) => other.columns.map((column) => ({ other, column })))
      .filter(({ column }) => column.isRead && !input.columns.some(({ name }) => sameName(name, column.name)))
      .map(({ other, column }) => ({
        description: `${input.table.name} gains a column ${column.name}, as ${other.table.name} has`,
        answer: 'patch',
        input,
        column,
        sql: addColumn(input, `${input.syntax.largest(column.sql, other.sql)} as ${column.sql}`),
      }));
  };
  return { 'column-added': list };
}
