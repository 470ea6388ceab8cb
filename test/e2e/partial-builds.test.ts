import { join } from 'node:path';
import { expect, it } from 'vitest';
import { fatalBuild, listFaults, type Pipeline } from '../../agent-image/pipelines/pipeline.js';
import { RepairTask } from '../../agent-image/repair/repair-task.js';
import { reproduce } from '../../agent-image/repair/triage/reproduce.js';
import { withWorkspace } from '../../agent-image/stages/check.js';
import type { Workspace } from '../../agent-image/workspace.js';
import { buildCheckSpec } from '../../cli/check.js';
import { runSql } from '../support/pipelines.js';
import { type Files, tempDir, tempRepo } from '../support/repo.js';

const SALES = "select id, price from {{ source('raw', 'sales') }}";
const TAKINGS = "select id, prise as amount from {{ ref('sales') }}";
const FIXED = { 'models/takings.sql': TAKINGS.replace('prise', 'price') };
const SOURCES = 'sources: [{name: raw, tables: [{name: sales}, {name: shops}]}]\n';
const TESTS = 'models: [{name: takings, columns: [{name: id, data_tests: [unique]}]}]\n';
const PROJECT = 'name: depot\nprofile: depot\nvars: {rate: 2}\nmodels:\n  +materialized: table\n';
const FILES = {
  'dbt_project.yml': PROJECT,
  'models/schema.yml': SOURCES + TESTS,
  'models/sales.sql': SALES,
  'models/takings.sql': TAKINGS,
  'models/total.sql': "select sum(amount) as amount from {{ ref('takings') }}",
  'models/sibling.sql': "select id, price * 3 as gross from {{ ref('sales') }}",
  'models/shops.sql': "select id, id * {{ var('rate') }} as rent from {{ source('raw', 'shops') }}",
};
const LOAD = `create schema raw;
  create table raw.sales as select n as id, n * 7 % 13 as price from range(40) t (n);
  create table raw.shops as select n as id from range(5) t (n);
  create table takings as select id, price as amount from raw.sales;
  create table ledger as select id, price from raw.sales where id < 30`;

/** Proves each patch in turn, and lists what every launch of dbt ran. */
async function prove(
  files: Files,
  failed: string[],
  patches: Record<string, string>[],
  isWhole = false,
  select?: string[],
) {
  const warehouse = join(tempDir(), 'prod.duckdb');
  await runSql(warehouse, LOAD);
  const profile = `depot:\n  target: prod\n  outputs:\n    prod: {type: duckdb, path: "${warehouse}"}\n`;
  const repo = tempRepo({ ...FILES, 'profiles.yml': profile, ...files });
  const base = repo.git('rev-parse', 'HEAD').trim();
  const change = { base, head: base };
  const nodes = failed.map((name) => `model.depot.${name}`);
  const spec = { ...(await buildCheckSpec(repo.dir, change, {})), run_id: 'run', failure: { nodes, select } };
  const task = { spec, signal: new AbortController().signal, report: async () => {} };

  return withWorkspace(task, change, async (opened) => {
    let launches: string[] = [];
    const recording =
      <Args extends unknown[]>(name: string, launch: (...args: Args) => ReturnType<Pipeline['parse']>) =>
      async (...args: Args) => {
        const build = await launch(...args);
        const models = [...build.results.keys()].flatMap((id) => /^model\.depot\.(.*)/.exec(id)?.[1] ?? []);
        launches.push(name === 'build' ? `build ${models.sort().join(' ')}` : name);
        return build;
      };
    const pipeline: Pipeline = {
      ...opened.pipeline,
      build: recording('build', opened.pipeline.build),
      compile: recording('compile', opened.pipeline.compile),
      list: isWhole ? async () => fatalBuild({ error: '' }) : opened.pipeline.list,
      // With no graph beforehand, everything is built.
      parse: isWhole ? async () => fatalBuild({ error: '' }) : recording('parse', opened.pipeline.parse),
    };
    const workspace: Workspace = { ...opened, pipeline };
    const build = await reproduce(workspace);
    const repairTask = new RepairTask(workspace, build, listFaults(build)[0] ?? { error: 'Nothing failed.' });
    const results = [];
    for (const patch of patches) {
      const { proof } = await repairTask.prover.prove(
        await workspace.repository.edit(base, new Map(Object.entries(patch))),
      );
      const { verdict, findings, unchecked } = proof;
      const tables = proof.tables.toSorted((a, b) => a.name.localeCompare(b.name));
      const messages = findings
        .flatMap((each) => [each, ...(each.consequences ?? [])])
        .map(({ message }) => message)
        .sort();
      results.push({ launches, baseline: proof.baseline, judged: { verdict, messages, unchecked, tables } });
      launches = [];
    }
    return results;
  });
}

