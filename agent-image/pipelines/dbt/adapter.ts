import { Outage } from '../../../lib/util/outage.js';
import { type Login, sessionSettings } from '../../../lib/warehouses/snowflake/session.js';
import type { DuckdbWarehouse } from '../../warehouses/duckdb/duckdb-warehouse.js';
import type { Ask } from '../../warehouses/duckdb/shared-tables.js';
import type { SnowflakeWarehouse } from '../../warehouses/snowflake/snowflake-warehouse.js';

/** dbt hides such a variable from models and logs. */
const KEY_VARIABLE = 'DBT_ENV_SECRET_MIDWATCH_KEY';
/** The codes of the Python connector for a connection or a request that failed, and for an HTTP status. */
const LOST_CONNECTION = /^\s*(25000[1235]|25101[12]|290\d{3})\b.*/m;

/** How dbt reaches a sandbox, and nothing else. */
export interface Adapter {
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

export function duckdbAdapter(warehouse: DuckdbWarehouse): Adapter {
  const { gate } = warehouse;
  return {
    output: {
      type: 'duckdb',
      path: warehouse.fileOf('sandbox'),
      config_options: { autoinstall_known_extensions: false, allow_persistent_secrets: false },
      plugins: [{ module: 'midwatch.lockdown', config: warehouse.lockdown() }],
      // Two transactions could not both replace the view that stands for a shared table.
      ...(gate.shared.snapshots.length > 0 && { threads: 1 }),
    },
    handOver: () => warehouse.handOver(),
    admit: (sql, _isFirst, ask) => gate.admit(sql, ask),
    tidy: (message) => gate.asInProduction(message),
  };
}

/** dbt works with production's names, so that its macros and hooks do too. Each statement is then led aside. */
export function snowflakeAdapter(warehouse: SnowflakeWarehouse, login: Login, database: string): Adapter {
  const { account, user, role } = login;
  const url = login.url ? new URL(login.url) : undefined;
  return {
    output: {
      type: 'snowflake',
      account,
      user,
      role,
      warehouse: login.warehouse,
      database,
      private_key: `{{ env_var('${KEY_VARIABLE}') }}`,
      ...(url && { host: url.hostname, port: Number(url.port) || 443, protocol: url.protocol.slice(0, -1) }),
    },
    secrets: { [KEY_VARIABLE]: login.privateKey },
    handOver: () => warehouse.settle(),
    admit: async (sql, isFirst) => [...(isFirst ? sessionSettings(login) : []), await warehouse.admit(sql)],
    tidy(message) {
      const lost = LOST_CONNECTION.exec(message)?.[0];
      if (lost) throw new Outage(`Snowflake is out of dbt's reach: ${lost.trim()}`);
      return warehouse.asInProduction(message);
    },
  };
}
