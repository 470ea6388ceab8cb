import { describe, expect, it } from 'vitest';
import { fix, runSql, sqlPipeline } from '../support/pipelines.js';

const LOAD = `
  create table raw.depots as select n as depot_id, 'depot ' || n as depot from range(5) t (n);
  create table raw.parcels as
  select n as id, n % 5 as depot_id, (n * 31 % 97)::int as price, (case when n % 9 > 0 then n * 7 % 50 end)::varchar as weight,
    strftime(date '2025-01-01' + (n % 60)::int, '%Y-%m-%d') as sent
  from range(200) t (n)`;
const STAGING = `create or replace view stg as
select
    id,
    depot_id,
    price * 2 as price,
    cast(weight as integer) as weight,
    cast(sent as date) as sent
from raw.parcels`;
const MART = `create or replace table parcels as
select
    id,
    depot,
    price,
    weight,
    sent
from stg
join raw.depots using (depot_id)`;
const TESTS = { 'tests/once.sql': 'select id from parcels group by id having count(*) > 1' };
const ALL = 'select * from parcels order by id';

async function repaired(drift: string, commits: Record<string, string>[] = []) {
  const pipeline = await sqlPipeline({ 'stg.sql': STAGING, 'parcels.sql': MART }, LOAD, '', TESTS);
  const lastGood = await runSql(pipeline.warehouse, drift, ALL);
  for (const files of commits) pipeline.commit(files, 'Tidy up');
  const { run } = await fix(pipeline);
  const show = (file: string) => pipeline.git('show', `${run.branch}:${file}`);
  const deploy = () => runSql(pipeline.warehouse, `${show('stg.sql')}; ${show('parcels.sql')}`, ALL);
  return { run, lastGood, show, deploy };
}

describe('a playbook restores the last good rows after', () => {
  it.each([
    [
      'renamed-column',
      'two renames at once',
      'alter table raw.parcels rename price to fee; alter table raw.parcels rename id to parcel_no',
    ],
    ['renamed-column', 'a rename of a USING key', 'alter table raw.depots rename depot_id to site'],
    [
      'renamed-table',
      'a rename beside a backup',
      'create table raw.parcels_bak as from raw.parcels; alter table raw.parcels rename to consignments',
    ],
    ['ambiguous-column', 'a new column with a name in use', 'alter table raw.depots add price int default 7'],
    ['changed-type', 'a number that turns to text', 'alter table raw.parcels alter price type varchar'],
    [
      'placeholders',
      'placeholders for NULL',
      "update raw.parcels set weight = ['', 'N/A', '-'][id % 4 % 3 + 1] where weight is null",
    ],
    [
      'date-spelling',
      'dates with the day first',
      "update raw.parcels set sent = strftime(sent::date, '%d.%m.%Y') where id > 150",
    ],
    ['exact-copies', 'a double load', 'insert into raw.parcels from raw.parcels where id > 190'],
  ])('%s: %s', async (playbook, _, drift) => {
    const { run, lastGood, deploy } = await repaired(drift);
    expect(run).toMatchObject({
      outcome: 'pull_request',
      found_by: `playbook ${playbook}`,
      verdict: expect.stringMatching(/^(pass|warn)$/),
    });
    expect(await deploy()).toEqual(lastGood);
  });
});

describe('no playbook patches', () => {
  it.each([
    [
      'a table of which only a backup is left',
      'alter table raw.parcels rename to parcels_backup',
      'raw.parcels',
    ],
    [
      'an ambiguous column whose two tables agree',
      'update raw.parcels set price = depot_id; create or replace table parcels as select * replace (id % 5 * 2 as price) from parcels; alter table raw.depots add price int; update raw.depots set price = depot_id * 2',
      'both',
    ],
    [
      'a new type with a new unit',
      'alter table raw.parcels alter price type varchar using (price * 100)::varchar',
      'stg',
    ],
    [
      'junk among placeholders',
      "update raw.parcels set weight = if(id = 0, 'heavy', '') where weight is null",
      'raw.parcels.weight',
    ],
    [
      'a placeholder in a column that was never NULL',
      "update raw.parcels set sent = 'N/A' where id = 3",
      'raw.parcels.sent',
    ],
    [
      'dates with an ambiguous day and month',
      "insert into raw.parcels values (900, 1, 1, '1', '03/04/2025')",
      'second format',
    ],
    [
      'two versions of a row',
      'insert into raw.parcels select * replace (price + 1 as price) from raw.parcels where id = 7',
      'once',
    ],
  ])('%s', async (_, drift, cause) => {
    const { run } = await repaired(drift);
    expect(run).toMatchObject({ outcome: 'escalate', root_cause: expect.stringContaining(cause) });
  });
});

describe('a mistake in a commit', () => {
  const innocent = { 'stg.sql': `-- One row for each parcel.\n${STAGING}` };
  const withColumn = MART.replace('    weight,\n', '    price + 1 as gross,\n    weight,\n');

  it.each([
    ['a missing comma', withColumn.replace('gross,', 'gross')],
    ['a mistyped column', withColumn.replace('price + 1', 'prise + 1')],
    ['a mistyped keyword', withColumn.replace('join raw', 'inner jion raw')],
  ])('is fixed, and the intended change is kept: %s', async (_, broken) => {
    const { run, show } = await repaired('', [{ 'parcels.sql': broken }, innocent]);
    expect(run).toMatchObject({
      outcome: 'pull_request',
      root_cause: expect.stringContaining('Tidy up'),
      verdict: expect.stringMatching(/^(pass|warn)$/),
    });
    expect(show('parcels.sql').replace('inner ', '')).toBe(withColumn);
    expect(show('stg.sql')).toBe(innocent['stg.sql']);
  });

  it('has only its breaking hunk reverted when it cannot be fixed', async () => {
    const broken = `-- For billing.\n${MART.replace('    depot,', '    upper(lower(depot as depot ,,')}`;
    const { show } = await repaired('', [{ 'parcels.sql': broken }]);
    expect(show('parcels.sql')).toBe(`-- For billing.\n${MART}`);
  });

  it('is named when it renamed a column that another model reads', async () => {
    const { run } = await repaired('', [{ 'stg.sql': STAGING.replace('as weight', 'as grams') }]);
    expect(run.root_cause).toMatch(/\w{7} \("Tidy up", by Ada Tester\) renamed `weight` to `grams`/);
  });

  it('needs a person when reverting it drops the intended change', async () => {
    const { run } = await repaired('', [{ 'parcels.sql': withColumn.replace('price + 1', 'price + + * 1') }]);
    expect(run).toMatchObject({ outcome: 'pull_request', verdict: 'needs_human' });
  });

  it('is escalated to its author when it builds and only a test fails', async () => {
    const { run } = await repaired('', [
      {
        'parcels.sql': MART.replace('from stg', 'from stg, (values (1), (2)) as legs (leg)')
          .replace('    id,', '    id,\n    leg,')
          .replace('\njoin raw.depots using (depot_id)', ', raw.depots where depots.depot_id = stg.depot_id'),
      },
    ]);
    expect(run).toMatchObject({ outcome: 'escalate', owner: 'Ada Tester' });
  });
});
