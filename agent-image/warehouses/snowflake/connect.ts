import { messageOf, NoWarehouse, UsageError } from '../../../lib/util/errors.js';
import { deadlineOf } from '../../../lib/contracts/run-spec.js';
import {
  accessSchema,
  isOnSnowflake,
  privateKeyIn,
  REPAIR_KEY,
} from '../../../lib/warehouses/snowflake/access.js';
import { partsOf } from '../../../lib/warehouses/snowflake/names.js';
import { sweep } from '../../../lib/warehouses/snowflake/sandboxes.js';
import { type Login, Session, SnowflakeError } from '../../../lib/warehouses/snowflake/session.js';
import type { Job } from '../../job.js';
import type { Place } from './sql/references.js';
import { SnowflakeWarehouse } from './snowflake-warehouse.js';

/** The schema in `snowflake:DATABASE.SCHEMA`. */
export function snowflakePlaceOf(warehouse = ''): Place | undefined {
  const [database, schema] = (isOnSnowflake(warehouse) && partsOf(warehouse.replace(/^\w+:/, ''))) || [];
  return database && schema ? { database, schema } : undefined;
}

/** Logs in as midwatch's own user, whatever the project's profile says. */
export async function connect({ spec, signal }: Job, home: Place, knownAccount?: string) {
  const access = accessSchema.parse(spec.pipeline.snowflake ?? {});
  const { account = knownAccount, sandbox_database, statement_seconds, ...names } = access;
  if (!account)
    throw new NoWarehouse(
      'No Snowflake account is given. Set MIDWATCH_SNOWFLAKE_ACCOUNT, or "snowflake.account" in midwatch.json.',
    );
  const login: Login = {
    ...names,
    ...home,
    account,
    privateKey: await privateKeyIn(REPAIR_KEY),
    tag: { run: spec.run_id, pipeline: spec.pipeline.id.slice(0, 200) },
    statementSeconds: statement_seconds,
  };
  const session = await Session.open(login, signal);
  await sweep(session, sandbox_database, Date.now(), signal).catch(async (error: unknown) => {
    await session.close();
    if (!(error instanceof SnowflakeError)) throw error;
    throw new UsageError(
      `The role ${access.role} cannot use the database ${sandbox_database}: ${messageOf(error)}\nRun \`midwatch snowflake setup\`, then \`midwatch doctor\`.`,
    );
  });
  const setup = {
    home,
    sandboxDatabase: sandbox_database,
    deadline: deadlineOf(spec),
    failedAt: spec.failure.started_at,
  };
  return { login, warehouse: new SnowflakeWarehouse(session, setup, signal) };
}
