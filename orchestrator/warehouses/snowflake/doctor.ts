import { z } from 'zod';
import { count } from '../../../lib/util/text.js';
import { DISPATCHER_KEY, isOnSnowflake, REPAIR_KEY } from '../../../lib/warehouses/snowflake/access.js';
import { exactName } from '../../../lib/warehouses/snowflake/names.js';
import { sandboxPrefix } from '../../../lib/warehouses/snowflake/sandboxes.js';
import type { Session } from '../../../lib/warehouses/snowflake/session.js';
import type { Config } from '../../config/config.js';
import {
  CHECK_TIMEOUT_MS,
  type CheckResults,
  type Deployment,
  fail,
  failure,
  formatList,
  ok,
  skip,
  warn,
} from '../../doctor/check.js';
import {
  hasKey,
  logIn,
  ownName,
  productionDatabases,
  snowflakeSettings,
  virtualWarehouses,
} from './account.js';
import { classifyRisk, describeGrant, type Grant, grantDatabase, queryGrants } from './audit.js';
import { findMissingFutureGrants } from './future-grants.js';
import { listObjects, watchesHistory } from './watched.js';

const SET_UP = 'Run `midwatch snowflake setup` again.';

export async function* checkSnowflake({ config, env }: Deployment): CheckResults {
  const isUsed = config.snowflake || config.pipelines.some(({ warehouse }) => isOnSnowflake(warehouse));
  if (!isUsed && !hasKey(REPAIR_KEY, env) && !hasKey(DISPATCHER_KEY, env))
    return yield skip('Snowflake is not configured.');
  const users = [
    [
      'repair',
      REPAIR_KEY,
      checkRepair,
      'No run here can reach Snowflake, and the repair role was not checked.',
    ],
    ['dispatcher', DISPATCHER_KEY, checkDispatcher, '`midwatch serve` reads no requests or task history.'],
  ] as const;
  for (const [as, key, check, consequence] of users) {
    if (!hasKey(key, env)) {
      yield warn(`${key} is not set. ${consequence}`, `Set ${key} or ${key}_FILE.`);
      continue;
    }
    let session: Session | undefined;
    try {
      session = await logIn(snowflakeSettings(config), as, env, AbortSignal.timeout(CHECK_TIMEOUT_MS));
      yield* check(session, config);
    } catch (error) {
      const nextStep = `Check ${key}. \`midwatch snowflake setup\` gives the user that key.`;
      yield failure(`The ${as} user`, nextStep)(error);
    } finally {
      await session?.close();
    }
  }
}

/** Ownership holds every privilege. */
function findMissingGrants(grants: Grant[], privilege: string, on: string, names: string[]): string[] {
  const held = grants.filter(
    (grant) => grant.on === on && [privilege, 'OWNERSHIP'].includes(grant.privilege),
  );
  return names
    .filter((name) => !held.some((grant) => (on === 'DATABASE' ? grantDatabase(grant) : grant.name) === name))
    .map((name) => `${privilege} on ${on} ${name}`);
}

