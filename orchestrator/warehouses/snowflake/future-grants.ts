// Where a schema has its own future grants on a kind of object, Snowflake ignores the database's, and so midwatch's.
import { z } from 'zod';
import { type Session, SnowflakeError } from '../../../lib/warehouses/snowflake/session.js';
import { formatName } from './account.js';

/** The privilege that the repair role needs on each kind of object. */
const NEEDED = new Map([
  ...['TABLE', 'VIEW', 'MATERIALIZED VIEW', 'DYNAMIC TABLE', 'EXTERNAL TABLE', 'ICEBERG TABLE'].map(
    (kind) => [kind, 'SELECT'] as const,
  ),
  ['FUNCTION', 'USAGE'],
]);
const AT_ONCE = 8;

const grantSchema = z.object({
  privilege: z.string(),
  grant_on: z.string().transform((kind) => kind.replaceAll('_', ' ')),
  grantee_name: z.string(),
});

/** The GRANT statements that would let `role` read what is created later. `inherited` are the roles that it holds. */
export async function findMissingFutureGrants(
  session: Session,
  databases: string[],
  role: string,
  inherited: string[],
): Promise<string[]> {
  const holders = [role, 'PUBLIC', ...inherited];
  const show = <T>(sql: string, schema: z.ZodType<T>) =>
    session
      .records(sql, schema)
      .catch((error: unknown) => (error instanceof SnowflakeError ? [] : Promise.reject(error)));
  async function check(schema: string): Promise<string[]> {
    const grants = await show(`show future grants in schema ${schema}`, grantSchema);
    return [...NEEDED].flatMap(([kind, privilege]) => {
      const own = grants.filter(({ grant_on }) => grant_on === kind);
      const isHeld = own.some((each) => each.privilege === privilege && holders.includes(each.grantee_name));
      return own.length === 0 || isHeld
        ? []
        : `GRANT ${privilege} ON FUTURE ${kind}S IN SCHEMA ${schema} TO ROLE ${role};`;
    });
  }

  const missing: string[] = [];
  for (const database of databases) {
    const schemas = (
      await show(`show terse schemas in database ${formatName(database)}`, z.object({ name: z.string() }))
    )
      .filter(({ name }) => name !== 'INFORMATION_SCHEMA')
      .map(({ name }) => formatName(database, name));
    while (schemas.length > 0)
      missing.push(...(await Promise.all(schemas.splice(0, AT_ONCE).map(check))).flat());
  }
  return missing;
}
