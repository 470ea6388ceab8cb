import { describe, expect, it } from 'vitest';
import { check } from '../support/check.js';
import { fix, runSql, sqlPipeline } from '../support/pipelines.js';
import { tempDir, tempRepo } from '../support/repo.js';

const LOAD = `create table raw.sales as
  select n as id, (n * 31 % 97)::int as price, (n * 17 % 89)::int as cost, (case when n % 9 > 0 then n % 7 end)::varchar as units, n % 10 = 0 as is_test
  from range(300) t (n)`;
const SALES =
  'create or replace table sales as select id, price, cast(units as int) as units from raw.sales where not is_test';
/** New rows, and updates that show in another column. */
const NEW_LOAD = `insert into raw.sales select * replace (id + 1000 as id) from raw.sales where id < 30;
  update raw.sales set price = price + 1, units = '99' where id between 41 and 49`;

describe('a repair that builds green', () => {
  const rename = 'alter table raw.sales rename price to amount';
  const blank = "insert into raw.sales values (5000, 1, 1, 'N/A', false)";
  it.each([
    [rename, 'price,', 'amount as price,', 'pass', 'confirmed-repair'],
    [rename, 'price,', 'cost as price,', 'needs_human', 'changed-values'],
    [rename, 'price,', 'null::int as price,', 'needs_human', 'masked-values'],
    [rename, 'price,', 'amount,', 'needs_human', 'lost-columns'],
    [
      `${rename}; update raw.sales set amount = null where id > 1000`,
      'price,',
      'amount as price,',
      'needs_human',
      'changed-values',
    ],
    [
      'alter table raw.sales rename is_test to is_demo; alter table raw.sales add is_void bool default false',
      'is_test',
      'is_void',
      'needs_human',
      'changed-values',
    ],
    [blank, 'cast(units', "cast(nullif(units, 'N/A')", 'warn', 'accounted-change'],
    [blank, 'cast(units', "cast(replace(units, 'N/A', '0')", 'needs_human', 'masked-values'],
    [blank, 'not is_test', "not is_test and units is distinct from 'N/A'", 'needs_human', 'lost-rows'],
    [blank.replace('N/A', '12 boxes'), 'cast(units', 'try_cast(units', 'needs_human', 'masked-values'],
    [
      blank.replace('N/A', '-1,200'),
      'cast(units',
      "cast(regexp_replace(units, '\\D', '', 'g')",
      'needs_human',
      'unchecked-values',
    ],
  ])('after `%s`, with `%s` made `%s`, is %s', async (drift, old, text, verdict, rule) => {
    const pipeline = await sqlPipeline({ 'sales.sql': SALES }, LOAD, `${NEW_LOAD}; ${drift}`);
    const proof = await check(pipeline, { 'sales.sql': SALES.replace(old, text) });
    expect([proof.verdict, proof.rules]).toEqual([verdict, expect.arrayContaining([rule])]);
  });

  it('may drop exact copies, but not other versions of a row, and may not edit the test', async () => {
    const test = { 'tests/once.sql': 'select id from sales group by id having count(*) > 1' };
    const pipeline = await sqlPipeline(
      { 'sales.sql': SALES },
      LOAD,
      'insert into raw.sales from raw.sales where id = 7',
      test,
    );
    const deduplicated = {
      'sales.sql': `${SALES} qualify row_number() over (partition by id order by price) = 1`,
    };
    expect((await check(pipeline, deduplicated)).verdict).toBe('warn');
    expect((await check(pipeline, { 'tests/once.sql': `${test['tests/once.sql']} + 1` })).rules).toEqual([
      'edited-test',
    ]);
    await runSql(
      pipeline.warehouse,
      'insert into raw.sales select * replace (500 as price) from raw.sales where id = 8',
    );
    expect((await check(pipeline, deduplicated)).rules).toContain('lost-rows');
  });
});

