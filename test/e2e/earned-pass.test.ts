import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { check } from '../support/check.js';
import { fix, runSql, sqlPipeline } from '../support/pipelines.js';

const LOAD = `create table raw.parcels as
  select n as id, ['air', 'road', 'sea'][1 + n % 3] as mode, (200 + n * 37 % 900)::int as grams, (n * 13 % 50)::int as fee,
    case when n % 20 > 0 then 'D' || n % 4 end as depot, (n * 7 % 300 - 20)::varchar as credit
  from range(600) t (n)`;
const STAGING =
  'create or replace view stg as select id, mode, grams, fee, depot, cast(credit as int) as credit from raw.parcels';
const PARCELS = 'create or replace table parcels as select * from stg';
const load = (replaced = '') =>
  `insert into raw.parcels select * replace (id + 1000 as id${replaced && `, ${replaced}`}) from raw.parcels where id < 60`;
const rename = (column: string) => `alter table raw.parcels rename ${column} to renamed`;
const parcels = (drift: string, mart = PARCELS) =>
  sqlPipeline({ 'stg.sql': STAGING, 'parcels.sql': mart }, LOAD, drift);
const reading = (column: string, expression: string) => ({
  'stg.sql': STAGING.replace(` ${column},`, ` ${expression} as ${column},`),
});

describe('a column that matches every old row', () => {
  it('is doubted if only totals show it, and most new totals are far larger', async () => {
    const mart =
      'create or replace table parcels as select id // 2 as lot, sum(grams) as grams from stg group by 1';
    const pipeline = await parcels(
      `${load('if(id < 6, grams, grams * 100) as grams')}; ${rename('grams')}`,
      mart,
    );
    expect(await check(pipeline, reading('grams', 'renamed'))).toMatchObject({
      verdict: 'needs_human',
      said: expect.stringContaining('is over 20 times its old median in 27 of 30 new rows'),
    });
  });

  it.each([
    [150, 'needs_human'],
    [30, 'pass'],
  ])('except %i in which another column changed, gets %s', async (rows, verdict) => {
    const pipeline = await parcels(
      `update raw.parcels set fee = fee + 1, grams = grams + 1 where id < ${rows}; ${rename('grams')}`,
    );
    expect((await check(pipeline, reading('grams', 'renamed'))).verdict).toBe(verdict);
  });

  it.each([
    ['sent_at', 'updated_at', 'escalate', 'needs_human'],
    ['modified_at', 'updated_at', 'pull_request', 'pass'],
    ['sent_at', 'posted_at', 'pull_request', 'pass'],
  ])('in place of %s, named %s, ends in %s', async (lost, now, outcome, verdict) => {
    const model = (time: string) => ({
      'parcels.sql': `create or replace table parcels as select id, fee, ${time} from raw.parcels`,
    });
    const pipeline = await sqlPipeline(
      model(lost),
      `${LOAD}; alter table raw.parcels add ${lost} date; update raw.parcels set ${lost} = date '2026-01-01' + id::int`,
      `alter table raw.parcels rename ${lost} to ${now}; update raw.parcels set fee = 99, ${now} = '2028-01-01' where id < 9`,
    );
    expect((await fix(pipeline)).run.outcome).toBe(outcome);
    expect((await check(pipeline, model(`${now} as ${lost}`))).verdict).toBe(verdict);
  });
});

describe('the rows loaded since the last good run', () => {
  it.each([
    ['grams', '', 'pass', 'keeps its last good value in 600 of 600'],
    [
      'grams',
      'grams * 1000 as grams',
      'needs_human',
      'its unit may have changed. See id = 1000, 1001, 1002.',
    ],
    [
      'grams',
      "if(mode = 'air', grams // 28, grams) as grams",
      'needs_human',
      'far below its usual range in 20 of 60',
    ],
    ['depot', 'null as depot', 'needs_human', 'is NULL in 60 of 60 new rows, against 30 of 600'],
    ['mode', 'upper(mode) as mode', 'needs_human', 'has a value that no other old row has in 60 of 60'],
  ])('after a rename of %s, with `%s`, give %s', async (column, replaced, verdict, said) => {
    const proof = await check(
      await parcels(`${load(replaced)}; ${rename(column)}`),
      reading(column, 'renamed'),
    );
    expect(proof).toMatchObject({ verdict, said: expect.stringContaining(said) });
  });
});

