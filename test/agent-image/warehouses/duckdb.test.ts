import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { findTable } from '../../../agent-image/sandbox/warehouse.js';
import { DuckdbWarehouse, toDatabase } from '../../../agent-image/warehouses/duckdb/duckdb-warehouse.js';
import { DuckdbSession } from '../../../agent-image/warehouses/duckdb/session.js';
import { runSql } from '../../support/pipelines.js';
import { tempDir } from '../../support/repo.js';

const { signal } = new AbortController();

async function openCopy(file: string) {
  const places = { folder: tempDir(), checkout: tempDir() };
  const warehouse = await DuckdbWarehouse.copy(
    { main: toDatabase(file), attached: [], settings: [] },
    places,
    signal,
  );
  onTestFinished(() => warehouse.close());
  return warehouse;
}

async function warehouseWith(script: string) {
  const file = join(tempDir(), 'shop.duckdb');
  await runSql(file, script);
  return openCopy(file);
}

it("shows production's views over production's tables, whatever the sandbox holds", async () => {
  const warehouse = await warehouseWith(`create schema "My s"; create table "My s".t as select 1 as x;
    create view "My s"."v 1" (y) as from shop."My s".t; create view w as from "My s"."v 1"`);
  await warehouse.run('update "My s".t set x = 2');
  const both = 'select (from production.main.w), (from w)';
  expect((await warehouse.query(both)).rows).toEqual([['1', '2']]);
  await warehouse.reset();
  expect((await warehouse.query(both)).rows).toEqual([['1', '1']]);
});

it('finds a table in any letter case, also one that was listed after a search', () => {
  const table = (schema: string) => ({ database: 'shop', schema, name: 'T', isView: false, columns: [] });
  const [tables, wanted] = [[table('a')], { database: 'SHOP', schema: 'B', name: 't' }];
  expect(findTable(tables, wanted)).toBeUndefined();
  tables.push(table('b'));
  expect(findTable(tables, wanted)).toBe(tables[1]);
});

it('unlocks the sandbox after a truncated result', async () => {
  const warehouse = await warehouseWith('create table t as from range(5000)');
  expect((await warehouse.query('from t', { rows: 50 })).isTruncated).toBe(true);
  await warehouse.handOver();
  const open = `await (await import('@duckdb/node-api')).DuckDBInstance.create(process.argv[1])`;
  const other = spawnSync(process.execPath, [
    '--input-type=module',
    '-e',
    open,
    warehouse.databaseFile('sandbox'),
  ]);
  expect([other.status, String(other.stderr)]).toEqual([0, '']);
});

it("copies commits that are still in a live writer's log", async () => {
  const file = join(tempDir(), 'shop.duckdb');
  const writer = await DuckdbSession.open(file, signal);
  onTestFinished(() => writer.close());
  await writer.run('create table t as select 170141183460469231731687303715884105727 as x');
  expect(existsSync(`${file}.wal`)).toBe(true);
  expect((await (await openCopy(file)).query('from production.main.t')).rows).toEqual([
    ['170141183460469231731687303715884105727'],
  ]);
});

it('bounds a query in rows and time, and lets it write nothing', async () => {
  const warehouse = await warehouseWith('create sequence s; create table t (x int)');
  expect(await warehouse.query('from range(1e12::bigint)', { rows: 2 })).toMatchObject({
    rows: [['0'], ['1']],
    isTruncated: true,
  });
  await expect(
    warehouse.query('select sum(hash(range)) from range(1e15::bigint)', { seconds: 0.1 }),
  ).rejects.toThrow('ran for over');
  await expect(warehouse.query("select nextval('s')")).rejects.toThrow('read-only');
  await expect(warehouse.query('insert into t values (1)')).rejects.toThrow('exactly one SELECT');
  await expect(warehouse.run('from production.main.t')).rejects.toThrow('does not exist');
});

it('refuses a file that is not a database', async () => {
  const file = join(tempDir({ 'shop.duckdb': 'hello' }), 'shop.duckdb');
  await expect(openCopy(file)).rejects.toThrow(`DuckDB cannot open ${file}`);
});
