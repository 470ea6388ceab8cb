// The connection to production. It runs midwatch's own statements, in one read-only snapshot.
import { TemporaryError } from '../../../../lib/util/errors.js';
import { inTurns } from '../../../../lib/util/turns.js';
import { type Client, connect, isServerError } from '../../../../lib/warehouses/postgres/connection.js';
import type { Login } from '../../../../lib/warehouses/postgres/location.js';
import { SqlError } from '../../../sandbox/warehouse.js';

/** So that a value's text means the same on both servers, and the catalog prints every name in full. */
export const EXACT_TEXT = `set local search_path = pg_catalog; set local datestyle = iso; set local intervalstyle = postgres;
  set local extra_float_digits = 3; set local lc_monetary = 'C'; set local standard_conforming_strings = on`;
const ATTEMPTS = 3;

/** Production replaced a table after the snapshot was taken. The old rows are gone. */
export class OutdatedSnapshot extends Error {}

/** Another session holds a lock that even a reader must wait for. */
export class LockTimeout extends TemporaryError {}

export class Production {
  /** Goes up when a snapshot is lost, and another is taken. */
  snapshot = 0;
  private client?: Client;
  private isClosed = false;
  private readonly inTurn = inTurns();

  constructor(
    readonly login: Login,
    readonly lockSeconds: number,
  ) {}

  /** Its locks end with `work`, so production's own build never waits for the rest of the run. `what` is for errors. */
  read<T>(what: string, work: (client: Client) => Promise<T>): Promise<T> {
    return this.inTurn(async () => {
      for (let attempt = 1; ; attempt++) {
        const client = (this.client ??= await this.begin());
        try {
          return await work(client).finally(() => client.query('rollback to savepoint unlocked'));
        } catch (error) {
          if (isServerError(error) && error.code === '55P03')
            throw new LockTimeout(
              `Production kept ${what} locked for over ${this.lockSeconds} s, so midwatch could not read it. Try again when the job that holds the lock has ended, or raise MIDWATCH_POSTGRES_LOCK_SECONDS.`,
            );
          if (!(await isSnapshotLost(client, error)))
            throw isServerError(error) ? new SqlError(error.message) : error;
          await this.release();
          if (attempt === ATTEMPTS)
            throw new TemporaryError(
              `midwatch lost its snapshot of production ${ATTEMPTS} times while it read ${what}. Try again when production is quieter; on a replica, turn on hot_standby_feedback.`,
            );
        }
      }
    });
  }

  /** Stops the statement that this server process runs, and keeps the snapshot. If it cannot, the statement runs to its end. */
  async cancel(pid: number): Promise<void> {
    const other = await connect({ ...this.login, role: undefined }).catch(() => undefined);
    await other?.query('select pg_catalog.pg_cancel_backend($1)', [pid]).catch(() => {});
    await other?.end();
  }

  close(): Promise<void> {
    this.isClosed = true;
    return this.release();
  }

  private async begin(): Promise<Client> {
    if (this.isClosed) throw new Error('The connection to production is closed.');
    const client = await connect(this.login);
    this.snapshot++;
    // The snapshot is taken by the first query, and outlasts the savepoint.
    await client.query(`begin isolation level repeatable read, read only;
      set local lock_timeout = ${Math.ceil(this.lockSeconds * 1000)}; set local statement_timeout = 0;
      set local idle_in_transaction_session_timeout = 0; select 1; savepoint unlocked`);
    return client;
  }

  private async release(): Promise<void> {
    const { client } = this;
    this.client = undefined;
    await client?.end();
  }
}

/** A replica cancels a reader that holds up its recovery, and an administrator may end any session. */
async function isSnapshotLost(client: Client, error: unknown): Promise<boolean> {
  if (error instanceof OutdatedSnapshot || (isServerError(error) && error.code === '40001')) return true;
  return client.query('select 1').then(
    () => false,
    () => true,
  );
}
