import { randomBytes } from 'node:crypto';
import { z } from 'zod';
import { exactName } from './names.js';
import type { Session } from './session.js';

/** A run may outlive its deadline while it cleans up, and clocks differ. */
const GRACE_MS = 15 * 60_000;
const SANDBOX = /^RUN_(\d{10})_[\dA-F]{8}_/;

/** The prefix of one attempt's schemas. It holds their expiry time, so a sweeper needs no other record. */
export function sandboxPrefix(deadline: number): string {
  return `RUN_${Math.ceil((deadline + GRACE_MS) / 1000)}_${randomBytes(4).toString('hex').toUpperCase()}_`;
}

export async function listExpiredSandboxes(
  session: Session,
  database: string,
  now: number,
  signal?: AbortSignal,
): Promise<string[]> {
  const schemas = await session.records(
    `show terse schemas like 'RUN%' in database ${exactName(database)}`,
    z.object({ name: z.string() }),
    { signal },
  );
  return schemas.map(({ name }) => name).filter((name) => Number(SANDBOX.exec(name)?.[1]) * 1000 < now);
}

/** Drops the schemas of runs that died, and returns their names. It needs no running warehouse. */
export async function dropExpiredSandboxes(
  session: Session,
  database: string,
  now: number,
  signal?: AbortSignal,
): Promise<string[]> {
  const expired = await listExpiredSandboxes(session, database, now, signal);
  for (const name of expired)
    await session.execute(`drop schema if exists ${exactName(database, name)}`, { signal });
  return expired;
}