/** The launches for each patch, once its proof is shown to be that of whole builds. */
async function compared(files: Files, ...patches: Record<string, string>[]) {
  const partial = await prove(files, ['takings'], patches);
  const whole = await prove(files, ['takings'], patches, true);
  expect(partial.map(({ judged }) => judged)).toEqual(whole.map(({ judged }) => judged));
  return partial;
}

const builds = (result?: { launches: string[] }) =>
  (result?.launches ?? []).filter((each) => each.startsWith('build'));

it('builds what the failure and the change reach, and more as a change reaches further', async () => {
  const [near, tested, upstream, variable] = await compared(
    {},
    FIXED,
    { ...FIXED, 'tests/dear.sql': "select * from {{ ref('takings') }} where amount > 5" },
    { ...FIXED, 'models/sales.sql': SALES.replace('price', 'price + 1 as price') },
    { ...FIXED, 'dbt_project.yml': PROJECT.replace('rate: 2', 'rate: 3') },
  );
  expect(near?.launches).toEqual([
    'parse',
    'build sales takings total',
    'compile',
    'parse',
    'build takings total',
  ]);
  expect(near?.baseline).toContain('skipped 2 unrelated models and tests');
  expect(tested?.judged.verdict).toBe('block');
  expect(builds(upstream)).toEqual(Array(2).fill('build sales sibling takings total'));
  expect(upstream?.judged.messages.join()).toContain('sibling.gross');
  expect(builds(variable)).toEqual(Array(2).fill('build sales shops sibling takings total'));
  expect(variable?.judged.messages.join()).toContain('shops.rent');
});

it("runs an incremental model over production's rows, and not over the base's", async () => {
  const incremental = `{{ config(materialized='incremental') }} select id, price from {{ ref('sales') }}
    {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}`;
  const [result] = await compared(
    { 'models/ledger.sql': incremental },
    { ...FIXED, 'models/sales.sql': SALES.replace('price', 'price + 1 as price') },
  );
  expect(result?.judged.tables.find(({ name }) => name === 'ledger')?.rows?.changed).toBe(10);
});

it("stays within the job's selection, also when a change reaches further", async () => {
  const files = {
    'models/listed.sql': "select id, price from {{ ref('sales') }}",
    // Production's table is all that the job reads of it.
    'models/ledger.sql': 'select nothing',
    'models/takings.sql': `${TAKINGS} where id in (select id from {{ ref('ledger') }})`,
  };
  const fixed = { 'models/takings.sql': files['models/takings.sql'].replace('prise', 'price') };
  const patches = [fixed, { ...fixed, 'models/sales.sql': SALES.replace('price', 'price + 1 as price') }];
  const select = ['sales takings+ listed shops'];
  const partial = await prove(files, ['takings'], patches, false, select);
  const whole = await prove(files, ['takings'], patches, true, select);
  expect(partial.map(({ judged }) => judged)).toEqual(whole.map(({ judged }) => judged));
  expect(partial.map(builds)).toEqual([
    ['build sales takings total', 'build takings total'],
    ['build listed sales takings total', 'build listed sales takings total', 'build sibling'],
  ]);
});

it('builds everything for a reader that declares nothing', async () => {
  const reader = "-- depends_on: {{ ref('shops') }}\nselect count(id) as n from main.takings";
  const [result] = await prove({ 'models/reader.sql': reader }, ['takings'], [FIXED]);
  expect(builds(result).at(-1)).toBe('build reader sales shops sibling takings total');
});

it('builds a model that reads the graph again, and everything when the recorded failure does not show', async () => {
  const listing =
    "select '{{ graph.nodes['model.depot.takings'].description if execute }}' as about, 1 as id";
  const described = SOURCES + TESTS.replace('name: takings', 'name: takings, description: Cash');
  const [result] = await prove(
    { 'models/listing.sql': listing },
    ['shops'],
    [{ ...FIXED, 'models/schema.yml': described }],
  );
  expect(builds(result)).toEqual([
    'build shops',
    'build listing sales shops sibling takings total',
    'build listing takings total',
  ]);
  expect(result?.judged.messages.join()).toContain('listing.about');
});
