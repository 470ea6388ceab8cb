import { expect, it, onTestFinished } from 'vitest';
import { Lineage } from '../../../agent-image/lineage/lineage.js';
import { Graph, type Node } from '../../../agent-image/pipelines/graph.js';
import type { Build, Pipeline } from '../../../agent-image/pipelines/pipeline.js';
import type { Revision } from '../../../agent-image/repo/repository.js';
import { keepingOtherViews } from '../../../agent-image/warehouses/postgres/dropped-views.js';
import { newProduction } from '../../support/postgres-production.js';

function viewsIn(database: string): Node[] {
  const view = (name: string, sql: string, parents: string[]) =>
    ({
      id: name,
      name,
      kind: 'model',
      materialization: 'view',
      relation: { database, schema: 'public', name },
      sql,
      parents,
    }) as Node;
  return [
    view('fares', 'select 5 as fare', []),
    view('doubled', 'select *, 2 * fare as twice from fares', ['fares']),
  ];
}
const rebuild = ({ name, sql }: Node) => `drop view if exists ${name} cascade; create view ${name} as ${sql}`;

it('traces the columns of views that are gone', () => {
  const views = viewsIn('shop');
  const lineage = new Lineage(new Graph(views), [], 'postgresql');
  expect(views.map((view) => lineage.getColumns(view))).toEqual([['fare'], ['fare', 'twice']]);
});

it.skipIf(!process.env.TEST_POSTGRES_URL)('keeps a view whose input a partial build replaces', async () => {
  const production = await newProduction(viewsIn('').map(rebuild));
  const { warehouse } = await production.openSandbox();
  onTestFinished(() => warehouse.close());
  const views = viewsIn(warehouse.home.database);
  const build: Pipeline['build'] = async (_, { only = views } = {}) => {
    const results: Build['results'] = new Map();
    for (const node of only) {
      await warehouse.run(rebuild(node));
      results.set(node.id, { status: 'pass', message: '' });
    }
    return { graph: new Graph(views), results };
  };

  const pipeline = keepingOtherViews({ kind: 'dbt', build } as Pipeline, warehouse);
  const { results } = await pipeline.build('' as Revision, { only: views.slice(0, 1) });
  expect([...results.keys()]).toEqual(['fares']);
  expect((await warehouse.query('select twice from doubled')).rows).toEqual([['10']]);
});