describe('a repair with new logic', () => {
  it('needs no person when it restores every last good value', async () => {
    const kilograms = `${load()}; alter table raw.parcels alter grams type double using grams / 1000; ${rename('grams')}`;
    const pipeline = await parcels(kilograms);
    expect((await check(pipeline, reading('grams', 'round(renamed * 1000)::int'))).verdict).toBe('pass');
    expect((await check(pipeline, reading('grams', '(round(renamed, 2) * 1000)::int'))).verdict).toBe(
      'needs_human',
    );
  });

  it('may join the table that a column moved to, but not drop or fill the rows that it lacks', async () => {
    const moved = `${load()}; create table raw.depots as select id as parcel, depot from raw.parcels where depot is not null and id <> 1001;
      alter table raw.parcels drop depot`;
    const pipeline = await parcels(moved);
    const joining = (join: string, value = 'depot') => ({
      'stg.sql': `${reading('depot', value)['stg.sql']} ${join} raw.depots on parcel = id`,
    });
    expect((await check(pipeline, joining('left join'))).verdict).toBe('pass');
    expect((await check(pipeline, joining('join'))).rules).toContain('lost-rows');
    const filled = joining('left join', "coalesce(depot, case when id > 999 then 'D1' end)");
    expect((await check(pipeline, filled)).verdict).toBe('needs_human');
  });

  it('is not confirmed by old rows that never take its new branch', async () => {
    const files = {
      'stg.sql': STAGING,
      'parcels.sql': PARCELS.replace(
        '*',
        "* replace (if(grams is null, error('Unweighed'), grams) as grams)",
      ),
    };
    const pipeline = await sqlPipeline(files, LOAD, load('nullif(grams, 237) as grams'));
    expect((await check(pipeline, reading('grams', 'coalesce(grams, 10 * fee)'))).said).toContain(
      'the old rows may not test',
    );
  });

  it('may give NULL where the old logic divided by zero, and nowhere else', async () => {
    const rates = (divisor: string) => ({
      'rates.sql': `create or replace view rates as select id, fee / ${divisor} as rate from raw.parcels`,
    });
    const test = { 'tests/finite.sql': 'select id from rates where not isfinite(rate)' };
    const pipeline = await sqlPipeline(rates('grams'), LOAD, load('if(id = 1, 0, grams) as grams'), test);
    expect((await check(pipeline, rates('nullif(grams, 0)'))).verdict).toBe('warn');
    expect((await check(pipeline, rates('if(grams > 200, grams, null)'))).verdict).toBe('needs_human');
  });

  it('must read the digits and the sign that only new rows have in a new form', async () => {
    const pipeline = await parcels(load("if(id = 1, '-$13', if(id = 30, '$190', credit)) as credit"));
    const stripping = (pattern: string) => ({
      'stg.sql': STAGING.replace('cast(credit', `cast(regexp_replace(credit, '${pattern}', '')`),
    });
    expect((await check(pipeline, stripping('[$]'))).verdict).toBe('warn');
    expect((await check(pipeline, stripping('-?[$]'))).verdict).toBe('needs_human');
  });
});

it('takes the column that is right in every row over a twin that is nearly right', async () => {
  const twin = `${load()}; alter table raw.parcels add billed_grams int; update raw.parcels set billed_grams = greatest(grams, 204)`;
  const pipeline = await parcels(`${twin}; ${rename('grams')}`);
  const { run } = await fix(pipeline);
  expect(run).toMatchObject({ verdict: 'pass', root_cause: expect.stringContaining('`renamed`') });
  expect(await check(pipeline, reading('grams', 'billed_grams'))).toMatchObject({
    verdict: 'needs_human',
    said: expect.stringContaining('raw.parcels.renamed restores more of them'),
  });
});

it.each([
  [
    'an edit beside a rename',
    load('if(id = 3, -grams, grams) as grams'),
    reading('grams', 'abs(renamed)'),
    'could not confirm the new values',
  ],
  [
    'a night that was loaded twice',
    `${load()}; ${load()}`,
    reading('grams', 'renamed'),
    'now has 60 duplicate rows',
  ],
  [
    'a twin that differs only in new rows',
    `${load()}; alter table raw.parcels add first int; update raw.parcels set first = grams + id // 1000`,
    reading('grams', 'first'),
    'raw.parcels.renamed restores as many',
  ],
  [
    'a copy of the source',
    `create table raw.v1 as from raw.parcels; ${load()}`,
    { 'stg.sql': STAGING.replace('raw.parcels', 'raw.v1') },
    'although raw.parcels still exists',
  ],
])('is not convinced by the old rows, after %s', async (_, drift, files, said) => {
  const proof = await check(await parcels(`${drift}; ${rename('grams')}`), files);
  expect(proof).toMatchObject({ verdict: 'needs_human', said: expect.stringContaining(said) });
});

