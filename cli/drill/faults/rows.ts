// The wrong rows arrive, or the right ones do not.
import { isAttribute, isNew, replacing, selectList } from '../data/inputs.js';
import { unknownKey } from '../data/new-rows.js';
import { eachColumn, type FaultKinds } from './fault.js';

export const ROW_FAULTS: FaultKinds = {
  'loaded-twice': (input) => {
    const { sql, table, key } = input;
    const again = `insert into ${sql} select ${selectList(input)} from ${sql}`;
    // Without a key, a copy cannot be told from a second event.
    const answer = key ? 'patch' : 'no_patch';
    return [
      {
        description: `the night's rows of ${table.name} are loaded twice`,
        answer,
        input,
        sql: `${again} where ${isNew(input)}`,
      },
      {
        description: `all of ${table.name} is loaded twice`,
        answer,
        input,
        sql: again,
      },
    ];
  },

  'fan-out': (input) => {
    const { sql, key, columns, table, syntax } = input;
    return columns
      .filter((column) => key && column.isRead && column.distinct > 1 && isAttribute(input, column))
      .map((column) => {
        const others = `${sql} as o where o.${column.sql} is distinct from t.${column.sql}`;
        return {
          description: `${table.name} gets a second row for some keys, with another ${column.name}`,
          answer: 'no_patch',
          input,
          sql: `insert into ${sql} select ${replacing(input, column, syntax.largest(`o.${column.sql}`, others))}
            from ${sql} as t where rowid % 10 = 0 order by rowid limit 5`,
        };
      });
  },

  orphans: eachColumn((column, input) =>
    column.parent && column !== input.key
      ? [
          {
            description: `refers to rows that ${column.parent.table.name} does not have`,
            answer: 'no_patch',
            sql: `update ${input.sql} set ${column.sql} = ${unknownKey(column)} where ${isNew(input)} and (rowid - ${input.rows}) % 3 = 0`,
          },
        ]
      : [],
  ),

  'missing-values': eachColumn((column, input) => [
    {
      description: 'is NULL in new rows',
      answer: 'no_patch',
      sql: `update ${input.sql} set ${column.sql} = null where ${isNew(input)}`,
    },
  ]),
};

export const TIMING_FAULTS: FaultKinds = {
  'late-load': (input) => [
    {
      description: `the night's rows of ${input.table.name} arrive just after the run`,
      answer: 'retry',
      input,
      isLate: true,
    },
  ],

  'stale-source': (input) => {
    const { sql, table } = input;
    const column = input.columns.find(({ name }) => name === table.loadedAt);
    return [
      {
        description: `${table.name} stops loading`,
        answer: 'no_patch',
        input,
        isLate: true,
        // A freshness rule compares with the clock, so the newest row must also be old.
        sql: column && `update ${sql} set ${column.sql} = least(${column.sql}, current_date - 400)`,
      },
    ];
  },
};

/** Only an incremental model can miss such rows. */
export const INCREMENTAL_FAULTS: FaultKinds = {
  'late-rows': (input) => {
    const dates = input.columns.filter(({ family }) => family === 'time');
    if (!input.time) return [];
    const lastRun = `(select max(${input.time.sql}) from ${input.sql} where not ${isNew(input)})`;
    const age = input.syntax.daysBetween(lastRun, input.time.sql);
    return [3, 30].map((days) => ({
      description: `some new rows of ${input.table.name} are dated ${days} days before the last run`,
      answer: 'full_refresh',
      input,
      extraLoad: `update ${input.sql} set ${dates.map(({ sql }) => `${sql} = ${sql} - (${age} + ${days})::int * interval '1 day'`).join()}
        where ${isNew(input)} and rowid % 2 = 0`,
    }));
  },
};
