import { type Kysely, sql } from 'kysely';
import { expect, it } from 'vitest';
import { up } from '../../../orchestrator/store/migrations/010-recurrences.js';
import { STORES } from '../../support/postgres.js';
import { deployment } from '../../support/service.js';

it.each(STORES)('indexes the closed incidents that %s already holds', async (name) => {
  const { stores, send, store } = await deployment(name);
  const failures = [{ node: 'orders', error: 'Broken' }];
  await sql`drop index closed_incidents_by_cause`.execute(stores.db);
  await send({ failures });
  await send({ status: 'succeeded' });

  await up(stores.db as Kysely<unknown>);
  expect((await store.get(await send({ failures }))).request.recurrences).toBe(1);
});
