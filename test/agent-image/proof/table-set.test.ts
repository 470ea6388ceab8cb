import { expect, it } from 'vitest';
import {
  keepSandbox,
  loadTables,
  preserveSandbox,
  resetSandbox,
} from '../../../agent-image/sandbox/table-set.js';
import { workspaceWith } from '../catalogs/project.js';

it('reads a build through its handle, and throws once the sandbox holds another', async () => {
  const { warehouse } = await workspaceWith('create table orders as from range(3)');
  const base = await keepSandbox(warehouse, 'base');
  await warehouse.run('insert into orders values (3)');
  const candidate = await loadTables(warehouse, 'sandbox');
  const orders = candidate.tables.find(({ name }) => name === 'orders');

  await preserveSandbox(warehouse, async () => {
    await resetSandbox(warehouse);
    expect(() => candidate.countRows(orders)).toThrow('no longer holds');
  });
  expect(await candidate.countRows(orders)).toBe(4);

  await resetSandbox(warehouse, base);
  expect(() => candidate.countRows(orders)).toThrow('no longer holds');
  expect(await base.countRows(orders)).toBe(3);
});
