import { expect, it } from 'vitest';
import { formatRows } from '../../../agent-image/agent/tools/data-tools.js';
import { findShowableColumns } from '../../../agent-image/lineage/labels.js';
import { Lineage } from '../../../agent-image/lineage/lineage.js';
import { maskError } from '../../../agent-image/lineage/private-errors.js';
import { RowMasker } from '../../../agent-image/lineage/row-masker.js';
import { Graph } from '../../../agent-image/pipelines/graph.js';
import { withoutLiterals } from '../../../lib/row-values.js';
import { errorMessage } from '../../../lib/util/errors.js';
import { buildScript, node, workspaceWith } from './project.js';

const LOAD = `create table raw as select 4711 as id, 'Zelda O''Quill' as who, 'Leeds' as city; create table backup as from raw;`;
const graph = new Graph([
  node('source', 'raw', { file: 'seeds/raw.csv' }),
  node('model', 'people', {
    parents: ['raw'],
    sql: 'select id, trim(who) as full_name, city from raw',
    columns: [{ name: 'Full_Name', meta: { pii: true }, tags: [] }],
  }),
  node('model', 'towns', {
    parents: ['people'],
    sql: 'select city, max(full_name) as last, count(full_name) as n from people group by 1',
  }),
]);

async function shop(row_values?: 'withhold') {
  const workspace = await workspaceWith(LOAD + buildScript(graph.nodes), {}, { row_values });
  const masker = new RowMasker(workspace, () => [graph]);
  return {
    workspace,
    masker,
    query: (sql: string) =>
      masker.query(sql, {}).then((result) => formatRows(workspace.warehouse.dialect, result), errorMessage),
    catchError: (sql: string) => workspace.warehouse.query(sql).then(() => '', errorMessage),
  };
}

it('follows a label to the columns that feed it and that it feeds', async () => {
  const { workspace } = await shop();
  const lineage = new Lineage(graph, await workspace.warehouse.tables('sandbox'), 'duckdb');
  const mayShow = findShowableColumns(workspace, lineage);
  const hidden = graph.nodes.flatMap((each) =>
    lineage.getColumns(each).filter((name) => !mayShow(each, name)),
  );
  expect(hidden).toEqual(['who', 'full_name', 'last']);
});

it('follows a label through the template of a model that the build skipped', async () => {
  const { workspace } = await shop();
  const skipped = {
    sql: undefined,
    materialization: 'table',
    template: "select id, trim(who) as full_name, city from {{ ref('raw') }}",
  };
  const failed = new Graph(
    graph.nodes.map((each) => (each.name === 'people' ? { ...each, ...skipped } : each)),
  );
  const lineage = new Lineage(failed, await workspace.warehouse.tables('sandbox'), 'duckdb');
  const mayShow = findShowableColumns(workspace, lineage);
  expect(['who', 'city'].map((name) => mayShow(failed.nodes[0], name))).toEqual([false, true]);
});

it('masks a personal column however it is selected', async () => {
  const { query, masker } = await shop();
  for (const sql of [
    'from raw',
    'from backup',
    'select * from production.main.people',
    'select lower(full_name) as x from people',
    'with c as (select who as a from raw) select upper(a) from c',
    'with c(a) as (select who from raw) select upper(a) from c',
    'select p from people p',
    'select to_json(people) from people',
    'select city from raw union all select who from raw',
    'select (select max(who) from raw)',
    'select * from raw join people using (id)',
    'select city as who, who from raw',
    'select columns(*) from towns',
    'summarize people',
    'select cast(who as int) from raw',
  ])
    expect(await query(sql), sql).toMatch(/^(?![^]*zelda)[^]*\[withheld\]/i);
  expect(masker.hidesFile('seeds/raw.csv')).toBe(true);
  expect(masker.hidesFile('seeds/rates.csv')).toBe(false);
});

it('leaves counts and other columns usable', async () => {
  const { query } = await shop();
  expect(await query('from people')).toContain('4711 | [withheld] | "Leeds"');
  expect(
    await query(
      "select city, count(distinct who), count(*) filter (where who like 'Z%'), sum((who is null)::int) from raw group by 1",
    ),
  ).toContain('"Leeds" | 1 | 1 | 0');
});

it('withholds every value but counts when configured to', async () => {
  const { query, masker } = await shop('withhold');
  expect(await query('select id, min(city), count(*) from raw group by 1')).toContain(
    '[withheld] | [withheld] | 1',
  );
  expect(await query('select city::int from raw')).not.toContain('Leeds');
  expect(masker.hidesFile('seeds/rates.csv')).toBe(true);
});

it("masks a build's error only when it quotes a personal value", async () => {
  const { workspace, catchError } = await shop();
  const masked = async (sql: string) => maskError(workspace, graph, await catchError(sql));
  expect(await masked('select upper(who)::int from raw')).not.toMatch(/zelda|quill/i);
  expect(await masked('select left(who, 5)::date from raw')).not.toMatch(/zelda/i);
  expect(await masked('select city::int from raw')).toContain("'Leeds'");
});

it("takes the values out of the warehouse's errors, and leaves the names", async () => {
  const { workspace, catchError } = await shop();
  const duplicate = 'create table k (id int primary key); insert into k select id from raw, range(2)';
  const errors = [await workspace.warehouse.run(duplicate).then(() => '', errorMessage)];
  for (const value of [
    'who::int',
    'who::date',
    "strptime(who, '%Y')",
    'id::tinyint',
    'id * 2000000000',
    'error(who)',
    'who::json',
  ])
    errors.push(await catchError(`select ${value} from raw`));
  for (const error of errors)
    expect(withoutLiterals(error)).toMatch(/^(?![^]*(Zelda|Quill|4711))[\w ]+ Error: /);
  for (const error of [await catchError('select nome from raw'), 'Got 3 results, configured to fail if != 0'])
    expect(withoutLiterals(error)).toBe(error);
});
