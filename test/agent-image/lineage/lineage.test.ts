import { expect, it } from 'vitest';
import { findPersonalColumns } from '../../../agent-image/lineage/labels.js';
import { Lineage, ROWS } from '../../../agent-image/lineage/lineage.js';
import { Graph, type Node } from '../../../agent-image/pipelines/graph.js';
import { node } from '../catalogs/project.js';

const pii = (name: string) => [{ name, meta: { pii: true }, tags: [] }];

/** `built` gives the columns of each table that exists. */
function lineageOf(nodes: Node[], built: Record<string, string>): Lineage {
  const tables = nodes.flatMap(({ name, relation }) => {
    const columns = built[name]?.split(' ').map((column) => ({ name: column, type: '' }));
    return relation && columns ? [{ ...relation, isView: false, columns }] : [];
  });
  return new Lineage(new Graph(nodes), tables, 'duckdb');
}

function listPersonal(lineage: Lineage): string[] {
  const isPersonal = findPersonalColumns(lineage);
  return lineage.graph.nodes.flatMap((each) =>
    lineage
      .getColumns(each)
      .filter((column) => isPersonal(each, column))
      .map((column) => `${each.name}.${column}`),
  );
}

it.each([
  ['select id, to_json(raw) as x from raw', ['m.x']],
  ['select id, #2 as x from raw', ['m.x']],
  ['select id, filter([who], v -> true) as x from raw', ['m.x']],
  ['select id, count(*) as x from raw where #2 > 0 group by id', []],
  ['select columns(*) from raw', ['m.id', 'm.x']],
  ['not a query that parses', ['m.id', 'm.x']],
])('carries a label forward through %s', (sql, expected) => {
  const nodes = [
    node('source', 'raw', { columns: pii('who') }),
    node('model', 'm', { parents: ['raw'], sql }),
  ];
  expect(listPersonal(lineageOf(nodes, { raw: 'id who', m: 'id x' }))).toEqual(['raw.who', ...expected]);
});

it.each([
  ['select id, mail as x from raw', ['raw.mail_address']],
  ['select id, contact as x from raw', ['raw.mail_address', 'raw.city']],
  ['select id, #2 as x from raw', ['raw.id', 'raw.mail_address', 'raw.city']],
])('carries a label back through %s, which was not built', (sql, expected) => {
  const nodes = [
    node('source', 'raw'),
    node('model', 'm', { parents: ['raw'], sql }),
    node('model', 'mart', { parents: ['m'], sql: 'select * from m', columns: pii('x') }),
  ];
  expect(listPersonal(lineageOf(nodes, { raw: 'id mail_address city' }))).toEqual(expected);
});

function reachOf(sql: string, built: Record<string, string>, column: string): string[] {
  const [raw, model] = [node('source', 'raw'), node('model', 'm', { parents: ['raw'], sql })];
  const reach = lineageOf([raw, model], built).reach([{ table: raw.id, column }]);
  return [...(reach.get(model.id)?.keys() ?? [])].sort();
}

it('reaches what is unknown, and what reads a table whose columns are unknown', () => {
  expect(reachOf('select a, #2 as x from raw', { raw: 'a b', m: 'a x' }, 'b')).toEqual(['x']);
  expect(reachOf('select a, 1 as x from raw', { m: 'a x' }, 'b')).toEqual(['a']);
});

it("reaches an incremental model's rows through its own table", () => {
  const sql = 'select a, b as x from raw where a > (select max(x) from main.m)';
  expect(reachOf(sql, { raw: 'a b c', m: 'a x' }, 'b')).toEqual([ROWS, 'x']);
  expect(reachOf(sql, { raw: 'a b c', m: 'a x' }, 'c')).toEqual([]);
});
