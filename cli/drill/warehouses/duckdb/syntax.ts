import { ansiName, literal, sameName } from '../../../../agent-image/sql/names.js';
import type { Syntax } from '../syntax.js';

export const syntax: Syntax = {
  standardType: (sqlType) => sqlType,
  isSameColumn: sameName,

  findView({ database, schema, name }) {
    const matches = Object.entries({ database_name: database, schema_name: schema, view_name: name }).map(
      ([column, value]) => `lower(${column}) = lower(${literal(value)})`,
    );
    return `from duckdb_views() where ${matches.join(' and ')}`;
  },
  replaceTable: (relation, query) => `create or replace table ${ansiName(relation)} as (${query}\n)`,
  dropTable: (relation) => `drop table ${ansiName(relation)}`,

  largest: (value, from) => `(select max(${value}) from ${from})`,
  tryCast: (text, type) => `try_cast(${text} as ${type})`,
  daysBetween: (from, to) => `date_diff('day', ${from}, ${to})`,
  formatDate: (time, format) => `strftime(${time}, ${literal(format)})`,
  epochMilliseconds: (time) => `epoch_ms(${time})`,
  dayOfWeek: (time) => `dayofweek(${time})`,
  hasOtherType: (value, { sqlType }) => `typeof(${value}) <> ${literal(sqlType)}`,

  numberAsText(value) {
    const whole = `try_cast(${value} as hugeint)`;
    return `case when ${value} = ${whole} then ${whole}::varchar else printf('%.9g', ${value}::double) end`;
  },
  hash: (texts) => `md5_number_lower(concat_ws(chr(31), '', ${[...texts, "''"].join()}))`,
};
