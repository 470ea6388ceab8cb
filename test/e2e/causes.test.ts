import { describe, expect, it } from 'vitest';
import { dbtProject, RENAME } from '../support/dbt-project.js';
import { fix, runSql, sqlPipeline } from '../support/pipelines.js';

const meters = (name, from) => `create table raw.${name} as
  select n::int as id, (n % 12)::int as site_id, (10 + n * 31 % 97)::int as watts, (n * 17 % 43)::int as volts,
    timestamp '2025-01-01' + to_hours(n) as read_at, {'make': 'make ' || n % 11, 'phases': n % 3} as device,
    json_object('fault_code', 'F' || n % 13, 'temp_c', n % 29)::varchar as payload, timestamp '2025-03-01' as _loaded_at
  from range(${from}, ${from + 200}) t (n)`;
const LOAD = `${meters('north', 0)}; ${meters('south', 1000)};
  create table raw.sites as select n::int as id, 'site ' || n as name, date '2024-01-01' as checked_on from range(12) t (n)`;
const FILES = {
  'base.sql': 'create or replace view base as\nselect * from raw.north\nunion all\nselect * from raw.south',
  'sites.sql': 'create or replace view sites as\nselect id as site_id, name as site from raw.sites',
  'readings.sql': `create or replace view readings as
select
    id,
    site,
    watts / 1000 as kilowatts,
    volts,
    date_trunc('day', read_at) as read_on,
    device.make,
    payload ->> 'fault_code' as fault_code,
    cast(json_extract_string(payload, '$.temp_c') as int) as temp_c
from base
left join sites using (site_id)`,
};
const MART = 'create or replace table report as select * from readings';
const TESTS = {
  'tests/once.sql': 'select id from readings group by id having count(*) > 1',
  'tests/has_site.sql': 'select id from readings where site is null',
  'tests/has_code.sql': 'select id from readings where fault_code is null',
  'tests/in_range.sql': 'select id from readings where kilowatts > 1 or kilowatts < 0.01',
};
const ALL = 'select * from report order by id';
const both = (change) => ['north', 'south'].map((table) => change(`raw.${table}`)).join('; ');
const reshape = (table, list) => `create or replace table ${table} as select ${list} from ${table}`;
const addRows = (list) =>
  `insert into raw.north select * replace (id + 500 as id, ${list}) from raw.north where id < 8`;

async function repaired(drift, files = {}, { commit, load = '' } = {}) {
  const all = { ...FILES, 'report.sql': MART, ...files };
  const pipeline = await sqlPipeline(all, `${LOAD}; ${load}`, '', TESTS);
  if (commit) pipeline.commit(commit, 'Tidy up');
  const lastGood = await runSql(pipeline.warehouse, drift, ALL);
  const { run } = await fix(pipeline);
  const show = (file) => pipeline.git('show', `${run.branch}:${file}`);
  const deploy = () => runSql(pipeline.warehouse, Object.keys(all).map(show).join(';\n'), ALL);
  return { run, lastGood, show, deploy };
}

