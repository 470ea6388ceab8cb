import { expect, it } from 'vitest';
import { folderGraph } from '../../../agent-image/pipelines/sql-folder/folder-graph.js';
import { loadFolder, runFolder } from '../../../agent-image/pipelines/sql-folder/run-folder.js';
import { duckdbDialect } from '../../../agent-image/warehouses/duckdb/dialect.js';
import { tempDir } from '../../support/repo.js';

const buildGraph = (files: Record<string, string>) =>
  folderGraph({
    path: '.',
    steps: Object.entries(files).map(([file, script]) => ({ id: file, file, script })),
    home: { database: 'db', schema: 'main' },
  });

it('orders files by their tables, whatever their names', () => {
  const graph = buildGraph({
    'a_report.sql': 'CREATE VIEW report AS SELECT * FROM "DB".Main.Log',
    'b10_more.sql': 'with n as (from raw.late) insert into log from n',
    'b2_log.sql':
      'create table if not exists log (x int); create temp table t as from raw.x; insert into db.log from t',
    'explore.sql': 'select * from report',
    'tests/empty.sql': 'select * from report where false;',
    'z_setup.sql': 'create schema if not exists marts',
  });
  expect(
    graph.nodes
      .filter(({ file }) => file)
      .map(({ file, kind, materialization }) => [file, materialization ?? kind]),
  ).toEqual([
    ['z_setup.sql', 'model'],
    ['b2_log.sql', 'incremental'],
    ['b10_more.sql', 'incremental'],
    ['a_report.sql', 'view'],
    ['tests/empty.sql', 'test'],
  ]);
  expect(graph.nodes.filter(({ kind }) => kind === 'source').map(({ name }) => name)).toEqual([
    'raw.x',
    'raw.late',
  ]);
});

it('finds files that read each other', () => {
  const graph = buildGraph({ 'a.sql': 'create table a as from b', 'b.sql': 'create table b as from a' });
  expect(graph.unordered.map(({ file }) => file)).toEqual(['a.sql', 'b.sql']);
});

it.each([
  ["'out/a.parquet'", "'./out/a.parquet'", true],
  ["'out/p_1.csv'", "read_csv('out/p_*.csv')", true],
  ["'/lake' (partition_by day)", "read_parquet('/lake/*/*.parquet')", true],
  ["'out/x/a.csv'", "'out/**/*.csv'", true],
  ["'out/a.csv'", "'out/*.parquet'", false],
  ["'out/a.csv'", "'in/a.csv'", false],
])('orders an export to %s and a read of %s', (target, read, isLinked) => {
  const scripts = {
    'a.sql': `create table total as select sum(n) from ${read}`,
    'b.sql': `copy made to ${target}`,
    'c.sql': `create table made as select n from raw.t union all select n from ${read}`,
  };
  const steps = Object.entries(scripts).map(([file, script]) => ({ id: file, file, script }));
  const graph = folderGraph({ path: '.', steps, home: { database: 'shop', schema: 'main' } });
  const listParents = (id) => graph.get(id).parents.filter((parent) => parent in scripts);
  expect(Object.keys(scripts).map(listParents)).toEqual([isLinked ? ['b.sql'] : [], ['c.sql'], []]);
});

it('uses the final name of a table that is built and then renamed', () => {
  const { nodes } = buildGraph({
    'a.sql': 'create table report as from m.sales',
    'b.sql': 'create table m.next as from raw.x; drop table m.sales; alter table m.next rename to sales',
  });
  expect(nodes.map(({ name, sql }) => [name, sql])).toEqual([
    ['raw.x', undefined],
    ['sales', 'from raw.x'],
    ['report', 'from m.sales'],
  ]);
});

it('runs a script after the macros that it calls, and after what those read', () => {
  const graph = buildGraph({
    'a.sql': 'create table report as select * from main."All_Rows"()',
    'b.sql': 'create or replace macro main.all_rows() as table select * from log',
    'c.sql': 'create table log as from raw.x',
  });
  expect(graph.nodes.flatMap(({ file }) => file ?? [])).toEqual(['c.sql', 'b.sql', 'a.sql']);
});

it('runs a script that computes the name of a table after the others', async () => {
  const files = {
    'a.sql': "create table report as from query('from ' || 'log')",
    'b.sql': 'create table log as from raw.x',
  };
  const language = { home: { database: 'db', schema: 'main' }, dialect: duckdbDialect };
  const folder = await loadFolder(tempDir(files), '.', Object.keys(files), language);
  const ran: string[] = [];
  await runFolder(folder, {
    run: async (script) => void ran.push(script),
    query: () => expect.unreachable(),
  });
  expect(ran).toEqual([files['b.sql'], files['a.sql']]);
});
