import type { Dialect } from '../../sandbox/dialect.js';
import type { Row } from '../../sandbox/warehouse.js';

/** Runs a query on dbt's own connection. */
export type RunQuery = (sql: string) => Promise<Row[]>;

/** Connects dbt to a sandbox, and to nothing else. */
export interface DbtAdapter {
  dialect: Dialect;
  /** The generated profile's target. */
  output: { type: string } & Record<string, unknown>;
  secrets?: Record<string, string>;
  /** Runs before each invocation. */
  handOver(): Promise<void>;
  /** What dbt runs in place of one statement. `isFirst`: its connection is new. */
  rewrite?: (sql: string, isFirst: boolean, runQuery: RunQuery) => Promise<string[]>;
  /** Puts production's names in one of dbt's messages. Throws on an outage, which is not a model's failure. */
  tidy(message: string): string;
}
