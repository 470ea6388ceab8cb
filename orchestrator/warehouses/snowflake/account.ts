import { UsageError } from '../../../lib/util/errors.js';
import {
  DISPATCHER_KEY,
  parseLocation,
  readPrivateKey,
  REPAIR_KEY,
} from '../../../lib/warehouses/snowflake/access.js';
import { exactName, parseQualifiedName } from '../../../lib/warehouses/snowflake/names.js';
import { Session } from '../../../lib/warehouses/snowflake/session.js';
import type { Config } from '../../config/config.js';
import { snowflakeSchema, type SnowflakeSettings } from '../../config/snowflake-schema.js';

const DISPATCHER_STATEMENT_SECONDS = 120;

export function snowflakeSettings(config: Config): SnowflakeSettings {
  return config.snowflake ?? snowflakeSchema.parse({});
}

export function hasKey(name: string, env: NodeJS.ProcessEnv): boolean {
  return Boolean(env[name]?.trim() || env[`${name}_FILE`]?.trim());
}

export function requireAccount({ account, url }: SnowflakeSettings): { account: string; url?: string } {
  if (account) return { account, url };
  throw new UsageError(
    'The Snowflake account is not known. Set "snowflake.account" in midwatch.json, or MIDWATCH_SNOWFLAKE_ACCOUNT.',
  );
}

export async function logIn(
  settings: SnowflakeSettings,
  as: 'dispatcher' | 'repair',
  env: NodeJS.ProcessEnv,
  signal?: AbortSignal,
): Promise<Session> {
  const [user, role, key] =
    as === 'repair'
      ? [settings.user, settings.role, REPAIR_KEY]
      : [settings.dispatcher_user, settings.dispatcher_role, DISPATCHER_KEY];
  const login = {
    ...requireAccount(settings),
    user,
    role,
    privateKey: await readPrivateKey(key, env),
    warehouse: settings.warehouse,
    tag: { stage: 'dispatcher' },
    statementSeconds: DISPATCHER_STATEMENT_SECONDS,
  };
  return Session.open(login, signal);
}

/** Stored names as a person would type them: quoted only where that matters. */
export function formatName(...parts: string[]): string {
  return parts.map((part) => (/^[A-Z_][A-Z\d_$]*$/.test(part) ? part : exactName(part))).join('.');
}

/** The qualified name of an object that the set-up creates beside RUN_WORKFLOW. */
export function ownName({ database }: SnowflakeSettings, name: string): string {
  return `${database}.PUBLIC.${name}`;
}

/** Their stored names. */
export function productionDatabases(config: Config): string[] {
  const named = [
    ...snowflakeSettings(config).production_databases,
    ...config.pipelines.flatMap(({ tasks = [] }) => tasks.map((pattern) => pattern.split('.')[0] ?? '')),
  ];
  const databases = [
    ...config.pipelines.map(({ warehouse }) => parseLocation(warehouse)?.database),
    ...named.map((name) => parseQualifiedName(name)?.[0]),
  ];
  return [...new Set(databases.filter((name) => name !== undefined))];
}

export function virtualWarehouses(config: Config): string[] {
  const own = config.pipelines.flatMap(({ snowflake_warehouse }) => snowflake_warehouse ?? []);
  return [...new Set([snowflakeSettings(config).warehouse, ...own])];
}
