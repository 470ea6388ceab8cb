import type { SqliteDatabase, SqliteStatement } from 'kysely';
import type Database from 'libsql';

/** Enough for every size of a batch of triggers, each of which has statements of its own. */
const MAX_STATEMENTS = 1000;

/**
 * Works around two quirks of libsql. It frees a statement only when that is garbage collected, so they are reused.
 * And a statement that finds the file locked stays open, after which no write commits, so `exec` takes each lock.
 */
export function wrapConnection(database: Database.Database): SqliteDatabase {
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
