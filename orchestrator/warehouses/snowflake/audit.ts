// Finds what a user could write, by reading its grants. No write is ever tried.
import { z } from 'zod';
import { errorMessage } from '../../../lib/util/errors.js';
import { parseQualifiedName } from '../../../lib/warehouses/snowflake/names.js';
import { type Session, SnowflakeError } from '../../../lib/warehouses/snowflake/session.js';
import { formatName } from './account.js';

export interface Grant {
  privilege: string;
  /** Such as `TABLE` or `DATABASE ROLE`. */
  on: string;
  name: string;
  /** Such as `ROLE PUBLIC`. */
  holder: string;
  isFuture: boolean;
}

const grantSchema = z.object({
  privilege: z.string().nullish(),
  granted_on: z.string().nullish(),
  grant_on: z.string().nullish(),
  name: z.string().nullish(),
  role: z.string().nullish(),
});
const MAX_GRANTS = 2_000_000;

/** The user's grants: through each of its roles, since a session can switch to any, and through PUBLIC. */
export async function queryGrants(session: Session, user: string, role: string) {
  const grants: Grant[] = [];
  const unread: string[] = [];
  const holders = new Set([`USER ${user}`, `ROLE ${role}`, 'ROLE PUBLIC']);
  for (const holder of holders) {
    for (const isFuture of /^(ROLE|DATABASE ROLE) /.test(holder) ? [false, true] : [false]) {
      const sql = `show ${isFuture ? 'future ' : ''}grants to ${holder}`;
      const rows = await session.records(sql, grantSchema, { rows: MAX_GRANTS }).catch((error: unknown) => {
        if (!(error instanceof SnowflakeError)) throw error;
        unread.push(`${sql}: ${errorMessage(error)}`);
        return [];
      });
      if (rows.length >= MAX_GRANTS) unread.push(`${sql}: too many rows.`);
      for (const row of rows) {
        const on = (row.granted_on ?? row.grant_on ?? 'ROLE').replaceAll('_', ' ');
        const name = row.name ?? row.role ?? '';
        const grant = { privilege: row.privilege ?? 'USAGE', on, name, holder, isFuture };
        grants.push(grant);
        if (on.endsWith('ROLE') && grant.privilege === 'USAGE' && !isBuiltIn(grant))
          holders.add(`${on} ${formatName(...(parseQualifiedName(name) ?? [name]))}`);
      }
    }
  }
  return { grants, unread };
}

/** `undefined` for what is not in a database. */
export function grantDatabase({ on, name }: Grant): string | undefined {
  if (on !== 'DATABASE' && !name.includes('.')) return undefined;
  const first = /^(?:"(?:[^"]|"")+"|[^.]+)/.exec(name)?.[0] ?? '';
  return parseQualifiedName(first)?.[0] ?? first;
}

/** Snowflake's own roles and samples, which every account gives to PUBLIC. Some of its roles are listed without a database. */
function isBuiltIn(grant: Grant): boolean {
  const database = grantDatabase(grant);
  if (!database) return grant.on === 'DATABASE ROLE';
  return ['SNOWFLAKE', 'SNOWFLAKE_SAMPLE_DATA', 'SNOWFLAKE_LEARNING_DB'].includes(database);
}

const READS = /^(SELECT|REFERENCES|READ|MONITOR.*|VIEW LINEAGE|IMPORTED PRIVILEGES|USE AI FUNCTIONS?)$/;
const HARMLESS_TO_USE = /^(DATABASE|SCHEMA|WAREHOUSE|FUNCTION|FILE FORMAT|COMPUTE POOL|.*ROLE)$/;
const ACCOUNT_WRITES = /^(MANAGE GRANTS|CREATE |APPLY |ATTACH |IMPORT |OVERRIDE )/;

/** What is not known to be a read counts as a write, except on the account, where PUBLIC gains privileges often. */
export function classifyRisk(grant: Grant, sandbox: string): 'write' | 'unknown' | undefined {
  const { privilege, on } = grant;
  // A procedure in the sandbox that another role owns still runs with that role's rights.
  if (on === 'PROCEDURE' && privilege === 'USAGE' && !isBuiltIn(grant)) return 'write';
  if (grantDatabase(grant) === sandbox || isBuiltIn(grant)) return undefined;
  // A write that selects from a stream consumes it.
  if (on === 'STREAM') return 'write';
  if (READS.test(privilege) || (privilege === 'USAGE' && HARMLESS_TO_USE.test(on))) return undefined;
  if (on === 'ACCOUNT') return ACCOUNT_WRITES.test(privilege) ? 'write' : 'unknown';
  return on === 'WAREHOUSE' && privilege !== 'OWNERSHIP' ? 'unknown' : 'write';
}

export function describeGrant({ privilege, on, name, holder, isFuture }: Grant): string {
  return `${privilege} on ${isFuture ? 'future ' : ''}${on} ${name}, held by ${holder}`;
}
