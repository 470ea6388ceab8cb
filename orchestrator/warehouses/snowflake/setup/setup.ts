import { createPublicKey } from 'node:crypto';
import { UsageError } from '../../../../lib/util/errors.js';
import { DISPATCHER_KEY, readPrivateKey, REPAIR_KEY } from '../../../../lib/warehouses/snowflake/access.js';
import { literal } from '../../../../lib/warehouses/snowflake/names.js';
import type { Config } from '../../../config/config.js';
import type { SnowflakeSettings } from '../../../config/snowflake-schema.js';
import {
  formatName,
  hasKey,
  ownName,
  productionDatabases,
  snowflakeSettings,
  virtualWarehouses,
} from '../account.js';
import { dropSandbox, forwarder, requestTable, runWorkflow } from './procedures.js';
import { externalAccess, type Push, pushProcedures } from './push.js';
import { section, type Statement } from './statement.js';

export interface SetupOptions {
  /** Base64 of each user's public key, where it is known. */
  publicKeys: { repair?: string; dispatcher?: string };
  push?: Push;
  /** Other schemas, as stored names, in which an unqualified RUN_WORKFLOW should resolve. */
  callFrom?: string[][];
}

/** The public halves of the private keys that are set here. */
export async function readPublicKeys(env: NodeJS.ProcessEnv): Promise<SetupOptions['publicKeys']> {
  const publicKey = async (name: string) =>
    hasKey(name, env)
      ? createPublicKey(await readPrivateKey(name, env))
          .export({ type: 'spki', format: 'der' })
          .toString('base64')
      : undefined;
  return { repair: await publicKey(REPAIR_KEY), dispatcher: await publicKey(DISPATCHER_KEY) };
}

/** All that midwatch needs in an account. Nothing that holds state is replaced, so it can be run again. */
export function setupStatements(config: Config, options: SetupOptions): Statement[] {
  const settings = snowflakeSettings(config);
  const production = productionDatabases(config);
  checkDistinctNames(settings, production);
  const databases = production.map((name) => formatName(name));
  return [
    ...section('midwatch: run this as ACCOUNTADMIN. It is safe to run again.', 'USE ROLE ACCOUNTADMIN'),
    ...identities(settings, options),
    ...compute(settings, virtualWarehouses(config)),
    ...sandbox(settings),
    ...databases.flatMap((database) => productionGrants(settings, database)),
    ...section(
      'Policies, readers, dependencies and costs for the repair role. Task history for the dispatcher.',
      `GRANT DATABASE ROLE SNOWFLAKE.GOVERNANCE_VIEWER TO ROLE ${settings.role}`,
      `GRANT DATABASE ROLE SNOWFLAKE.OBJECT_VIEWER TO ROLE ${settings.role}`,
      `GRANT DATABASE ROLE SNOWFLAKE.USAGE_VIEWER TO ROLE ${settings.role}`,
      `GRANT MONITOR EXECUTION ON ACCOUNT TO ROLE ${settings.dispatcher_role}`,
    ),
    ...entryPoint(settings, options),
    ...section(
      'Last, since Standard Edition has no materialized views and may refuse these.',
      ...databases.flatMap((database) => grantOnAll('SELECT', 'MATERIALIZED VIEWS', database, settings.role)),
    ).map((statement) => ({ ...statement, isOptional: true })),
  ];
}

const ownerRole = ({ database }: SnowflakeSettings) => `${database}_OWNER`;

/** Two things with one name would share their rights. */
function checkDistinctNames(settings: SnowflakeSettings, production: string[]): void {
  const { role, dispatcher_role, caller_role, user, dispatcher_user, database, sandbox_database } = settings;
  const systemRoles = ['PUBLIC', 'ACCOUNTADMIN', 'SYSADMIN', 'SECURITYADMIN', 'USERADMIN', 'ORGADMIN'];
  const groups = {
    role: [role, dispatcher_role, caller_role, ownerRole(settings), ...systemRoles],
    user: [user, dispatcher_user],
    database: [database, sandbox_database, ...production],
  };
  for (const [kind, names] of Object.entries(groups)) {
    const twice = names.find((name, at) => names.indexOf(name) !== at);
    if (twice)
      throw new UsageError(`The ${kind} ${twice} has another use. Give midwatch its own in "snowflake".`);
  }
}

