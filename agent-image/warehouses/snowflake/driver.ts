import { z } from 'zod';
import { parseQualifiedName, storedName } from '../../../lib/warehouses/snowflake/names.js';
import type { Driver } from '../driver.js';
import { openSandbox } from './connect.js';
import { snowflakeDialect } from './dialect.js';
import { snowflakeSteps } from './folder-steps.js';
import type { Namespace } from './sql/references.js';

/** What dbt Cloud gives a job by default. */
const CLOUD_THREADS = 4;

const targetSchema = z.object({ account: z.string().optional(), database: z.string().optional() });

export const snowflake: Driver = {
  dialect: snowflakeDialect,
  splitSteps: snowflakeSteps,

  locate(warehouse) {
    const home = parseSetting(warehouse);
    return (
      home && {
        home,
        profile: { schema: home.schema, threads: CLOUD_THREADS },
        openSandbox: (job, _repository, dbt) => openSandbox(job, dbt ? asStored(home) : home, home.database),
      }
    );
  },

  locateTarget({ parse, render, refuse, profile, schema }, { pipeline, without_data }) {
    const target = parse(targetSchema);
    const home = parseSetting(pipeline.warehouse ?? '') ?? {
      database: render(
        'database',
        target.database ?? refuse(`target "${profile.target}" has no "database". Add it.`),
      ),
      schema: render('schema', schema),
    };
    const account =
      pipeline.snowflake?.account ??
      (without_data ? undefined : target.account && render('account', target.account));
    return {
      home,
      profile: { schema: home.schema },
      openSandbox: (job) => openSandbox(job, asStored(home), home.database, account),
    };
  },

  offlineTarget: (database) => ({
    type: 'snowflake',
    account: 'none',
    user: 'none',
    host: '127.0.0.1',
    database,
  }),
};

/** `snowflake:DATABASE.SCHEMA`. */
function parseSetting(warehouse: string): Namespace | undefined {
  const [database, schema] = parseQualifiedName(warehouse.replace(/^\w+:/, '')) ?? [];
  return database && schema ? { database, schema } : undefined;
}

/** dbt writes a profile's names without quotes. */
function asStored({ database, schema }: Namespace): Namespace {
  return { database: storedName(database), schema: storedName(schema) };
}
