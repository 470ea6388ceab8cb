import { count } from '../../../lib/util/text.js';
import { describeLogin } from '../../../lib/warehouses/postgres/connection.js';
import type { Job } from '../../job.js';
import type { DbtAdapter } from '../../pipelines/dbt/worker.js';
import { wrapBuilds } from '../../pipelines/pipeline.js';
import type { Driver, Sandbox, WarehouseLocation } from '../driver.js';
import { postgresDialect } from './dialect.js';
import { keepingOtherViews } from './dropped-views.js';
import { postgresSteps } from './folder-steps.js';
import type { OpenedWarehouse, PostgresSetup } from './open-warehouse.js';
import { readSetting, readTarget } from './target.js';

const CHECK_TIMEOUT_MS = 120_000;
/** dbt hides such a variable from models and logs. */
const PASSWORD_VARIABLE = 'DBT_ENV_SECRET_MIDWATCH_PASSWORD';
/** They would give dbt production's password, or send it to another address. */
const WITHHELD_VARIABLES = ['PGPASSWORD', 'PGHOSTADDR', 'PGOPTIONS'];

interface Place {
  database: string;
  schema?: string;
  setup(): PostgresSetup;
  /** The variables that hold production's password. */
  secretVariables?: string[];
}

export const postgres: Driver = {
  dialect: postgresDialect,

  locate(warehouse) {
    const place = readSetting(warehouse);
    return place && toLocation(place);
  },

  locateTarget: (target, settings) => toLocation(readTarget(target, settings)),

  offlineTarget: (dbname) => ({
    type: 'postgres',
    host: '127.0.0.1',
    port: 1,
    user: 'none',
    password: '',
    dbname,
  }),
};

function toLocation(place: Place): WarehouseLocation {
  const { database, schema = 'public' } = place;
  return {
    home: { database, schema },
    profile: { schema },
    openSandbox: (job) => openSandbox(place, job),
    check: () => checkSandbox(place.setup()),
  };
}

/** Other warehouses' runs do not load the client. */
async function open(setup: PostgresSetup, signal: AbortSignal): Promise<OpenedWarehouse> {
  return (await import('./open-warehouse.js')).openPostgres(setup, signal);
}

async function openSandbox(place: Place, job: Job): Promise<Sandbox> {
  const setup = place.setup();
  const opened = await open(setup, job.signal);
  const { warehouse, notices } = opened;
  for (const message of notices) await job.report({ type: 'progress', message });
  const { postgresFeatures } = await import('./features.js');
  return {
    ...postgresFeatures(opened, setup.searchPath),
    warehouse,
    splitSteps: (files, home) => postgresSteps(files, home, opened.names),
    adapter: () => dbtAdapter(opened, place.secretVariables ?? []),
    wrapPipeline: (pipeline) =>
      keepingOtherViews(
        wrapBuilds(pipeline, (run) => run().finally(() => warehouse.settle())),
        warehouse,
      ),
    engineNote: notices.join(' ') || undefined,
  };
}

async function checkSandbox(setup: PostgresSetup): Promise<string[]> {
  const { warehouse, environment, major, notices, missingExtensions } = await open(
    setup,
    AbortSignal.timeout(CHECK_TIMEOUT_MS),
  );
  const { length } = await warehouse.tables('production').finally(() => warehouse.close());
  return [
    `Can read ${describeLogin(setup.login)}${environment.isReplica ? ', a replica' : ''}, and start a sandbox on PostgreSQL ${major}: ${count(length, 'table or view', 'tables and views')}.`,
    ...notices,
    // midwatch reads that one in production itself.
    ...[...missingExtensions].flatMap(([name, why]) =>
      name === 'pg_stat_statements' ? [] : `SQL that uses ${name} cannot be checked: ${why}.`,
    ),
  ];
}

/** Only the address and the password differ from production's profile, so dbt uses production's names. */
function dbtAdapter({ warehouse, sandboxLogin }: OpenedWarehouse, secretVariables: string[]): DbtAdapter {
  const { host, port, user, password = '', database, sslmode } = sandboxLogin;
  const blanks = [...WITHHELD_VARIABLES, ...secretVariables].map((name) => [name, ''] as const);
  return {
    dialect: warehouse.dialect,
    output: {
      type: 'postgres',
      host,
      port,
      user,
      dbname: database,
      sslmode,
      password: `{{ env_var('${PASSWORD_VARIABLE}') }}`,
    },
    secrets: { ...Object.fromEntries(blanks), [PASSWORD_VARIABLE]: password },
    handOver: async () => {},
    rewrite: (sql) => warehouse.prepare(sql).then(() => [sql]),
    tidy: String,
  };
}
