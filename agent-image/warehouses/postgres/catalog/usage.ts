// What production's catalog and statistics say of how it is used. Each is read once in a run.
import { errorMessage, TemporaryError } from '../../../../lib/util/errors.js';
import type { Client } from '../../../../lib/warehouses/postgres/connection.js';
import { SqlError } from '../../../sandbox/warehouse.js';
import { EXACT_TEXT, type Production } from '../copy/production.js';
import type { Inventory } from '../copy/inventory.js';
import { type Dependency, readDependencies } from './dependents.js';
import { type History, readHistory } from './recorded-statements.js';

export class Usage {
  private dependencies?: Promise<Map<string, Dependency[]> | undefined>;
  private history?: Promise<History>;

  constructor(
    private readonly production: Production,
    readonly inventory: Inventory,
  ) {}

  /** Absent when the catalog could not be read. */
  getDependencies(): Promise<Map<string, Dependency[]> | undefined> {
    return (this.dependencies ??= this.tryRead(
      'its catalog',
      (client) => readDependencies(client, this.inventory),
      () => undefined,
    ));
  }

  getHistory(): Promise<History> {
    return (this.history ??= this.tryRead('pg_stat_statements', readHistory, (why) => ({
      gaps: [`pg_stat_statements could not be read (${why})`],
    })));
  }

  /** A run goes on without what it cannot read. */
  tryRead<T>(what: string, read: (client: Client) => Promise<T>, onFailure: (why: string) => T): Promise<T> {
    return this.production
      .read(what, (client) => client.query(EXACT_TEXT).then(() => read(client)))
      .catch((error: unknown) => {
        if (error instanceof SqlError || error instanceof TemporaryError)
          return onFailure(errorMessage(error));
        throw error;
      });
  }
}
