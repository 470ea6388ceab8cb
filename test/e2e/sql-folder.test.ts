import { describe, expect, it } from 'vitest';
import { midwatch } from '../support/cli.js';
import { brokenExample, fix, sqlPipeline } from '../support/pipelines.js';

const LOAD = `create table raw.parcels as
  select n as id, n * 31 % 97 as weight, n % 2 = 0 as insured from range(200) as t (n)`;
const PARCELS = { 'parcels.sql': 'create or replace table parcels as select id, weight from raw.parcels' };
const RENAME = 'alter table raw.parcels rename weight to grams';

describe('a renamed column', () => {
  it('becomes a branch that makes production green, and the checkout stays as it was', async () => {
    const example = await brokenExample('sql', 'rename-fare');
    const head = await example.git('rev-parse', 'HEAD');
    const { run, code } = await fix(example);

    expect(run).toMatchObject({ outcome: 'pull_request', verdict: 'pass', turns: 0 });
    expect(code).toBe(0);
    expect(run.root_cause).toContain('`raw.rides.fare_cents` was renamed to `charged_cents`');
    expect(await example.git('status', '--porcelain')).toBe('');
    expect(await example.git('rev-parse', 'HEAD')).toBe(head);
    await example.git('merge', String(run.branch));
    expect(await example.runInProduction()).toEqual([]);
  });

  it.each(['live', 'scales'])('is also fixed in the view %s, which has no last good values', async (view) => {
    const files = {
      ...PARCELS,
      [`${view}.sql`]: `create or replace view ${view} as select id, weight from raw.parcels`,
    };
    const pipeline = await sqlPipeline(files, LOAD, RENAME);
    const { run } = await fix(pipeline);
    expect(run.root_cause).toContain('`raw.parcels.weight` was renamed to `grams`');
    pipeline.git('merge', String(run.branch));
    for (const file of Object.keys(files))
      expect(pipeline.git('show', `HEAD:${file}`)).toContain('grams as weight');
  });

  it('keeps the BOM, line ends and letter case, and quotes a name that needs it', async () => {
    const sql =
      '\uFEFF-- weight\r\nCREATE OR REPLACE TABLE parcels AS\r\nSELECT p.ID, p.WEIGHT\r\nFROM raw.parcels p;\r\n';
    const pipeline = await sqlPipeline(
      { 'My Parcels.SQL': sql },
      LOAD,
      'alter table raw.parcels rename weight to "Mass (g)"',
    );
    const { run } = await fix(pipeline);
    pipeline.git('merge', String(run.branch));
    const blob = pipeline.git('cat-file', '-s', 'HEAD:My Parcels.SQL');
    const expected = sql.replace('p.WEIGHT', 'p."Mass (g)" AS WEIGHT');
    expect(pipeline.git('show', 'HEAD:My Parcels.SQL')).toBe(expected.trim());
    expect(Number(blob)).toBe(Buffer.byteLength(expected));
  });

  it.each([
    ['the new column holds other values', `${RENAME}; update raw.parcels set grams = grams + 1`],
    [
      'two columns fit equally',
      `${RENAME}; alter table raw.parcels add mass int; update raw.parcels set mass = grams`,
    ],
    ['the column is simply gone', 'alter table raw.parcels drop weight'],
    ['production has no last good values', `${RENAME}; drop table parcels`],
  ])('is declined when %s', async (_, drift) => {
    const pipeline = await sqlPipeline(PARCELS, LOAD, drift);
    const { run } = await fix(pipeline);
    expect(run.outcome).toBe('escalate');
    expect(run.root_cause).toContain('`raw.parcels.weight` is gone');
    expect(pipeline.git('branch', '--list', 'midwatch/*')).toBe('');
  });
});

describe('triage', () => {
  it('says retry when unchanged code passes', async () => {
    expect((await fix(await sqlPipeline(PARCELS, LOAD))).run.outcome).toBe('retry');
  });

  it('does not say retry when uncommitted changes may be what failed', async () => {
    const pipeline = await sqlPipeline(PARCELS, LOAD);
    pipeline.write({ 'parcels.sql': 'selec' });
    expect((await fix(pipeline)).run).toMatchObject({
      outcome: 'escalate',
      title: 'Could not reproduce the failure',
    });
  });

  it.each([
    ['a missing source', {}, 'drop table raw.parcels', 'raw.parcels, which does not exist'],
    [
      'a file out of reach',
      { 'rates.sql': "create table rates as from read_csv('/srv/rates.csv')" },
      '',
      'No files found that match the pattern "/srv/rates.csv"',
    ],
  ])('escalates %s without asking the model', async (_, extra, drift, cause) => {
    const env = { ANTHROPIC_API_KEY: 'never-used', ANTHROPIC_BASE_URL: 'not a URL' };
    const { run } = await fix(await sqlPipeline(PARCELS, LOAD, drift, extra), [], { env });
    expect(run).toMatchObject({ outcome: 'escalate', turns: 0 });
    expect(run.root_cause).toContain(cause);
  });

  it('reads a committed data file', async () => {
    const extra = {
      'rates.sql': "create table rates as from read_csv('data/rates.csv')",
      'data/rates.csv': 'a\n1\n',
    };
    expect((await fix(await sqlPipeline(PARCELS, LOAD, '', extra))).run.outcome).toBe('retry');
  });
});

it('stops an endless query at the timeout', async () => {
  const extra = { 'slow.sql': 'create table slow as select sum(hash(range)) from range(1e15::bigint)' };
  const { run, code } = await fix(await sqlPipeline(PARCELS, LOAD, '', extra), ['--timeout-minutes', '0.1']);
  expect([run.outcome, code]).toEqual(['capped', 1]);
});

it('runs the demo with no key', async () => {
  const { code, stdout } = await midwatch(['demo']);
  expect(stdout).toContain('+    cast(charged_cents / 100 as decimal(10, 2)) as fare');
  expect(code).toBe(0);
});
