import { join } from 'node:path';
import Database from 'libsql';
import pg from 'pg';
import { newDatabase } from '../support/postgres.js';

type Row = Record<string, unknown>;

/** A new store, reached with the driver alone, so that none of the product's migrations runs. */
export async function rawStore(kind: string, home: string) {
  const url = kind === 'PostgreSQL' ? await newDatabase() : undefined;

  async function onPostgres(sql: string): Promise<Row[]> {
    const client = new pg.Client(url);
    await client.connect();
    return (await client.query(sql).finally(() => client.end())).rows;
  }

  function onSqlite<T>(work: (database: Database.Database) => T): T {
    const database = new Database(join(home, 'midwatch.db'));
    try {
      database.exec('pragma busy_timeout = 15000');
      return work(database);
    } finally {
      database.close();
    }
  }

  const query = async (sql: string) =>
    url ? onPostgres(sql) : onSqlite((database) => database.prepare(sql).all() as Row[]);

  return {
    env: { MIDWATCH_DATABASE_URL: url },
    restore: async (dump: string) => (url ? onPostgres(dump) : onSqlite((database) => database.exec(dump))),
    async tables(): Promise<Record<string, Row[]>> {
      const names = await query(
        url
          ? "select tablename as name from pg_tables where schemaname = 'public'"
          : "select name from sqlite_master where type = 'table'",
      );
      const tables: Record<string, Row[]> = {};
      for (const { name } of names) tables[String(name)] = await query(`select * from "${String(name)}"`);
      return tables;
    },
  };
}
