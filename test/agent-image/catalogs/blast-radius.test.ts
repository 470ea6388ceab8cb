import { expect, it } from 'vitest';
import { assessConsumers } from '../../../agent-image/proof/consumers/blast-radius.js';
import { Graph, type Node } from '../../../agent-image/pipelines/graph.js';
import type { Effect } from '../../../agent-image/proof/evidence.js';
import { Lineage } from '../../../agent-image/lineage/lineage.js';
import { loadTables } from '../../../agent-image/sandbox/table-set.js';
import type { TableChange } from '../../../lib/contracts/proof.js';
import type { Files } from '../../support/repo.js';
import { buildScript, node, workspaceWith } from './project.js';

const LOAD = `create table raw as select i as id, ['EU', 'APAC'][i % 2 + 1] as region, i * 1.5::double as amount from range(20) t(i);`;
const raw = node('source', 'raw');
const orders = node('model', 'orders', { parents: ['raw'], sql: 'select id, region, amount from raw' });
const exposure = (name: string, meta: Node['meta'] = {}, rest: Partial<Node> = {}) =>
  node('exposure', name, { parents: ['orders'], owner: '@acme/bi', meta, ...rest });

interface Change extends Partial<Pick<Effect, 'columns' | 'altersRows'>> {
  /** Absent: the model is deleted. */
  sql?: string;
  table?: Partial<TableChange>;
  after?: Node[];
  isRepair?: boolean;
  files?: Files;
}
const DISCOUNT = {
  sql: "select id, region, if(region = 'APAC', amount * 0.9, amount) as amount from raw",
  columns: ['amount'],
};
const DROP = { sql: 'select id, region from raw', table: { removed_columns: ['amount'] } };
const REFACTOR = { sql: 'select id, region, amount from raw order by id desc' };

async function assess(consumers: Node[], { sql, columns = [], altersRows = false, ...change }: Change) {
  const before = new Graph([raw, orders, ...consumers]);
  const graph = new Graph([raw, ...(sql ? [{ ...orders, sql }] : []), ...(change.after ?? consumers)]);
  const workspace = await workspaceWith(LOAD + buildScript(before.nodes), change.files);
  await workspace.warehouse.keep('base');
  if (sql) await workspace.warehouse.run(buildScript(graph.nodes));
  const effects = graph.nodes
    .filter(({ kind }) => kind === 'model')
    .map((model) => ({
      node: model,
      columns,
      altersRows,
      change: {
        name: model.name,
        materialization: 'table',
        rows_before: 20,
        rows_after: 20,
        added_columns: [],
        removed_columns: [],
        retyped_columns: [],
        rows: { added: 0, removed: 0, changed: 0 },
        ...change.table,
      },
    }));
  const sandbox = await loadTables(workspace.warehouse, 'sandbox');
  const isRepair = change.isRepair ?? false;
  const found = await assessConsumers({
    workspace,
    before: new Lineage(before, [], 'duckdb'),
    after: new Lineage(graph, sandbox.tables, 'duckdb'),
    revision: '',
    sandbox,
    isRepair,
    effects,
    history: new Map(),
    facts: [],
    baseline: '',
  });
  return {
    ...found,
    impacts: Object.fromEntries(found.consumers.map((one) => [one.name, `${one.impact} ${one.evidence}`])),
    conditions: found.facts.map((fact) => `${fact.condition} ${fact.node?.name}`),
  };
}

const READERS = [
  exposure('money', { depends_on_columns: { orders: ['Amount'] } }),
  exposure('places', { depends_on_columns: ['orders.region'] }),
  exposure('totals', {
    queries: [
      "with o as (select * from {{ ref('orders') }}) select raw.region, sum(o.amount) from o join raw on raw.id = o.id group by 1;",
    ],
  }),
  exposure('counts', { queries: { daily: 'select region, count(*) from main.orders group by 1' } }),
  exposure('europe', { queries: ["select amount from orders where region = 'EU'"] }),
  exposure('silent'),
];

