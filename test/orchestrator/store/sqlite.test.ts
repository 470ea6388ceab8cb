import { statSync } from 'node:fs';
import { join } from 'node:path';
import { sql } from 'kysely';
import { expect, test } from 'vitest';
import { openSqlite } from '../../../orchestrator/store/sqlite.js';
import { midwatch } from '../../support/cli.js';
import { tempDir } from '../../support/repo.js';

test('several processes may create and migrate one private store at once', async () => {
  const home = join(tempDir(), 'state');
  const results = await Promise.all(Array.from({ length: 6 }, () => midwatch(['runs', 'list'], { home })));
  expect(results.map(({ code, stderr }) => [code, stderr])).toEqual(results.map(() => [0, '']));
  expect([home, join(home, 'midwatch.db')].map((path) => statSync(path).mode & 0o077)).toEqual([0, 0]);
});

test('refuses a store from a newer version, and leaves it unlocked', async () => {
  const file = join(tempDir(), 'midwatch.db');
  const db = await openSqlite(file);
  await sql`insert into kysely_migration values ('999-future', '2100-01-01')`.execute(db);
  await expect(openSqlite(file)).rejects.toThrow('written by a newer midwatch');
  await sql`delete from kysely_migration where name = '999-future'`.execute(db);
  await db.destroy();
});

test('commits again after it has found the store locked', async () => {
  const file = join(tempDir(), 'midwatch.db');
  const [db, other] = [await openSqlite(file), await openSqlite(file)];
  await sql`create table notes (note text)`.execute(db);
  await sql`pragma busy_timeout = 1`.execute(db);
  await other.transaction().execute(async (tx) => {
    await sql`insert into notes values ('theirs')`.execute(tx);
    await expect(sql`insert into notes values ('refused')`.execute(db)).rejects.toThrow('locked');
    const inTransaction = db.transaction().execute((own) => sql`delete from notes`.execute(own));
    await expect(inTransaction).rejects.toThrow('locked');
  });
  await sql`insert into notes values ('ours')`.execute(db);
  expect((await sql`select note from notes`.execute(other)).rows).toEqual([
    { note: 'theirs' },
    { note: 'ours' },
  ]);
  await Promise.all([db.destroy(), other.destroy()]);
});

test('says what to do about a file that is not a store', async () => {
  const dir = tempDir({ 'midwatch.db': 'not a database, though long enough to have a header' });
  await expect(openSqlite(join(dir, 'midwatch.db'))).rejects.toThrow('set MIDWATCH_HOME');
});
