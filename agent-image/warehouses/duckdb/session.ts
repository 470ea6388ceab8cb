import { dirname } from 'node:path';
import type * as DuckDB from '@duckdb/node-api';
import { errorMessage } from '../../../lib/util/errors.js';
import { FullDisk, isDiskFullError } from '../../../lib/util/full-disk.js';
import { redact } from '../../../lib/util/secrets.js';
import { type QueryLimits, type QueryResult, SqlError } from '../../sandbox/warehouse.js';
import type { DuckdbConnection } from './engine.js';

export const DEFAULT_ROWS = 100_000;
/** An interrupt that arrives between two steps of a query is lost, so it is repeated. */
const INTERRUPT_EVERY_MS = 50;

export function loadApi(name: string): Promise<typeof DuckDB> {
  return import(name);
}

/** The error to throw when a statement on this file fails. */
export function toStatementError(error: unknown, file: string): Error {
  // As a SqlError it would count against the pipeline, or against the patch.
  if (isDiskFullError(error)) return new FullDisk(dirname(file));
  // Redact first: a secret cannot be recognised once the message is truncated or escaped.
  return new SqlError(redact(errorMessage(error)).replace(/^Failed to extract statements: /, ''));
}

/** One DuckDB file, open in this process. Its statements stop when the signal fires. */
export class DuckdbSession implements DuckdbConnection {
  private constructor(
    private readonly api: typeof DuckDB,
    private readonly file: string,
    private readonly instance: DuckDB.DuckDBInstance,
    private readonly connection: DuckDB.DuckDBConnection,
    private readonly signal: AbortSignal,
  ) {}

  static async open(
    file: string,
    signal: AbortSignal,
    packageName = '@duckdb/node-api',
  ): Promise<DuckdbSession> {
    const api = await loadApi(packageName);
    const instance = await api.DuckDBInstance.create(file, {
      autoinstall_known_extensions: 'false',
      allow_persistent_secrets: 'false',
    }).catch((error: unknown) => {
      throw toStatementError(error, file);
    });
    return new DuckdbSession(api, file, instance, await instance.connect(), signal);
  }

  async run(script: string): Promise<void> {
    await this.guarded(undefined, () => this.connection.run(script));
  }

  query(sql: string, { rows = DEFAULT_ROWS, seconds }: QueryLimits = {}): Promise<QueryResult> {
    return this.guarded(seconds, async () => {
      // A SELECT can still advance a sequence or call a function that writes.
      await this.connection.run('begin transaction read only');
      try {
        const statements = await this.connection.extractStatements(sql);
        const statement = statements.count === 1 ? await statements.prepare(0) : undefined;
        try {
          if (statement?.statementType !== this.api.StatementType.SELECT)
            throw new Error('Give exactly one SELECT.');
          const reader = await statement.streamAndReadUntil(rows + 1);
          const values = reader.getRows();
          // A result that is not read to its end keeps the file locked after `close`.
          if (!reader.done) {
            this.connection.interrupt();
            await reader.readAll().catch(() => {});
          }
          return {
            columns: reader.columnNames().map((name, at) => ({ name, type: String(reader.columnType(at)) })),
            rows: values
              .slice(0, rows)
              .map((row) => row.map((cell) => (cell === null ? null : String(cell)))),
            isTruncated: values.length > rows,
          };
        } finally {
          // So does a statement that is left open.
          statement?.destroySync();
        }
      } finally {
        await this.connection.run('rollback');
      }
    });
  }

  close(): void {
    this.connection.closeSync();
    this.instance.closeSync();
  }

  private async guarded<T>(seconds: number | undefined, work: () => Promise<T>): Promise<T> {
    this.signal.throwIfAborted();
    const deadline = Date.now() + (seconds ?? Infinity) * 1000;
    const watch = setInterval(() => {
      if (this.signal.aborted || Date.now() > deadline) this.connection.interrupt();
    }, INTERRUPT_EVERY_MS);
    try {
      return await work();
    } catch (error) {
      this.signal.throwIfAborted();
      if (Date.now() > deadline) throw new SqlError(`The query ran for over ${seconds} seconds.`);
      throw toStatementError(error, this.file);
    } finally {
      clearInterval(watch);
    }
  }
}