function identities(settings: SnowflakeSettings, { publicKeys }: SetupOptions): Statement[] {
  const { role, dispatcher_user, dispatcher_role, caller_role, warehouse } = settings;
  const owner = ownerRole(settings);
  function serviceUser(purpose: string, user: string, only: string, key: string | undefined) {
    const setKey = (value: string) => `ALTER USER ${user} SET RSA_PUBLIC_KEY = ${literal(value)}`;
    return section(
      key ? purpose : `${purpose} It cannot log in until it has a key:\n  ${setKey('<PUBLIC KEY>')};`,
      `CREATE USER IF NOT EXISTS ${user} TYPE = SERVICE`,
      `ALTER USER ${user} SET DEFAULT_ROLE = ${only} DEFAULT_WAREHOUSE = ${warehouse} DEFAULT_SECONDARY_ROLES = ()`,
      ...(key ? [setKey(key)] : []),
      `GRANT ROLE ${only} TO USER ${user}`,
    );
  }
  return [
    ...section(
      `Grant ${caller_role} to whoever may call RUN_WORKFLOW. ${owner} owns the procedures and has no user.`,
      ...[role, dispatcher_role, caller_role, owner].map((name) => `CREATE ROLE IF NOT EXISTS ${name}`),
      `GRANT ROLE ${role} TO ROLE ${owner}`,
      ...[owner, dispatcher_role, caller_role].map((name) => `GRANT ROLE ${name} TO ROLE SYSADMIN`),
    ),
    ...serviceUser('The user that runs log in as.', settings.user, role, publicKeys.repair),
    ...serviceUser("The dispatcher's user.", dispatcher_user, dispatcher_role, publicKeys.dispatcher),
  ];
}

function compute(settings: SnowflakeSettings, warehouses: string[]): Statement[] {
  const { warehouse, monthly_credits } = settings;
  const monitor = `${settings.database}_CREDITS`;
  return section(
    'A warehouse that exists already keeps its size and its monitor.',
    `CREATE RESOURCE MONITOR IF NOT EXISTS ${monitor} WITH CREDIT_QUOTA = ${monthly_credits}
  FREQUENCY = MONTHLY START_TIMESTAMP = IMMEDIATELY
  TRIGGERS ON 80 PERCENT DO NOTIFY ON 100 PERCENT DO SUSPEND ON 110 PERCENT DO SUSPEND_IMMEDIATE`,
    `ALTER RESOURCE MONITOR ${monitor} SET CREDIT_QUOTA = ${monthly_credits}`,
    `CREATE WAREHOUSE IF NOT EXISTS ${warehouse} WITH WAREHOUSE_SIZE = XSMALL GENERATION = '1' ENABLE_QUERY_ACCELERATION = FALSE
  AUTO_SUSPEND = 60 AUTO_RESUME = TRUE INITIALLY_SUSPENDED = TRUE RESOURCE_MONITOR = ${monitor}`,
    ...warehouses.map((name) => `GRANT USAGE ON WAREHOUSE ${name} TO ROLE ${settings.role}`),
    `GRANT USAGE ON WAREHOUSE ${warehouse} TO ROLE ${settings.dispatcher_role}`,
  );
}

function sandbox({ sandbox_database, role, dispatcher_role }: SnowflakeSettings): Statement[] {
  return section(
    "The only place where runs can write. The dispatcher sees its schemas' names, and none of their tables.",
    `CREATE TRANSIENT DATABASE IF NOT EXISTS ${sandbox_database} DATA_RETENTION_TIME_IN_DAYS = 0`,
    `GRANT USAGE, CREATE SCHEMA ON DATABASE ${sandbox_database} TO ROLE ${role}`,
    `GRANT USAGE ON DATABASE ${sandbox_database} TO ROLE ${dispatcher_role}`,
    ...grantOnAll('USAGE', 'SCHEMAS', sandbox_database, dispatcher_role),
  );
}

