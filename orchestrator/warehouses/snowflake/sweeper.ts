import { literal } from '../../../lib/warehouses/snowflake/names.js';
import { listExpiredSandboxes } from '../../../lib/warehouses/snowflake/sandboxes.js';
import type { Session } from '../../../lib/warehouses/snowflake/session.js';
import type { SnowflakeSettings } from '../../config/snowflake-schema.js';
import { ownName } from './account.js';

/** The dispatcher's sweep. The warehouse resumes only if there is a sandbox to drop. Returns the names of those dropped. */
export async function sweepAsDispatcher(
  session: Session,
  settings: SnowflakeSettings,
  now: number,
  signal?: AbortSignal,
): Promise<string[]> {
  const dropped: string[] = [];
  for (const name of await listExpiredSandboxes(session, settings.sandbox_database, now, signal)) {
    const call = `call ${ownName(settings, 'DROP_EXPIRED_SANDBOX')}(${literal(name)})`;
    if ((await session.execute(call, { signal })).rows[0]?.[0] === 'dropped') dropped.push(name);
  }
  return dropped;
}
