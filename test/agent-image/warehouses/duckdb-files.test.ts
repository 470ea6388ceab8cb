import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { catchSqlError } from '../../../agent-image/sandbox/warehouse.js';
import { type Release, RELEASES, runOn, sandboxOn } from '../../support/duckdbs.js';
import { tempDir } from '../../support/repo.js';

/** Production's checkout has a committed file, two that git ignores and a secret. Another file lies outside it. */
async function open(release: Release, script = (_lake: string) => '') {
  const lake = tempDir({ 'day=1/a b.csv': 'x\n10\n', 'other.csv': 'x\n99\n' });
  const committed = { 'dbt/seeds/s.csv': 'x;y\n1;\n2;b\n' };
  const root = tempDir({ ...committed, 'in/1.csv': 'x\n1\n', 'in/2.csv': 'x\n2\n', 'dbt/.env': 'KEY=1\n' });
  const checkout = tempDir(committed);
  const project = join(checkout, 'dbt');
  const cwd = process.cwd();
  process.chdir(project);
  onTestFinished(() => process.chdir(cwd));
  const file = join(tempDir(), 'shop.duckdb');
  await runOn(release, file, script(lake) || 'select 1');
  const origin = { root, tracked: async () => new Set(Object.keys(committed)) };
  const warehouse = await sandboxOn(release, file, { checkout, project, origin });
  onTestFinished(() => warehouse.close());
  const rows = async (sql: string) => (await warehouse.query(sql)).rows.flat();
  return { warehouse, rows, lake, root, checkout, files: warehouse.interceptor.files };
}

describe.each(RELEASES)('the sandbox on the %s DuckDB', (release) => {
  it('stays locked down, even for SQL that the interceptor cannot parse', async () => {
    const { warehouse, lake, checkout } = await open(release);
    const other = join(lake, 'other.csv');
    const computed = (path: string) => `'${path.slice(0, 3)}' || '${path.slice(3)}'`;
    for (const sql of [
      `from '${other}'`,
      `from read_csv(${computed(other)})`,
      `from read_csv(${computed(join(checkout, 'dbt') + '/../..' + other.slice(other.lastIndexOf('/test-')))})`,
      `copy (select 1) to $$${other}$$`,
      `attach $$${join(lake, 'new.duckdb')}$$ as other`,
      'set enable_external_access = true',
      'set lock_configuration = false',
      `set log_query_path = '${join(lake, 'log')}'`,
    ]) {
      expect(await catchSqlError(warehouse.run(sql)), sql).not.toBe('');
    }
    expect(readdirSync(lake).sort()).toEqual(['day=1', 'other.csv']);
    expect(readFileSync(other, 'utf8')).toBe('x\n99\n');
  });

  it('loads a committed seed, and skips settings that change no result', async () => {
    const { warehouse, rows } = await open(release);
    await warehouse.run(`set memory_limit = '2GB'; pragma threads = 2; set temp_directory = '/nowhere';
      install httpfs; load httpfs; set s3_region = 'eu-west-1'; create or replace secret s (type s3, key_id 'a');
      create table s (x int, y text); copy "shop"."main"."s" from './seeds/s.csv' (format csv, header true, delimiter ';')`);
    expect(await rows('from s order by x')).toEqual(['1', null, '2', 'b']);
    expect(warehouse.differences('Extension "httpfs" not found')).toEqual([
      expect.stringContaining('httpfs'),
    ]);
    expect(warehouse.differences('Connection reset')).toEqual([]);
    // So that an error's line number stays right.
    const [rewritten] = await warehouse.interceptor.rewrite('set\nthreads = 1;\nselect 1', async () => []);
    expect(rewritten.split('\n')[2]).toBe('select 1');
  });
});

it('reports that DuckDB 1.1 cannot read any other file', async () => {
  const { warehouse, files } = await open('oldest');
  files.isBase = true;
  await expect(warehouse.run("from '../in/1.csv'")).rejects.toThrow('Upgrade to DuckDB 1.2');
});

