import { DuckDBInstance } from '@duckdb/node-api';
import { describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { maskJinja } from '../../agent-image/sql/jinja-mask.js';
import { MUTATIONS } from '../../cli/drill/edits/mutations.js';
import { REWRITES } from '../../cli/drill/edits/rewrites.js';
import { SLIPS } from '../../cli/drill/edits/slips.js';
import type { Code, Edit, EditKinds, Model } from '../../cli/drill/project.js';

const KINDS = { ...MUTATIONS, ...REWRITES, ...SLIPS };
const FILE = 'models/loans.sql';
const INPUTS = Object.entries({
  id: 'INTEGER',
  days: 'INTEGER',
  fee: 'INTEGER',
  title: 'VARCHAR',
  lent_on: 'DATE',
}).map(([name, type]) => ({ name, type }));

function codeOf(sql: string, model: Partial<Model> = {}, others: Record<string, string> = {}): Code {
  const defaults = { materialization: 'table', columns: INPUTS, inputColumns: INPUTS, readers: [] };
  return {
    kind: sql.startsWith('create') ? 'sql' : 'dbt',
    path: '.',
    dayOfWeek: (time) => `dayofweek(${time})`,
    files: new Map(Object.entries({ [FILE]: sql, ...others })),
    models: [{ name: 'loans', file: FILE, ...defaults, ...model }],
  };
}

const textOf = ({ files }: Edit) => Object.values(files).join();
const textsOf = (kind: string, code: Code) => KINDS[kind]?.(code).map(textOf);
const allOf = (kinds: EditKinds, code: Code) => Object.values(kinds).flatMap((find) => find(code));

describe('edits of a model', () => {
  const JOIN = 'select a.fee from a join b on a.id = b.id';
  const GROUPED = 'select title, sum(fee) as fees from t group by title';

  // Each case: the kind, the model, a stretch of it, and what one edit makes of that stretch.
  it.each([
    ['operator', 'select id from t where fee > 1', '>', '>='],
    ['operator', 'select id from t {% if x %}where fee is null{% endif %}', 'is null', 'is not null'],
    ['constant', 'select round(fee, 2) as f from t', '2', '3'],
    ['constant', "select date_trunc('month', lent_on) as m from t", 'month', 'quarter'],
    ['constant', "select id from t where lent_on > '2024-02-29'", '29', '01'],
    ['constant', 'select fee::decimal(9, 2) as f from t', '2', '1'],
    ['join-kind', JOIN, 'join', 'left join'],
    ['join-condition', JOIN, 'a.id', 'a.fee'],
    ['join-condition', `${JOIN} and b.days between 1 and 2`, ' and b.days between 1 and 2', ''],
    ['filter', 'select id from t where fee > 1 and days > 2', 'fee > 1 and ', ''],
    ['filter', `${GROUPED} having count(*) > 1`, 'count(*) > 1', 'not (count(*) > 1)'],
    ['aggregate', 'select count(distinct id) as n from t', 'distinct ', ''],
    ['aggregate', 'select rank() over (partition by id order by fee desc) as r from t', ' desc', ''],
    ['swapped-columns', 'select days, fee from t', 'days, fee', 'fee as days, days as fee'],
    ['null-handling', 'select coalesce(fee + 1, 0) as f from t', 'coalesce(fee + 1, 0)', '(fee + 1)'],
    ['null-handling', 'select case when id = 1 then 2 else 3 end as f from t', ' else 3', ''],
    ['set-logic', 'select id from a union all select id from b', ' all', ''],
    ['later-only', GROUPED, 'from t', 'from t\nwhere fee >= 0'],
    ['later-only', 'select t.fee from t', 't.fee', 'greatest(t.fee, 0) as fee'],
    ['setting', 'select id from t', 'select', "{{ config(materialized='incremental') }}\n\nselect"],
    ['setting', "{{ config(tags=['a']) }} select id from t", 'tags', "alias='loans_v2', tags"],
    ['setting', 'create or replace table x as select 1', 'or replace table', 'table if not exists'],
    ['comment', 'select id from t', 'select', '-- Columns for loans.\nselect'],
    ['layout', 'select id from t {{ dbt_utils.group_by(1) }}', 'select id from', 'SELECT id FROM'],
    [
      'renamed-cte',
      'with a as (from t) select id from a',
      'a as (from t) select id from a',
      'a_data as (from t) select id from a_data',
    ],
    ['renamed-alias', 'select l.id from t l', 'l.id from t l', 'src.id from t src'],
    [
      'wrapped',
      'create view x as select 1 as a;',
      'select 1 as a',
      'select * from (\nselect 1 as a\n) as final',
    ],
    [
      'import-cte',
      "select id from {{ ref('a') }}",
      "select id from {{ ref('a') }}",
      "with a_source as (\n    select * from {{ ref('a') }}\n)\n\nselect id from a_source",
    ],
    ['commuted', JOIN, 'a.id = b.id', 'b.id = a.id'],
    ['flipped-comparison', 'select id from t where fee + 1 <= days', 'fee + 1 <= days', 'days >= fee + 1'],
    ['join-spelling', JOIN, 'join', 'inner join'],
    ['cast-spelling', 'select cast(fee + 1 as text) as f from t', 'cast(fee + 1 as text)', '(fee + 1)::text'],
    ['count-spelling', 'select count(*) as n from t', '*', '1'],
    [
      'coalesce-as-case',
      'select coalesce(fee, 0) as f from t',
      'coalesce(fee, 0)',
      'case when fee is not null then fee else 0 end',
    ],
    [
      'range-spelled-out',
      'select fee from t where id not in (1, 2)',
      'id not in (1, 2)',
      '(id <> 1 and id <> 2)',
    ],
    ['group-by-spelling', GROUPED, 'by title', 'by 1'],
    ['star-spelled-out', 'select * from t', '*', 'id,\n    days,\n    fee,\n    title,\n    lent_on'],
    ['true-filter', 'select id from t where fee > 1', 'where', 'where 1 = 1 and'],
    ['typo', 'select title from t', 'title', 'tilte'],
    ['typo', GROUPED, ',', ''],
    ['bad-ref', "select id from {{ ref('books') }}", 'books', 'book'],
    ['bad-ref', 'create view x as select id from raw.books', 'books', 'boks'],
    ['broken-jinja', "select id from {{ ref('books') }}", '}}', '}'],
    ['broken-jinja', 'select id from t {% if x %}limit 1{% endif %}', '{% endif %}', ''],
    ['half-made-change', GROUPED, 'fees', 'fees,\n    fee'],
  ])('%s: %s', (kind, sql, before, after) => {
    expect(textsOf(kind, codeOf(sql))).toContain(sql.replace(before, after));
  });

  it.each([
    ['operator', "select *, count(*) as n, 'a > b' as s from t -- a > b\n{# a > b #} {{ f(1 > 2) }}"],
    ['constant', 'select id, fee from t group by 1, 2 order by 2'],
    ['count-spelling', 'select count(*) from t'],
    ['commuted', 'select fee - days + id as n from t where {{ f() }} = id'],
    ['renamed-cte', 'with fee as (from t) select fee from fee'],
    ['renamed-cte', "with a as (from t) select {{ f('a') }} from a"],
    ['wrapped', '{% if x %}select 1 as a{% else %}select 2 as a{% endif %}'],
  ])('%s leaves alone %s', (kind, sql) => {
    expect(textsOf(kind, codeOf(sql))).toEqual([]);
  });

  it('names the line, and keeps a byte order mark and CRLF', () => {
    const code = codeOf('\uFEFFselect id\r\nfrom t\r\nwhere fee > 1\r\n');
    expect(MUTATIONS.operator?.(code)[0]?.description).toBe('models/loans.sql:3: `>` became `>=`');
    for (const edit of allOf(KINDS, code)) expect(textOf(edit)).toMatch(/^\uFEFF([^\n]|\r\n)*$/);
  });

  it('changes an incremental model without breaking its Jinja', () => {
    const sql = `{{ config(materialized='incremental', unique_key='id') }}
      select id, {% for n in [1, 2] %} fee * {{ n }} as fee_{{ n }}, {% endfor %} lent_on from {{ ref('a') }}
      where fee > 0 {% if is_incremental() %} and lent_on > (select max(lent_on) from {{ this }}) {% endif %}`;
    const code = codeOf(sql, { materialization: 'incremental' });
    expect(textsOf('setting', code)).toContain(sql.replace("key='id'", 'key=none'));
    expect(textsOf('setting', code)).toContain(sql.replace('lent_on >', 'lent_on >='));
    for (const edit of allOf({ ...MUTATIONS, ...REWRITES }, code))
      expect(maskJinja(textOf(edit)).error, edit.description).toBeUndefined();
  });
});

describe('edits of other files', () => {
  const others = {
    'dbt_project.yml': 'name: library\nvars:\n  grace_days: 3\n',
    'macros/late.sql': '{% macro late(days) %}{{ days }} > 14{% endmacro %}',
    'tests/once.sql': 'select id from loans group by id having count(*) > 1',
    'models/schema.yml': [
      'models:',
      '  - name: loans',
      '    columns:',
      '      - name: id',
      '        data_tests: [unique, not_null]',
      '      - name: title',
      '        data_tests:',
      '          - not_null',
      '          - accepted_values:',
      '              values: [a]',
      '',
    ].join('\n'),
  };
  const code = codeOf('select id, fee from t', {}, others);

  it.each<[string, keyof typeof others, string, string]>([
    ['constant', 'macros/late.sql', '14', '15'],
    ['setting', 'dbt_project.yml', '3', '4'],
    ['setting', 'tests/once.sql', '1', '2'],
    ['setting', 'models/schema.yml', 'unique, ', ''],
    ['setting', 'models/schema.yml', '- not_null', '- not_null: { config: { where: title is not null } }'],
    ['setting', 'models/schema.yml', ' values', ' config: { severity: warn }\n              values'],
    ['description', 'models/schema.yml', 'name: id', 'name: id\n        description: The id.'],
    ['broken-yaml', 'models/schema.yml', 'not_null]', 'not_null'],
  ])('%s: %s', (kind, path, before, after) => {
    expect(textsOf(kind, code)).toContain(others[path].replace(before, after));
  });

  it('breaks YAML only in a slip', () => {
    for (const edit of allOf({ ...MUTATIONS, ...REWRITES }, code))
      if (edit.description.includes('.yml:')) expect(() => parse(textOf(edit))).not.toThrow();
    for (const edit of SLIPS['broken-yaml']?.(code) ?? [])
      expect(() => parse(textOf(edit)), edit.description).toThrow();
  });

  it('renames only a column that something else uses', () => {
    expect(SLIPS['half-made-change']?.(code)).toMatchObject([
      { renamed: { from: 'id', to: 'id_value' }, files: { [FILE]: 'select id as id_value, fee from t' } },
    ]);
  });
});

describe('on DuckDB', () => {
  const SETUP = `
    create schema raw;
    create table raw.loans as
    select nullif(n % 7, 0)::integer as id, nullif(n % 11 - 2, 5)::integer as days, nullif(n * 7 % 13, 1)::integer as fee,
      ['a', 'B', '', null][n % 4 + 1] as title, date '2024-01-01' + nullif(n * 9 % 70, 0)::integer as lent_on
    from range(60) as numbers (n);
    create table shelves as select n::integer as id, ['a', 'c', null][n % 3 + 1] as title from range(1, 6) as numbers (n)`;

  it.each([
    `with recent as (
       select l.id, l.title, l.fee * l.days as cost, coalesce(l.fee - 1, 0) as fee, l.lent_on::timestamp as lent_at
       from raw.loans as l -- select, from
       where l.lent_on between date '2024-01-05' and date '2024-03-01' and (l.days > 0 or l.title in ('a', 'B'))
     ), totals as (
       select s.title, date_trunc('month', lent_at) as month, count(*) as loans, sum(recent.fee) as fee, max(cost) as top
       from recent left join shelves s on recent.id = s.id and s.title <> 'c'
       group by 1, 2 having count(*) >= 1
     )
     select * from totals`,
    `SELECT id, title, CASE WHEN fee IS NOT NULL AND NOT days < 2 THEN fee + days WHEN fee != 3 THEN -fee::bigint ELSE 0 END AS fee,
       CAST(fee / 3 AS DECIMAL(8, 2)) AS third, sum(fee) OVER (PARTITION BY id, title ORDER BY days)::integer AS running
     FROM raw.loans
     WHERE id NOT IN (2, 3) OR days NOT BETWEEN 1 AND 4 AND title IS DISTINCT FROM 'a' OR id = any(SELECT id FROM shelves)
     QUALIFY rank() OVER (PARTITION BY id ORDER BY lent_on DESC) <= 3`,
    `select shelves.title, count(*), sum(fee + days) filter (where days > 1) as fee
     from raw.loans join shelves on loans.id = shelves.id group by shelves.title
     union all
     select distinct title, id, extract(day from lent_on + interval 2 day) from raw.loans where fee - days * 2 > 1`,
  ])('rewrites keep the result and mutations run: %#', async (query) => {
    const instance = await DuckDBInstance.create(':memory:', { threads: '1' });
    const connection = await instance.connect();
    await connection.run(SETUP);
    const build = async (sql: string) => {
      await connection.run(`drop table if exists built; ${sql}`);
      const result = await connection.runAndReadAll('from built order by all');
      const columns = result.columnNames().map((name, at) => ({ name, type: String(result.columnType(at)) }));
      return { columns, rows: result.getRowsJson() };
    };
    const shareBuilt = async (edits: Edit[]) => {
      let built = 0;
      for (const edit of edits)
        built += await build(textOf(edit)).then(
          () => 1,
          () => 0,
        );
      return built / edits.length;
    };

    const sql = `create or replace table built as\n${query};\n`;
    const expected = await build(sql);
    const inputColumns = [...INPUTS, ...INPUTS.filter(({ name }) => name === 'id' || name === 'title')];
    const code = codeOf(sql, { columns: expected.columns, inputColumns });
    const rewrites = allOf(REWRITES, code);
    expect(rewrites.length).toBeGreaterThan(15);
    for (const edit of rewrites) expect(await build(textOf(edit)), edit.description).toEqual(expected);
    expect(await shareBuilt(allOf(MUTATIONS, code))).toBeGreaterThan(0.8);
    expect(await shareBuilt(allOf(SLIPS, code))).toBeLessThan(0.2);
    connection.closeSync();
    instance.closeSync();
  });
});