it('finds, by column, the consumers whose values change', async () => {
  const found = await assess(READERS, DISCOUNT);
  expect(found.impacts).toEqual({
    money: 'distorted declared',
    places: 'safe declared',
    totals: 'distorted derived',
    counts: 'safe derived',
    europe: 'advisory derived',
    silent: 'distorted worst_case',
  });
  expect(found.replay.map(({ outcome }) => outcome)).toEqual(['changed', 'same', 'same']);
  expect(found).toMatchObject({ severity: 'MEDIUM', reviewers: ['@acme/bi'], facts: [] });
  expect(JSON.stringify(found.replay)).not.toContain('APAC');
});

it('breaks the readers of a lost column', async () => {
  const found = await assess(READERS, DROP);
  expect(found.impacts).toMatchObject({ places: 'safe declared', silent: 'broken worst_case' });
  expect(found.conditions).toEqual(['money', 'totals', 'europe'].map((name) => `broken_consumer ${name}`));
  expect(found.severity).toBe('HIGH');
});

it.each([
  ['deleted', []],
  ['rewritten', [exposure('money', { depends_on_columns: { raw: ['id'] } }, { parents: ['raw'] })]],
])('sees an exposure that the change has %s', async (_, after) => {
  const money = exposure('money', { depends_on_columns: { orders: ['amount'] }, maturity: 'high' });
  const found = await assess([money], { ...DROP, after });
  expect(found).toMatchObject({ impacts: { money: 'broken declared' }, severity: 'CRITICAL' });
});

it('breaks the readers of a deleted model, though its table remains', async () => {
  expect((await assess([exposure('silent')], {})).conditions).toEqual(['broken_consumer silent']);
});

const MISTAKEN = [
  exposure('liar', { depends_on_columns: { orders: ['id'] }, queries: ['select id, region from orders'] }),
  exposure('typo', { depends_on_columns: { ordres: ['amount'] } }, { parents: [] }),
  exposure('lost', { queries: ["select 1 from {{ ref('ordres') }}"] }, { parents: [] }),
  exposure('absent', { queries: ['../gone.sql'] }, { parents: [] }),
  exposure('garbled', { depends_on_columns: 'amount' }, { parents: [] }),
];

it('trusts no declaration that is contradicted or unknown', async () => {
  const found = await assess(MISTAKEN, DISCOUNT);
  expect(found.conditions.toSorted()).toEqual(
    MISTAKEN.map(({ name }) => `contradicted_declaration ${name}`).toSorted(),
  );
  expect(found.consumers.filter(({ impact }) => impact === 'safe')).toEqual([]);
});

it.each([false, true])('reports nothing for a change that alters nothing (repair: %s)', async (isRepair) => {
  const clock = exposure('clock', { queries: ['select random() from orders'] }, { owner: undefined });
  const found = await assess([...READERS, ...MISTAKEN, clock], { ...REFACTOR, isRepair });
  expect(found).toMatchObject({ severity: 'LOW', facts: [], unchecked: [], reviewers: [] });
  expect(found.replay[0]?.outcome).toBe(isRepair ? 'runs' : 'same');
});

it('finds owners in CODEOWNERS, and reports a missing owner only for leaf models', async () => {
  const model = (name: string, parent: string) =>
    node('model', name, { parents: [parent], sql: `select * from ${parent}`, file: `models/${name}.sql` });
  const found = await assess([model('middle', 'orders'), model('leaf', 'middle'), model('owned', 'middle')], {
    ...DISCOUNT,
    files: { CODEOWNERS: 'models/owned.sql @ana\n' },
  });
  expect(Object.keys(found.impacts)).toEqual(['middle', 'leaf', 'owned']);
  expect(found).toMatchObject({ conditions: ['unowned_consumer leaf'], reviewers: ['@ana'] });
});

it('reads queries from files, and runs none that writes', async () => {
  const found = await assess([exposure('saved', { queries: ['bi/a.sql', 'delete from orders'] })], {
    ...DISCOUNT,
    files: { 'bi/a.sql': 'select orders.amount, amount from orders -- all of them' },
  });
  expect(found.replay).toMatchObject([
    { query: 'bi/a.sql', outcome: 'changed', candidate: { rows: 20 } },
    { outcome: 'still_fails' },
  ]);
  expect(found.unchecked).toHaveLength(1);
});