it('ignores non-deterministic columns in a refactor', async () => {
  const sql = SALES.replace('id,', 'id, now() as built_at, random() as sample,');
  const pipeline = await sqlPipeline({ 'sales.sql': sql }, LOAD);
  const proof = await check(pipeline, { 'sales.sql': sql.replace('not is_test', 'is_test = false') });
  expect(proof).toMatchObject({
    verdict: 'warn',
    rules: ['unstable-columns'],
    tables: [{ unstable: ['built_at', 'sample'] }],
  });
});

describe('an incremental dbt model', () => {
  const model = (
    columns: string,
    settings = '',
  ) => `{{ config(materialized='incremental', unique_key='id'${settings}) }}
    select ${columns} from raw.sales {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}`;

  async function withNewColumn(drift = '') {
    const warehouse = `${tempDir()}/prod.duckdb`;
    await runSql(
      warehouse,
      `create schema raw; ${LOAD}; create table sales as select id, price from raw.sales; ${NEW_LOAD.split(';')[0]}; ${drift}`,
    );
    const repo = tempRepo({
      'dbt_project.yml': 'name: till\nprofile: till\n',
      'profiles.yml': `till: {target: prod, outputs: {prod: {type: duckdb, path: "${warehouse}"}}}`,
      'models/sales.sql': model('id, price, cost'),
      'models/margin.sql':
        "{{ config(materialized='table') }} select sum(price - cost) as margin from {{ ref('sales') }}",
    });
    return { ...repo, warehouse };
  }

  it('gets a rehearsed full refresh, and a patch that skips the backfill is caught', async () => {
    const pipeline = await withNewColumn();
    expect((await fix(pipeline)).run).toMatchObject({
      outcome: 'operation',
      command: 'dbt run --full-refresh --select sales',
    });
    const proof = await check(pipeline, {
      'models/sales.sql': model('id, price, cost', ", on_schema_change='append_new_columns'"),
    });
    expect(proof.rules).toContain('needs-backfill');
  });

  it('gets no full refresh that would pass on a change of type, unless a commit made that change', async () => {
    const strict = (columns: string) => ({
      'models/sales.sql': model(columns, ", on_schema_change='fail'"),
      'models/margin.sql': 'select 1 as margin',
    });
    const upstream = await withNewColumn('alter table raw.sales alter price type varchar');
    upstream.commit(strict('id, price'));
    const { run } = await fix(upstream);
    expect(run.outcome).toBe('escalate');
    expect(run.evidence).toContainEqual(expect.stringMatching(/changes sales.price from \S+ to VARCHAR/));

    const deliberate = await withNewColumn();
    deliberate.commit(strict('id, price'));
    deliberate.commit(strict('id, price::varchar as price'));
    expect((await fix(deliberate)).run.outcome).toBe('operation');
  });

  it('is judged as production will hold it, tonight and on later nights', async () => {
    const pipeline = await withNewColumn('delete from raw.sales where id < 40');
    const working = model('id, price');
    pipeline.commit({ 'models/sales.sql': working, 'models/margin.sql': 'select 1 as margin' });
    const judge = async (text: string) => (await check(pipeline, { 'models/sales.sql': text })).said;
    expect(await judge(model('id, price, cost'))).toContain('never gets the new column cost');
    expect(await judge(working.replace("'incremental'", "'table'"))).toContain(
      'loses 40 of the 300 rows of history',
    );
    expect(await judge(working.replace('id >', 'id >='))).toBe('');
    const appending = working.replace(", unique_key='id'", '').replace('id >', 'id >=');
    expect(await judge(appending)).toContain(
      'A second run of sales, with no new input, adds or changes 1 row',
    );
    await runSql(pipeline.warehouse, 'insert into sales select id, price from raw.sales where id >= 1000');
    expect(await judge(working.replace('id >', 'id = 1 + 9 *'))).toContain('may never load a new row');
    const badBranch = working.replace('{% endif', '{% else %} where gone > 0 {% endif');
    expect(await judge(badBranch)).toContain('fails when run from scratch');
  });

  it('gets no full refresh when the source has lost its history', async () => {
    const { run } = await fix(await withNewColumn('delete from raw.sales where id < 40'));
    expect(run).toMatchObject({
      outcome: 'escalate',
      evidence: [expect.stringContaining('would lose 40 of')],
    });
  });
});
