import type { Dialect } from '../../sandbox/dialect.js';
import type { Row } from '../../sandbox/warehouse.js';

/** Runs a query on dbt's own connection. */
export type Ask = (sql: string) => Promise<Row[]>;

/** How dbt reaches a sandbox, and nothing else. */
export interface Adapter {
  dialect: Dialect;
  /** The generated profile's target. */
  output: { type: string } & Record<string, unknown>;
  secrets?: Record<string, string>;
  /** Runs before each invocation. */
  handOver(): Promise<void>;
  /** What dbt runs in place of one statement. `isFirst`: its connection is new. */
  admit?: (sql: string, isFirst: boolean, ask: Ask) => Promise<string[]>;
  /** One of dbt's messages, as production would word it. It throws for an outage, which is no fault of a model. */
  tidy(message: string): string;
}
