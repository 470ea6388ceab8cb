import { writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Kysely, type SqliteDatabase, SqliteDialect, type SqliteStatement } from 'kysely';
import Database from 'libsql';
import { errorMessage, UsageError } from '../../lib/util/errors.js';
import { FullDisk, isFull } from '../../lib/util/full-disk.js';
import { migrate } from './migrate.js';
import type { Tables } from './tables.js';

const BUSY_TIMEOUT_MS = 15_000;
/** Enough for every size of a batch of triggers, each of which has statements of its own. */
const MAX_STATEMENTS = 1000;

/** Opens the file, creating and migrating it as needed. Any number of processes may do so at once. */
export async function openSqlite(file: string): Promise<Kysely<Tables>> {
  let database: Database.Database | undefined;
  try {
    await createPrivately(file);
    database = new Database(file);
    database.exec(`pragma busy_timeout = ${BUSY_TIMEOUT_MS}; pragma foreign_keys = on`);
    await useWal(database);
    const db = new Kysely<Tables>({ dialect: new SqliteDialect({ database: wrapConnection(database) }) });
    database.exec('begin immediate');
    await migrate(db);
    database.exec('commit');
    return db;
  } catch (error) {
    // libsql keeps a closed connection, and so its lock, until its statements are garbage collected.
    if (database?.inTransaction) database.exec('rollback');
    database?.close();
    if (await isFull(dirname(file))) throw new FullDisk(dirname(file));
    throw new UsageError(
      `Cannot open ${file}: ${errorMessage(error)}\nTo start an empty store, set MIDWATCH_HOME to another folder.`,
    );
  }
}

/** SQLite gives its side files the mode of this one. */
async function createPrivately(file: string): Promise<void> {
  await writeFile(file, '', { flag: 'wx', mode: 0o600 }).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'EEXIST') throw error;
  });
}

/** The switch to WAL ignores the busy timeout when two processes make it together. */
async function useWal(database: Database.Database): Promise<void> {
  const giveUpAt = Date.now() + BUSY_TIMEOUT_MS;
  for (;;) {
    try {
      database.exec('pragma journal_mode = wal');
      return;
    } catch (error) {
      if (!errorMessage(error).includes('locked') || Date.now() > giveUpAt) throw error;
      await sleep(20);
    }
  }
}

/**
 * Works around two quirks of libsql. It frees a statement only when that is garbage collected, so they are reused.
 * And a statement that finds the file locked stays open, after which no write commits, so `exec` takes each lock.
 */
function wrapConnection(database: Database.Database): SqliteDatabase {
  const statements = new Map<string, SqliteStatement>();

  function locked<T>(write: () => T): T {
    if (database.inTransaction) return write();
    database.exec('begin immediate');
    try {
      const result = write();
      database.exec('commit');
      return result;
    } finally {
      if (database.inTransaction) database.exec('rollback');
    }
  }

  function prepare(sql: string): SqliteStatement {
    const statement: SqliteStatement = database.prepare(sql);
    const guard = /^\s*(insert|update|delete)\b/i.test(sql) ? locked : <T>(read: () => T) => read();
    const begin = () => (database.exec('begin immediate'), { changes: 0, lastInsertRowid: 0 });
    return {
      reader: statement.reader,
      all: (parameters) => guard(() => statement.all(parameters)),
      run: sql === 'begin' ? begin : (parameters) => guard(() => statement.run(parameters)),
      iterate: (parameters) => statement.iterate(parameters),
    };
  }

  return {
    get inTransaction() {
      return database.inTransaction;
    },
    close: () => database.close(),
    prepare(sql) {
      if (statements.size >= MAX_STATEMENTS) statements.clear();
      const statement = statements.get(sql) ?? prepare(sql);
      statements.set(sql, statement);
      return statement;
    },
  };
}
