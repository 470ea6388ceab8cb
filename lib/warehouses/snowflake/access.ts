import { readFileSync } from 'node:fs';
import { z } from 'zod';
import { errorMessage, NoWarehouse, UsageError } from '../../util/errors.js';
import { parseQualifiedName } from './names.js';

/** A name that needs no quotes, as Snowflake stores it. */
export const plainNameSchema = z
  .string()
  .trim()
  .regex(/^[A-Za-z_][\w$]{0,199}$/, 'must be a Snowflake name that needs no quotes, such as "MIDWATCH".')
  .toUpperCase();

/** How a Job reaches Snowflake. The defaults are the names that `midwatch snowflake setup` creates. */
export const accessSchema = z.strictObject({
  account: z
    .string()
    .trim()
    .regex(/^[\w.-]{1,200}$/, 'must be an account identifier, such as "myorg-myaccount".')
    .optional()
    .describe(
      "The account identifier. By default, MIDWATCH_SNOWFLAKE_ACCOUNT, or else the one in a run's dbt profile.",
    ),
  url: z
    .string()
    .regex(
      /^(https:\/\/[\w.-]+|http:\/\/(127\.0\.0\.1|localhost))(:\d+)?\/?$/,
      'must be an https address with no path, such as a PrivateLink one.',
    )
    .optional()
    .describe(
      "The account's address, when it does not follow from the identifier. By default, MIDWATCH_SNOWFLAKE_URL.",
    ),
  user: plainNameSchema.default('MIDWATCH_REPAIR').describe('The service user that runs log in as.'),
  role: plainNameSchema
    .default('MIDWATCH_REPAIR')
    .describe('The role that reads production and writes only the sandbox database.'),
  warehouse: plainNameSchema
    .default('MIDWATCH')
    .describe(
      'The virtual warehouse that runs use. The set-up creates it X-Small with a resource monitor, and leaves an existing one as it is.',
    ),
  sandbox_database: plainNameSchema
    .default('MIDWATCH_SANDBOX')
    .describe('The database where runs keep their clones.'),
  statement_seconds: z
    .int()
    .min(1)
    .max(86_400)
    .default(900)
    .describe('The timeout for each statement of a run.'),
});
export type Access = z.output<typeof accessSchema>;

export const REPAIR_KEY = 'MIDWATCH_SNOWFLAKE_KEY';
export const DISPATCHER_KEY = 'MIDWATCH_SNOWFLAKE_DISPATCHER_KEY';

/** The variables that supply one key. */
export function keyVariables(name: string): string[] {
  return [name, `${name}_FILE`, `${name}_PASSPHRASE`];
}

/** The private key in a variable or in the file that it names, as unencrypted PKCS #8. */
export async function readPrivateKey(name: string, env = process.env): Promise<string> {
  const file = env[`${name}_FILE`]?.trim();
  const text = env[name]?.trim();
  if (!text && !file) {
    throw new NoWarehouse(
      `Snowflake needs a private key. Set ${name} or ${name}_FILE: \`midwatch snowflake setup\` creates its user.`,
    );
  }
  const { createPrivateKey } = await import('node:crypto');
  try {
    const key = (text || readFileSync(file ?? '', 'utf8')).replaceAll('\\n', '\n');
    return createPrivateKey({ key, passphrase: env[`${name}_PASSPHRASE`] ?? '' })
      .export({ type: 'pkcs8', format: 'pem' })
      .toString();
  } catch (error) {
    throw new UsageError(
      `${text ? name : file} is not a private key that can be read (${errorMessage(error)}). Give a PEM key, with ${name}_PASSPHRASE if it is encrypted.`,
    );
  }
}

export function isOnSnowflake(warehouse: string | undefined): boolean {
  return /^snowflake:/i.test(warehouse ?? '');
}

/** The stored names in `snowflake:DATABASE.SCHEMA`. `undefined` for anything else. */
export function parseLocation(warehouse = ''): { database: string; schema: string } | undefined {
  const [database, schema, ...rest] =
    (isOnSnowflake(warehouse) && parseQualifiedName(warehouse.replace(/^\w+:/, ''))) || [];
  return database && schema && rest.length === 0 ? { database, schema } : undefined;
}