describe.each(RELEASES.filter((release) => release !== 'oldest'))('files on the %s DuckDB', (release) => {
  it("reads those that the base names, under production's names, and as they first were", async () => {
    const { rows, files, lake, root, checkout } = await open(release);
    const reads = [
      "select sum(x), max(filename) from read_csv('../in/*.csv', filename = true)",
      `select x, day, filename from read_csv(['${lake}/*/*.csv'], filename = true)`,
    ];
    for (const sql of reads)
      await expect(rows(sql)).rejects.toThrow('only the files that the base commit names');
    files.allow(reads.join(';'));
    const expected = ['3', '../in/2.csv', '10', '1', `${lake}/day=1/a b.csv`];
    const readBoth = async () => [...(await rows(reads[0])), ...(await rows(reads[1]))];
    expect(await readBoth()).toEqual(expected);

    writeFileSync(join(root, 'in/3.csv'), 'x\n3\n');
    writeFileSync(join(lake, 'day=1/a b.csv'), 'x\n0\n');
    // As a checkout does.
    for (const name of ['in', '.midwatch-linked']) rmSync(join(checkout, name), { recursive: true });
    expect(await readBoth()).toEqual(expected);
    await expect(rows(`from '${lake}/other.csv'`)).rejects.toThrow(
      'only the files that the base commit names',
    );
  });

  it('keeps written files out of production, and separate for each side', async () => {
    const { warehouse, rows, files, lake } = await open(release);
    const path = join(lake, 'other.csv');
    files.isBase = true;
    const write = (value: number) =>
      warehouse.run(`copy (select ${value} as x) to '${path}'; create or replace view v as from '${path}'`);
    expect(await rows(`from '${path}'`)).toEqual(['99']);
    await write(1);
    await warehouse.keep('base');
    await write(2);
    expect(await rows(`select (from base.main.v), (from v), (from '${path}')`)).toEqual(['1', '2', '2']);
    await warehouse.reset();
    expect(await rows(`from '${path}'`)).toEqual(['99']);
    expect(readFileSync(path, 'utf8')).toBe('x\n99\n');
  });

  it("shows a glob both production's files and those that SQL wrote, under their own names", async () => {
    const { warehouse, rows, files, root } = await open(release);
    files.isBase = true;
    const read = "select x, filename from read_csv('../in/*.csv', filename = true) order by x";
    files.allow(read);
    await warehouse.run(
      "copy (select 5 as x) to '../in/2.csv'; copy (select 7 as x) to '../in/3.csv'; create table n as select sum(x) from '../in/*.csv'",
    );
    expect(await rows('from n')).toEqual(['13']);
    expect(await rows(read)).toEqual(['1', '../in/1.csv', '5', '../in/2.csv', '7', '../in/3.csv']);
    await warehouse.reset();
    expect(await rows(read)).toEqual(['1', '../in/1.csv', '2', '../in/2.csv']);
    expect(readdirSync(join(root, 'in'))).toEqual(['1.csv', '2.csv']);
  });

  it('writes to a folder as it is in production, with its earlier files', async () => {
    const { warehouse, rows, files, lake } = await open(release);
    const write = (option: string) =>
      catchSqlError(
        warehouse.run(
          `copy (select 20 as x, 2 as day) to '${lake}' (format csv, partition_by day ${option})`,
        ),
      );
    const read = `select sum(x) from read_csv('${lake}/*/*.csv')`;
    files.allow(read);
    // Only the base commit's own writes may bring a folder in.
    expect(await write(', append')).toBe('');
    expect(await rows(read)).toEqual(['20']);
    await warehouse.reset();

    files.isBase = true;
    expect(await write('')).toContain(`Directory "${lake}" is not empty`);
    expect(await write(', append')).toBe('');
    await warehouse.keep('base');
    expect(await write(', append')).toBe('');
    expect(await rows(read)).toEqual(['50']);
    await warehouse.reset('base');
    expect(await rows(read)).toEqual(['30']);
    expect(await write(', overwrite')).toBe('');
    expect(await rows(read)).toEqual(['20']);
    expect(warehouse.differences('')).toEqual([]);
    await warehouse.run(`copy (select 1) to '${lake}-gone/a.csv'`);
    expect(warehouse.differences('')).toEqual([expect.stringContaining(`${lake}-gone does not exist`)]);
    expect(readdirSync(lake).sort()).toEqual(['day=1', 'other.csv']);
  });

  it("gives production's paths and times where a function lists files", async () => {
    const { rows, files, lake } = await open(release);
    files.isBase = true;
    const path = join(lake, 'other.csv');
    utimesSync(path, 1e9, 1e9);
    files.allow(`from glob('${lake}/*.csv'); from read_text('${path}')`);
    expect(await rows(`select file from glob('${lake}/*.csv')`)).toEqual([path]);
    expect(await rows(`select filename, epoch(last_modified)::int from read_text('${path}')`)).toEqual([
      path,
      '1000000000',
    ]);
  });

  it("follows production's views to their files, and copies none that nothing reads", async () => {
    const { rows, files } = await open(
      release,
      (lake) =>
        `create view a as from '${lake}/*/*.csv'; create view b as from a; create view c as from '${lake}/other.csv'`,
    );
    expect(await rows('select (select x from b), (select x from production.main.b)')).toEqual(['10', '10']);
    const copied = readdirSync(files.folder, { recursive: true, encoding: 'utf8' });
    expect(copied.filter((name) => name.endsWith('.csv')).map((name) => name.split('/').at(-1))).toEqual([
      'a b.csv',
    ]);
  });

  it('distinguishes a file missing in production from one missing only in the sandbox', async () => {
    const { warehouse, files, root, checkout } = await open(release);
    files.isBase = true;
    const findLimit = async (sql: string) => {
      const error = await catchSqlError(warehouse.run(sql));
      return warehouse.findLimit(error) ?? error;
    };
    mkdirSync(join(root, 'empty'));
    expect(await findLimit("from '../empty/*.csv'")).toMatch(
      /^IO Error: No files found .* "\.\.\/empty\/\*\.csv"/,
    );
    expect(await findLimit("from read_csv('../in/' || '1.csv')")).toMatch(/is computed|^Permission Error/);
    expect(await findLimit("from 's3://bucket/a.csv?token=1'")).toMatch(
      /no network, so it cannot read s3:\/\/bucket\/a.csv\.$/,
    );
    expect(await findLimit("from read_csv('.env')")).toContain('not a data file');
    expect(await findLimit("attach 'other.duckdb'")).toContain('cannot ATTACH');
    expect(existsSync(join(checkout, 'dbt/.env'))).toBe(false);
  });
});