async function* checkRepair(session: Session, config: Config): CheckResults {
  const { user, role, sandbox_database } = snowflakeSettings(config);
  const { grants, unread } = await queryGrants(session, user, role);
  const listWithRisk = (risk: string) =>
    formatList(grants.filter((grant) => classifyRisk(grant, sandbox_database) === risk).map(describeGrant));
  const [writes, unknown] = [listWithRisk('write'), listWithRisk('unknown')];
  if (writes) {
    yield fail(
      `${user} can write outside ${sandbox_database}:${writes}`,
      "Revoke these. A procedure can write with its owner's rights, and a write that reads a stream consumes it.",
    );
  } else if (unread.length > 0) {
    yield fail(
      `Cannot tell what ${user} may write:${formatList(unread)}`,
      'Revoke the roles that cannot be read.',
    );
  } else {
    yield ok(
      `${user} logs in, and none of its ${count(grants.length, 'grant')} can write outside ${sandbox_database}.`,
    );
  }
  if (unknown)
    yield warn(`${user} has privileges that it does not need:${unknown}`, 'Revoke those that you can.');
  yield* checkSecondaryRoles(session, config, grants);

  const missing = [
    ...findMissingGrants(grants, 'USAGE', 'DATABASE', productionDatabases(config)),
    ...findMissingGrants(grants, 'USAGE', 'WAREHOUSE', virtualWarehouses(config)),
  ];
  if (missing.length > 0) yield fail(`${role} lacks:${formatList(missing)}`, SET_UP);

  const inherited = grants.filter(({ on }) => on === 'ROLE').map(({ name }) => name);
  const future = await findMissingFutureGrants(session, productionDatabases(config), role, inherited);
  if (future.length > 0) {
    yield warn(
      `${role} will not see new objects in the schemas that have their own future grants. It lacks:${formatList(future)}`,
      'Run these, and the same with ALL in place of FUTURE.',
    );
  }

  const schema = exactName(sandbox_database, `${sandboxPrefix(Date.now())}DOCTOR`);
  yield await session
    .execute(`create transient schema if not exists ${schema}`)
    .then(() => session.execute(`drop schema if exists ${schema}`))
    .then(
      () => ok(`${role} can create and drop a sandbox.`),
      failure(`${role} cannot create a sandbox`, SET_UP),
    );
}

async function* checkSecondaryRoles(session: Session, config: Config, grants: Grant[]): CheckResults {
  const { user, role } = snowflakeSettings(config);
  const others = grants.filter(
    ({ holder, on, name }) => holder.startsWith('USER') && on === 'ROLE' && name !== role,
  );
  if (others.length > 0) {
    yield warn(
      `${user} has other roles: ${others.map(({ name }) => name).join(', ')}.`,
      'Revoke them: a session can switch to any, and they may gain privileges later.',
    );
  }
  const properties = await session
    .records(`describe user ${user}`, z.record(z.string(), z.string().nullable()))
    .catch(() => []);
  const secondary = properties.find(({ property }) => property === 'DEFAULT_SECONDARY_ROLES');
  // Snowflake's documentation uses both names for this column.
  const value = secondary?.value ?? secondary?.property_value;
  if (value?.replace(/\s/g, '') !== '[]') {
    yield warn(
      value ? `${user} starts with secondary roles ${value}.` : `Cannot read the secondary roles of ${user}.`,
      `ALTER USER ${user} SET DEFAULT_SECONDARY_ROLES = ();`,
    );
  }
}

async function* checkDispatcher(session: Session, config: Config): CheckResults {
  const settings = snowflakeSettings(config);
  const { dispatcher_user: user, dispatcher_role: role } = settings;
  const { grants } = await queryGrants(session, user, role);
  const databases = [settings.sandbox_database, ...productionDatabases(config)];
  const missing = [
    ...['SELECT', 'UPDATE'].flatMap((privilege) =>
      findMissingGrants(grants, privilege, 'TABLE', [ownName(settings, 'REQUESTS')]),
    ),
    ...findMissingGrants(grants, 'USAGE', 'WAREHOUSE', [settings.warehouse]),
    ...findMissingGrants(grants, 'USAGE', 'DATABASE', databases),
  ];
  yield missing.length > 0
    ? fail(`${role} lacks:${formatList(missing)}`, SET_UP)
    : ok(`${user} logs in, and can read requests.`);

  const reads = grants
    .filter(({ privilege }) => ['SELECT', 'OWNERSHIP'].includes(privilege))
    .filter((grant) => databases.includes(grantDatabase(grant) ?? ''))
    .map(describeGrant);
  if (reads.length > 0)
    yield warn(`${user} can read production:${formatList(reads)}`, 'Revoke these. It needs none.');

  if (!watchesHistory(config) || settings.history_minutes === 0) return;
  const tasks = await listObjects(session, config, 'task');
  const tables = await listObjects(session, config, 'dynamic table');
  yield tasks.watched + tables.watched > 0
    ? ok(`It watches ${count(tasks.watched, 'task')} and ${count(tables.watched, 'dynamic table')}.`)
    : warn(
        'It sees no task or dynamic table that belongs to a pipeline, so it reads no history.',
        `If there are some, check each pipeline's "tasks". ${SET_UP}`,
      );
}