it.each([
  ['grams + 50', 'packed - 50'],
  ['grams', 'packed'],
])('doubts new logic that a renamed column contradicts in new rows alone: %s', async (value, logic) => {
  const packed = `alter table raw.parcels add packed double;
    update raw.parcels set packed = ${value}`;
  const judge = async (drift: string) =>
    check(
      await parcels(`${load()}; ${packed}${drift}; ${rename('grams')}`),
      reading('grams', `(${logic})::int`),
    );
  expect((await judge('')).verdict).toBe('pass');
  expect(await judge(' + id // 1000')).toMatchObject({
    verdict: 'needs_human',
    said: expect.stringContaining('raw.parcels.renamed restores as many'),
  });
});

it('doubts a filter on a twin that keeps new rows which the renamed column leaves out', async () => {
  const flags = `${LOAD}; alter table raw.parcels add is_test bool; update raw.parcels set is_test = id % 10 = 0`;
  const twins = `alter table raw.parcels add is_staff bool; alter table raw.parcels add is_lost bool;
    update raw.parcels set is_staff = is_test and id < 1000, is_lost = false`;
  const filtering = (column: string) => ({ 'stg.sql': `${STAGING} where not ${column}` });
  const pipeline = await sqlPipeline(
    { ...filtering('is_test'), 'parcels.sql': PARCELS },
    flags,
    `${load()}; ${twins}; ${rename('is_test')}`,
  );
  expect((await check(pipeline, filtering('renamed'))).verdict).toBe('pass');
  expect(await check(pipeline, filtering('is_staff'))).toMatchObject({
    verdict: 'needs_human',
    said: expect.stringContaining('raw.parcels.renamed restores as many'),
  });
});

it('is not convinced by a table that only copies the old rows of an incremental one', async () => {
  const files = {
    'stg.sql': STAGING,
    'log.sql':
      'create table if not exists log (id bigint, grams int); insert into log select id, grams from stg where id not in (select id from log)',
    'parcels.sql': 'create or replace table parcels as select * from log',
  };
  const pipeline = await sqlPipeline(files, LOAD, rename('grams'));
  expect((await check(pipeline, reading('grams', 'fee'))).verdict).toBe('needs_human');
});

it('is not convinced by a column that any input would restore', async () => {
  const pipeline = await parcels(
    rename('grams'),
    'create or replace table parcels as select id, grams >= 0 as is_weighed from stg',
  );
  expect((await check(pipeline, reading('grams', 'fee'))).rules).toEqual(['unchecked-values']);
});

it('judges a rename by itself, when the same patch adds a missing comma', async () => {
  const mart = 'create or replace table parcels as select id, grams as weight, fee as price from stg';
  const pipeline = await parcels(`${load()}; ${rename('grams')}`, mart);
  pipeline.commit({ 'parcels.sql': mart.replace('weight,', 'weight') });
  const judge = async (column: string) =>
    (await check(pipeline, { ...reading('grams', column), 'parcels.sql': mart })).verdict;
  expect([await judge('renamed'), await judge('fee')]).toEqual(['pass', 'needs_human']);
});

it('reports a column that changed everywhere, although the repair does not reach it', async () => {
  const pipeline = await parcels(`update raw.parcels set fee = fee * 100 + 1; ${rename('grams')}`);
  expect(await check(pipeline, reading('grams', 'renamed'))).toMatchObject({
    verdict: 'needs_human',
    unchecked: [expect.stringContaining('parcels.fee differs from its last good value in 600 of 600')],
  });
});