function productionGrants(settings: SnowflakeSettings, database: string): Statement[] {
  const { role, dispatcher_role, task_retries } = settings;
  const readable = ['TABLES', 'VIEWS', 'DYNAMIC TABLES', 'EXTERNAL TABLES', 'ICEBERG TABLES'];
  return section(
    "Production. No grant on streams, since a write that reads one consumes it.\nNone on procedures, which can run with their owner's rights.",
    ...[role, dispatcher_role].flatMap((name) => [
      `GRANT USAGE ON DATABASE ${database} TO ROLE ${name}`,
      ...grantOnAll('USAGE', 'SCHEMAS', database, name),
    ]),
    ...readable.flatMap((kind) => grantOnAll('SELECT', kind, database, role)),
    ...grantOnAll('USAGE', 'FUNCTIONS', database, role),
    ...grantOnAll('MONITOR', 'DYNAMIC TABLES', database, dispatcher_role),
    ...grantOnAll(task_retries > 0 ? 'MONITOR, OPERATE' : 'MONITOR', 'TASKS', database, dispatcher_role),
  );
}

function grantOnAll(privileges: string, kind: string, database: string, role: string): string[] {
  return ['ALL', 'FUTURE'].map(
    (which) => `GRANT ${privileges} ON ${which} ${kind} IN DATABASE ${database} TO ROLE ${role}`,
  );
}

function entryPoint(settings: SnowflakeSettings, { push, callFrom = [] }: SetupOptions): Statement[] {
  const { database, dispatcher_role, caller_role } = settings;
  const [owner, schema] = [ownerRole(settings), `${database}.PUBLIC`];
  const mayCall = (procedure: string, role: string) =>
    `GRANT USAGE ON PROCEDURE ${procedure} TO ROLE ${role}`;
  const signature = 'RUN_WORKFLOW(VARCHAR, VARCHAR)';
  return [
    ...section(
      'Where RUN_WORKFLOW lives.',
      `CREATE DATABASE IF NOT EXISTS ${database}`,
      `CREATE SCHEMA IF NOT EXISTS ${schema}`,
      ...[owner, dispatcher_role, caller_role].flatMap((role) => [
        `GRANT USAGE ON DATABASE ${database} TO ROLE ${role}`,
        `GRANT USAGE ON SCHEMA ${schema} TO ROLE ${role}`,
      ]),
      `GRANT CREATE TABLE, CREATE PROCEDURE, CREATE TASK ON SCHEMA ${schema} TO ROLE ${owner}`,
      `GRANT EXECUTE TASK, EXECUTE MANAGED TASK ON ACCOUNT TO ROLE ${owner}`,
    ),
    ...(push ? externalAccess(settings, owner, push) : []),
    ...section(
      "These run with their owner's rights, so that must not be ACCOUNTADMIN.",
      `USE ROLE ${owner}`,
      `USE SCHEMA ${schema}`,
      requestTable(settings),
      ...(push ? pushProcedures(settings, push) : [runWorkflow(settings)]),
      dropSandbox(settings),
      "CREATE TASK IF NOT EXISTS midwatch_scan USER_TASK_MANAGED_INITIAL_WAREHOUSE_SIZE = 'XSMALL' SCHEDULE = '12 hours' AS CALL RUN_WORKFLOW('code-smells')",
      'ALTER TASK midwatch_scan RESUME',
      'USE ROLE ACCOUNTADMIN',
      `GRANT SELECT, UPDATE ON TABLE ${schema}.REQUESTS TO ROLE ${dispatcher_role}`,
      `GRANT SELECT ON TABLE ${schema}.REQUESTS TO ROLE ${caller_role}`,
      mayCall(ownName(settings, signature), caller_role),
      ...(push ? [mayCall(ownName(settings, 'RUN_STATUS(VARCHAR)'), caller_role)] : []),
      mayCall(ownName(settings, 'DROP_EXPIRED_SANDBOX(VARCHAR)'), dispatcher_role),
    ),
    ...callFrom
      .map((parts) => formatName(...parts))
      .filter((other) => other !== schema)
      .flatMap((other) => {
        const grant = mayCall(`${other}.${signature}`, caller_role);
        return section('RUN_WORKFLOW from another schema.', forwarder(settings, other), grant);
      }),
  ];
}
