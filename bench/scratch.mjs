// The scratch disk and the CPU time of `midwatch fix`, on a warehouse that is mostly one large table.
import assert from 'node:assert/strict';
import { mkdirSync, mkdtempSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { Example } from '../dist/cli/demo/example.js';
import { cli, verdict } from './measure.mjs';
import { diskUsage, usageOf } from './usage.mjs';

const WAREHOUSE_MB = Number(process.env.BENCH_WAREHOUSE_MB ?? 2000);
assert(WAREHOUSE_MB >= 1, 'BENCH_WAREHOUSE_MB must be a number of 1 or more.');
/** A row takes about 34 bytes, since hashes do not compress. */
const BULK_ROWS = Math.round((WAREHOUSE_MB * 1e6) / 34);
const FEW_ROWS = 2400;

const pings = (rows) => `create table raw.pings as
  select n as id, (1 + n % 4)::integer as station_id, (hash(n) % 5000)::integer as metres,
    hash(n, 1) as device, hash(n, 2) as session, hash(n, 3) as trace, hash(n, 4) as signature
  from range(${rows}) as numbers (n)`;
const staged = (from) => `select id as ping_id, station_id, metres as distance from ${from}\n`;
const summed = (from) => `select station_id, sum(distance) as distance from ${from} group by station_id\n`;
const READERS = {
  sql: {
    'staging/stg_pings.sql': `create or replace view stg_pings as\n${staged('raw.pings')}`,
    'marts/distances.sql': `create or replace table distances as\n${summed('stg_pings')}`,
  },
  dbt: {
    'models/pings.yml': 'sources: [{name: tracker, schema: raw, tables: [{name: pings}]}]\n',
    'models/staging/stg_pings.sql': staged("{{ source('tracker', 'pings') }}"),
    'models/marts/distances.sql': summed("{{ ref('stg_pings') }}"),
  },
};
const CASES = [
  {
    name: 'a fault in a small table',
    bar: 0.1,
    breakIt: (example) => example.changeUpstream('rename-fare'),
  },
  {
    name: 'a fault in the large table',
    bar: 1.2,
    readers: READERS,
    breakIt: (example) => runSql(example, 'alter table raw.pings rename metres to metres_ridden'),
  },
];

const runSql = (example, sql) => example.withSession((session) => session.run(`${sql}; checkpoint`));

async function repair(kind, { readers, breakIt }, rows) {
  const folder = resolve(mkdtempSync('repair-'));
  const example = await Example.create(join(folder, 'project'), kind);
  const { dir, git, warehouse } = example;
  await runSql(example, pings(rows));
  for (const [file, text] of Object.entries(readers?.[kind] ?? {})) writeFileSync(join(dir, file), text);
  await git('add', '--all');
  await git('commit', '--allow-empty', '--message', 'Read the pings');
  assert.deepEqual(await example.runInProduction(), []);
  await breakIt(example);
  assert.notDeepEqual(await example.runInProduction(), []);

  const TMPDIR = join(folder, 'tmp');
  mkdirSync(TMPDIR);
  // All that the run adds counts, wherever it puts it. A link to the warehouse adds nothing.
  const [before, warehouseBytes] = [diskUsage(folder), statSync(warehouse).size];
  const { stdout, ...usage } = await usageOf(
    [process.execPath, cli, 'fix', dir, '--warehouse', warehouse, '--json'],
    { MIDWATCH_HOME: join(folder, 'state'), TMPDIR },
    () => diskUsage(folder) - before,
  );
  const run = JSON.parse(stdout);
  assert.equal(run.outcome, 'pull_request', run.root_cause);
  rmSync(folder, { recursive: true });
  return { ...usage, warehouseBytes, verdict: run.verdict };
}

const megabytes = (bytes) => `${Math.round(bytes / 1e6)} MB`;

for (const [kind, project] of Object.entries({ sql: 'a SQL folder', dbt: 'dbt' })) {
  for (const each of CASES) {
    const small = await repair(kind, each, FEW_ROWS);
    const { peakBytes, warehouseBytes, cpuSeconds, verdict: given } = await repair(kind, each, BULK_ROWS);
    const ratio = peakBytes / warehouseBytes;
    const sizes = `${megabytes(peakBytes)} against ${megabytes(warehouseBytes)}`;
    verdict(
      ratio <= each.bar,
      `peak scratch for ${each.name} of ${project}, to the warehouse: ${ratio.toFixed(2)}x, at most ${each.bar}x (${sizes})`,
    );
    const times = `${cpuSeconds.toFixed(1)} s against ${small.cpuSeconds.toFixed(1)} s`;
    console.log(
      `      its CPU time, to that without the bulk: ${(cpuSeconds / small.cpuSeconds).toFixed(2)}x (${times}; verdicts ${given} and ${small.verdict})`,
    );
  }
}