it('gives one finding for one edit, and pairs the rows of a table that has no key', async () => {
  const files = {
    'stg.sql': STAGING,
    'parcels.sql': PARCELS,
    'fees.sql': 'create or replace table fees as select fee, mode, depot from parcels',
  };
  const { findings, tables } = await check(await sqlPipeline(files, LOAD), reading('fee', 'fee + 100'));
  expect(findings).toHaveLength(1);
  expect(findings[0]?.message).toMatch(/^stg\.fee changes in 600 rows.* See id = 0, 1, 2\.$/);
  expect(findings[0]?.consequences?.map(({ message }) => message)).toContainEqual(
    expect.stringContaining('fees.fee changes in 600 rows'),
  );
  expect(tables.at(-1)?.rows).toEqual({ added: 0, removed: 0, changed: 600 });
});

it.each(['(id bigint, fee int)', 'as select id, fee from raw.parcels limit 0'])(
  "tries a script's new logic on its newest rows, when none is waiting: %s",
  async (columns) => {
    const script = (test: string) =>
      `create table if not exists log ${columns};\ninsert into log select id, fee from raw.parcels where ${test}`;
    const watermark = '(select coalesce(max(id), -1) from log)';
    const pipeline = await sqlPipeline({ 'log.sql': script(`id > ${watermark}`) }, LOAD);
    expect((await check(pipeline, { 'log.sql': script(`id >= ${watermark} + 1`) })).verdict).toBe('pass');
    const judge = async (text: string) => (await check(pipeline, { 'log.sql': text })).said;
    expect(await judge(script('false'))).toContain('may never load a new row');
    expect(await judge(script(`id > ${watermark} + 1`))).toContain('a run leaves out 1');
    expect(
      await judge(script(`id > ${watermark}`).replace('log select id, fee', 'log select id, 100 * fee')),
    ).toContain('loads new rows differently');
  },
);

it('does not claim that a filter on another column will load late rows', async () => {
  const script = (column: string) => ({
    'log.sql': `create table if not exists log (id bigint, batch bigint);
      insert into log select * from raw.events where ${column} > (select coalesce(max(${column}), -1) from log)`,
  });
  const events = 'create table raw.events as select n as id, n // 10 as batch from range(600) t (n)';
  expect(await check(await sqlPipeline(script('batch'), events), script('id'))).toMatchObject({
    verdict: 'needs_human',
    unchecked: [expect.stringContaining('log now picks new rows by id, instead of batch')],
  });
});

it('lets no policy pass what was not checked', async () => {
  const policy = { 'policy.yml': 'version: 1\nrules: [{ name: lost, when: lost_rows, then: block }]\n' };
  const pipeline = await sqlPipeline({ 'stg.sql': STAGING }, LOAD, rename('grams'), policy);
  expect(await check(pipeline, reading('grams', 'fee'))).toMatchObject({
    verdict: 'warn',
    rules: ['not-checked'],
  });
});

it('never passes, or calls a table safe, when DuckDB shows that its values are wrong', async () => {
  const marts = fc.constantFrom(
    'select id, grams from stg',
    'with q(a, b) as (select id, grams from stg) select a as id, b from q',
    'select id, to_json(s) as doc from stg as s',
    "select id, columns('gr.*') from stg",
    'select mode, sum(grams) as total from stg group by all',
    'select id from stg where grams > 500',
    'select id, list_transform([grams], x -> x + 1) as next from stg',
    'pivot (select depot, mode, grams from stg) on mode using sum(grams)',
    'select id, (select max(grams) from stg as o where o.id = s.id) as most from stg as s',
    'select grams, mode from stg',
  );
  const values = fc.constantFrom('fee', 'COLUMN + 1', 'least(COLUMN, 900)', '(COLUMN // 10 * 10)');
  const property = fc.asyncProperty(marts, values, fc.boolean(), async (mart, value, isRepair) => {
    const pipeline = await parcels(
      isRepair ? rename('grams') : '',
      `create or replace table parcels as ${mart}`,
    );
    const files = reading('grams', value.replace('COLUMN', isRepair ? 'renamed' : 'grams'));
    const { verdict, consumers } = await check(pipeline, files);
    const script = `${files['stg.sql']}; create table rebuilt as ${mart}`;
    const lost = await runSql(pipeline.warehouse, script, 'from parcels except all from rebuilt');
    fc.pre(lost.length > 0);
    expect(verdict).toMatch(/needs_human|block/);
    expect(consumers?.filter(({ impact }) => impact === 'safe')).toEqual([]);
  });
  await fc.assert(property, { seed: 18, numRuns: 14, endOnFailure: true });
});