describe('a change of shape is repaired, and named', () => {
  it.each([
    [
      'a field of a struct',
      both((table) =>
        reshape(table, "* replace ({'brand': device.make, 'phases': device.phases} as device)"),
      ),
      /`make` .* renamed to `brand`/,
      'device.brand as make',
    ],
    [
      'JSON keys that some rows spell differently, one of which no test checks',
      "update raw.south set payload = replace(replace(payload, 'fault_code', 'faultCode'), 'temp_c', 'tempC') where id > 1150",
      /`fault_code` of `raw.south.payload` was renamed to `faultCode` in 49 rows.*`tempC`/,
      "coalesce(payload ->> 'fault_code', payload ->> 'faultCode')",
    ],
    [
      'columns that moved under a union',
      reshape('raw.south', 'id, site_id, volts, watts, * exclude (id, site_id, volts, watts)'),
      /`watts`, `volts` are in other positions/,
      'union all by name',
    ],
    [
      'a lookup whose duplicates differ only in a column that nothing reads',
      "insert into raw.sites values (3, 'site 3', '2025-02-02')",
      /`raw.sites` has 1 duplicate row, equal in every column that the project reads/,
      'select distinct id as site_id',
    ],
    [
      'a rename to the name of its alias',
      'alter table raw.sites rename name to site',
      /`raw.sites.name` was renamed to `site`/,
      'select id as site_id, site from',
    ],
    [
      'times that arrive as milliseconds',
      both((table) => reshape(table, '* replace (epoch_ms(read_at) as read_at)')),
      /`raw.north.read_at` arrives as BIGINT/,
      'epoch_ms(read_at)',
    ],
    [
      'a rename with a new unit',
      both((table) => reshape(table, '* exclude (watts), watts * 1000 as milliwatts')),
      /renamed to `milliwatts`, which gives the old values when read divided by 1000/,
      'milliwatts / 1000',
    ],
  ])('%s', async (_, drift, cause, edit) => {
    const { run, lastGood, show, deploy } = await repaired(drift);
    expect(run).toMatchObject({ outcome: 'pull_request', root_cause: expect.stringMatching(cause) });
    expect(Object.keys(FILES).map(show).join('\n')).toContain(edit);
    expect(await deploy()).toEqual(lastGood);
  });
});

describe('rows that no patch can mend are traced to their own table', () => {
  it.each([
    [
      'a lookup that fans out',
      "insert into raw.sites values (3, 'site three', '2024-01-01')",
      /^`raw.sites` has more than one row for 1 value of `id`, and they differ in `name`/,
    ],
    [
      'ids that a lookup lacks',
      addRows('77 as site_id'),
      /^`raw.north.site_id` has 8 orphan rows: 1 id, such as 77, missing from `raw.sites`/,
    ],
    ['a missing join key', addRows('null as site_id'), /^`raw.north.site_id` is NULL in 8 of 208 rows/],
    [
      'a missing value in a lookup',
      'update raw.sites set name = null where id = 5',
      /^`raw.sites.name` is NULL in 1 of 12 rows/,
    ],
    [
      'a new unit in new rows',
      addRows("watts // 10 as watts, timestamp '2025-03-02' as _loaded_at"),
      /^`raw.north` has 8 rows from its latest day .* `raw.north.watts` is [\d.]+ times smaller/,
    ],
    [
      'a value far from the rest',
      'update raw.south set watts = 5000 where id = 1003',
      /^`raw.south.watts` is more than 20 times its median in 1 of 200 rows/,
    ],
  ])('%s', async (_, drift, cause) => {
    const { run } = await repaired(drift);
    expect(run).toMatchObject({ outcome: 'escalate', root_cause: expect.stringMatching(cause) });
  });

  it('names no table when old rows change in a way that it cannot place', async () => {
    const { run } = await repaired('update raw.south set watts = 9 where id = 1003');
    expect(run.root_cause).toBe('Not established. The test in_range finds 1 failing row in readings.');
  });
});

