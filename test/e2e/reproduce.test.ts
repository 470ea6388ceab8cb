import { join } from 'node:path';
import { expect, it } from 'vitest';
import { Graph, type Node } from '../../agent-image/pipelines/graph.js';
import { faultName, listFaults } from '../../agent-image/pipelines/pipeline.js';
import { isAnotherIncident, reproduce } from '../../agent-image/repair/triage/reproduce.js';
import { withWorkspace } from '../../agent-image/stages/check.js';
import { buildCheckSpec } from '../../cli/check.js';
import type { Failure } from '../../lib/contracts/run-spec.js';
import { runSql } from '../support/pipelines.js';
import { type Files, tempDir, tempRepo } from '../support/repo.js';

const nodes = ['model.depot.takings'];
const ALL = ['rents', 'sales', 'shops', 'takings'];

/** Reproduces each failure in turn, with one dbt. All have the first one's selection. */
async function reproduced(failures: Failure[], files: Files = {}) {
  const warehouse = join(tempDir(), 'prod.duckdb');
  await runSql(warehouse, 'create schema raw');
  const repo = tempRepo({
    'dbt_project.yml': 'name: depot\nprofile: depot\n',
    'profiles.yml': `depot:\n  target: prod\n  outputs:\n    prod: {type: duckdb, path: "${warehouse}"}\n`,
    'models/sales.sql': 'select 1 as price',
    'models/takings.sql': "select prise from {{ ref('sales') }}",
    'models/shops.sql': 'select 1 as id',
    'models/rents.sql': "select rent from {{ ref('shops') }}",
    ...files,
  });
  const base = repo.git('rev-parse', 'HEAD').trim();
  const change = { base, head: base };
  const spec = { ...(await buildCheckSpec(repo.dir, change, {})), run_id: 'run', failure: failures[0] ?? {} };
  const task = { spec, signal: new AbortController().signal, report: async () => {} };
  return withWorkspace(task, change, async (workspace) => {
    const found = [];
    for (const failure of failures) {
      workspace.job.spec.failure = { ...failure, commit: failure.commit?.replace('BASE', base.slice(0, 8)) };
      await workspace.warehouse.reset();
      const build = await reproduce(workspace);
      const built = [...build.results.keys()].map((id) => id.replace('model.depot.', '')).sort();
      found.push({ built, faults: listFaults(build).map(faultName).sort() });
    }
    return found;
  });
}

const AROUND = { built: ['sales', 'takings'], faults: ['takings'] };
const WHOLE = { built: ALL, faults: ['rents', 'takings'] };

it('builds around the failures without a selection by state, and everything when their list is stale or absent', async () => {
  const select = ['state:modified+'];
  expect(
    await reproduced([
      { select, nodes, commit: 'BASE' },
      { select, nodes, commit: 'abc1234' },
      { select, nodes: [...nodes, 'model.depot.sales'] },
      { select },
    ]),
  ).toEqual([AROUND, WHOLE, WHOLE, WHOLE]);
});

it('leaves out a default selector that needs state', async () => {
  const selectors = 'selectors: [{name: changed, default: true, definition: "result:error+"}]\n';
  expect(await reproduced([{}], { 'selectors.yml': selectors })).toEqual([WHOLE]);
});

it('does not replace the selector of the failed run with the default one', async () => {
  const selectors = 'selectors: [{name: usual, default: true, definition: shops}]\n';
  expect(await reproduced([{ selector: 'changed' }], { 'selectors.yml': selectors })).toEqual([WHOLE]);
});

it.each([
  ['shops', 'takings', ['takings'], true],
  ['shops', 'takings', [], false],
  ['nightly_task', 'takings', ['takings'], false],
  ['shops', 'unique_shops', ['unique_shops'], false],
])(
  'an alert for %s, when %s fails and %j are known, is left to another incident: %s',
  (node, failed, known_failures, expected) => {
    const graph = new Graph([
      { id: 'shops', name: 'shops', kind: 'model', parents: [] },
      { id: 'takings', name: 'takings', kind: 'model', parents: [] },
      { id: 'unique_shops', name: 'unique_shops', kind: 'test', parents: ['shops'] },
    ] as Node[]);
    const build = { graph, results: new Map([['shops', { status: 'pass' }]]) };
    const workspace = { job: { spec: { failure: { node }, known_failures } } };
    expect(isAnotherIncident(workspace, build, { node: graph.get(failed), error: 'Broken' })).toBe(expected);
  },
);
