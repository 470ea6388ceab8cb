import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, readdirSync, rmSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { copyLiveDatabase } from '../../../agent-image/warehouses/duckdb/files.js';
import { packageRoot } from '../../../lib/util/paths.js';
import { midwatch } from '../../support/cli.js';
import { runSql } from '../../support/pipelines.js';
import { tempDir } from '../../support/repo.js';
import { brokenParcels, FIXED } from './parcels.js';

/** Each commit adds two rows that cancel out, so half of one would show. */
const WRITER = `
  import { setTimeout as sleep } from 'node:timers/promises';
  import { DuckDBInstance } from '@duckdb/node-api';
  const connection = await (await DuckDBInstance.create(process.argv[1])).connect();
  await connection.run('create table ledger as select 0 as amount');
  process.stdin.on('end', () => process.exit(0)).resume();
  for (console.log('locked'); ; await sleep(Number(process.argv[2])))
    await connection.run('begin; insert into ledger values (1); insert into ledger values (-1); commit');`;

/** Another process, which holds the file's lock and commits until it is stopped. It returns its exit code. */
async function startWriter(file: string, pauseMs: number) {
  const child = spawn(process.execPath, ['--input-type=module', '-e', WRITER, file, `${pauseMs}`], {
    cwd: packageRoot,
  });
  const exited = once(child, 'exit');
  const stop = () => (child.stdin.end(), exited.then(() => child.exitCode));
  onTestFinished(() => stop().then(() => {}));
  await once(child.stdout, 'data');
  await expect(runSql(file, 'select 1')).rejects.toThrow('lock');
  return stop;
}

test('fix, check and doctor work beside a writer, and do not disturb it', async () => {
  const pipeline = await brokenParcels();
  const { dir, warehouse, args } = pipeline;
  const stop = await startWriter(warehouse, 300);

  const fixed = await midwatch(['fix', ...args, '--json']);
  expect(fixed.json()).toMatchObject({ outcome: 'pull_request', verdict: 'pass' });
  expect(readdirSync(join(fixed.home, 'scratch'))).toEqual([]);
  pipeline.commit({ 'parcels.sql': FIXED });
  expect((await midwatch(['check', ...args, '--base', 'HEAD~', '--json'])).json()).toMatchObject({
    verdict: 'pass',
  });
  const cwd = tempDir({
    'midwatch.json': JSON.stringify({ version: 1, pipelines: [{ id: 'p', repo: dir, warehouse }] }),
  });
  expect((await midwatch(['doctor'], { cwd })).stdout).toContain(`Can read ${warehouse}`);
  expect(await stop()).toBe(0);
});

test('a copy that takes longer than the pause between two commits holds whole commits', async () => {
  const [file, copy] = [join(tempDir(), 'prod.duckdb'), join(tempDir(), 'prod.duckdb')];
  await runSql(file, '');
  // DuckDB reads only the blocks that it knows of, so the zeros just slow the copy down.
  truncateSync(file, 80e6);
  await startWriter(file, 5);
  await copyLiveDatabase(file, copy);
  expect(await runSql(copy, '', 'select sum(amount) from ledger')).toEqual([['0']]);
  rmSync(copy);
});

test('a file that is rewritten all the time is refused, with the next step', async () => {
  const file = join(tempDir({ 'prod.duckdb': '' }), 'prod.duckdb');
  let isCopying = true;
  const copied = copyLiveDatabase(file, join(tempDir(), 'copy')).finally(() => (isCopying = false));
  const grow = () => isCopying && (appendFileSync(file, 'x'), setImmediate(grow));
  grow();
  await expect(copied).rejects.toThrow(`${file} keeps changing while it is copied. Wait for its writer`);
});