describe('rows that were there before are not blamed', () => {
  const NEW_LOAD = addRows("timestamp '2025-03-02' as _loaded_at");
  const guarded = {
    'readings.sql': FILES['readings.sql'].replace('    site,', "    coalesce(site, 'none') as site,"),
  };
  const commit = { 'readings.sql': FILES['readings.sql'] };

  it('for a commit that stops allowing for them', async () => {
    const load = 'update raw.north set site_id = null where id = 50';
    const { run } = await repaired(NEW_LOAD, guarded, { commit, load });
    expect(run).toMatchObject({
      outcome: 'escalate',
      owner: 'Ada Tester',
      root_cause: expect.stringMatching(
        /^Commit .*"Tidy up".* rows that are not new: `raw.north.site_id` is NULL/,
      ),
    });
  });

  it('and a commit is not reverted when new rows fail it', async () => {
    const { run } = await repaired(
      addRows("null as site_id, timestamp '2025-03-02' as _loaded_at"),
      guarded,
      { commit },
    );
    expect(run).toMatchObject({
      outcome: 'escalate',
      root_cause: expect.stringMatching(/^`raw.north.site_id` is NULL.*"Tidy up".*latent bug/),
    });
  });

  it('for a total that growth takes over its limit', async () => {
    const load = `update raw.north set watts = 900 where id = 50; create table raw.limits as select sum(watts) as most from raw.north`;
    const { run } = await repaired(
      NEW_LOAD,
      {},
      {
        load,
        commit: { 'tests/total.sql': 'select 1 from raw.north, raw.limits having sum(watts) > max(most)' },
      },
    );
    expect(run.root_cause).toMatch(/^Not established/);
  });
});

it('gives two tests of one model a cause each', async () => {
  const { run } = await repaired(
    'update raw.sites set name = null where id = 5; update raw.south set watts = 5000 where id = 1003',
  );
  expect(run.root_cause).toMatch(
    /`raw.sites.name` is NULL.*\n\nA further failure, in in_range: `raw.south.watts`/,
  );
});

it('names an unrelated failure with its own cause, and says that the patch leaves it', async () => {
  const { run } = await repaired(
    'alter table raw.sites rename name to label; alter table raw.sites drop checked_on',
    {
      'visits.sql': 'create or replace table visits as select id, checked_on from raw.sites',
    },
  );
  expect(run.root_cause).toContain('`raw.sites.name` was renamed to `label`');
  expect(run.root_cause).toMatch(
    /Separately, visits fails\. `raw.sites.checked_on` is gone.*This patch does not fix it/,
  );
});

describe('in a dbt project whose staging models are macros', () => {
  const MACROS = {
    'macros/staging.sql': `{% macro everything(table) %}select * from {{ table }}{% endmacro %}
{% macro or_null(table, name) %}
{%- set found = adapter.get_columns_in_relation(table) | map(attribute='name') | list -%}
{{ name if name in found else 'cast(null as int)' }} as {{ name }}
{%- endmacro %}\n`,
    'models/base.sql': "{{ config(materialized='view') }}\n{{ everything(source('raw', 'loans')) }}\n",
    'models/loans.sql': "select id, branch_id, {{ or_null(ref('base'), 'days') }} from {{ ref('base') }}\n",
    'models/fines.sql': "select id, branch_id, days * 2 as fine from {{ ref('loans') }}\n",
    'models/models.yml': `models:
      - {name: loans, columns: [{name: days, data_tests: [not_null]}]}
      - name: fines
        config: {contract: {enforced: true}}
        columns: [{name: id, data_type: int}, {name: branch_id, data_type: int}, {name: fine, data_type: int}]\n`,
  };

  it.each([
    [
      'a rename that a macro fills with NULL',
      RENAME,
      /renamed to `days_out`, and a macro in loans fills/,
      '* rename (days_out as days)',
    ],
    [
      'a new type under a contract',
      'alter table raw.loans alter branch_id type bigint',
      /`raw.loans.branch_id` now arrives as BIGINT, and was INTEGER/,
      '* replace (cast(branch_id as integer) as branch_id)',
    ],
  ])('%s is fixed around the first one', async (_, drift, cause, list) => {
    const project = dbtProject(MACROS);
    project.build(true);
    project.sql(drift);
    project.build(false);
    const run = await project.fix();
    expect(run).toMatchObject({ outcome: 'pull_request', root_cause: expect.stringMatching(cause) });
    expect(project.git('show', `${run.branch}:models/base.sql`)).toBe(
      `{{ config(materialized='view') }}\n\nwith source_rows as (\n\n{{ everything(source('raw', 'loans')) }}\n\n)\n\nselect ${list} from source_rows`,
    );
  });
});
