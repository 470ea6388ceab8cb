import { sql } from 'kysely';
import { expect, it } from 'vitest';
import { STORES } from '../../support/postgres.js';
import { alert, deployment } from '../../support/service.js';

const REFUSE = `create function refuse() returns trigger language plpgsql as 'begin raise disk_full; end';
  create trigger no_space before insert on triggers execute function refuse()`;
/** As a quota does, these fail a write while the file system has room. */
const SQLITE_LIMIT = { set: 'pragma max_page_count = 1', lift: 'pragma max_page_count = 1000000' };
const POSTGRES_LIMIT = { set: REFUSE, lift: 'drop trigger no_space on triggers' };

it.each(STORES)('%s is not ready after a write found no space, until one succeeds', async (kind) => {
  const { dispatcherApi, stores } = await deployment(kind);
  const { set, lift } = kind === 'SQLite' ? SQLITE_LIMIT : POSTGRES_LIMIT;
  await dispatcherApi.ping();
  await sql.raw(set).execute(stores.db);
  await expect(dispatcherApi.accept(alert({ passed: ['orders '.repeat(20_000)] }))).rejects.toThrow('full');
  await expect(dispatcherApi.ping()).rejects.toThrow('full');
  await sql.raw(lift).execute(stores.db);
  await dispatcherApi.ping();
  expect(await stores.db.selectFrom('triggers').select('id').execute()).toEqual([]);
});
