import { z } from 'zod';
import { UsageError } from '../../lib/util/errors.js';
import { explain } from '../../lib/util/explain.js';
import { type Access, accessSchema, plainNameSchema } from '../../lib/warehouses/snowflake/access.js';
import { parseQualifiedName } from '../../lib/warehouses/snowflake/names.js';
import { textSchema } from './json-file.js';

export const snowflakeSchema = accessSchema.extend({
  dispatcher_user: plainNameSchema
    .default('MIDWATCH_DISPATCHER')
    .describe('The service user that `midwatch serve` logs in as.'),
  dispatcher_role: plainNameSchema
    .default('MIDWATCH_DISPATCHER')
    .describe('The role that reads requests and task history, and no production row.'),
  caller_role: plainNameSchema
    .default('MIDWATCH_CALLER')
    .describe('The role that may call RUN_WORKFLOW and read its status.'),
  database: plainNameSchema
    .default('MIDWATCH')
    .describe('The database that holds RUN_WORKFLOW and its request table.'),
  production_databases: z
    .array(
      z
        .string()
        .trim()
        .refine(
          (name) => parseQualifiedName(name)?.length === 1,
          'must be the name of one database, such as "RAW".',
        ),
    )
    .default([])
    .describe('The databases that pipelines use, besides those in each pipeline\'s "warehouse" or "tasks".'),
  monthly_credits: z
    .int()
    .min(1)
    .max(1_000_000)
    .default(100)
    .describe("The quota of the resource monitor on midwatch's warehouse. At 100%, runs and polling stop."),
  request_seconds: z
    .number()
    .min(0)
    .max(86_400)
    .default(15)
    .describe('How often to poll for requests. 0 turns it off.'),
  history_minutes: z
    .number()
    .min(0)
    .max(1440)
    .default(30)
    .describe(
      'How often to read task and dynamic-table history, which resumes the warehouse and costs credits. 0 turns it off.',
    ),
  task_retries: z
    .int()
    .min(0)
    .max(10)
    .default(0)
    .describe(
      'How many times in 24 hours midwatch may re-run one production task graph after a transient error. Run the set-up again after raising it from 0.',
    ),
});
export type SnowflakeSettings = z.output<typeof snowflakeSchema>;

export const snowflakePipelineShape = {
  snowflake_warehouse: plainNameSchema
    .optional()
    .describe(`The virtual warehouse for this pipeline's proofs. By default, "snowflake.warehouse".`),
  tasks: z
    .array(
      textSchema.regex(/^[^.]+\.[^.]+\..+$|\*/, 'must be DATABASE.SCHEMA.NAME, where * matches any text.'),
    )
    .optional()
    .describe(
      'Its Snowflake tasks and dynamic tables, as DATABASE.SCHEMA.NAME patterns. By default, those in the schema that "warehouse" names.',
    ),
};

/** The environment gives the account and its address, where the file does not. */
export function withAccount(settings: SnowflakeSettings | undefined): SnowflakeSettings | undefined {
  const read = (key: 'account' | 'url') => {
    const name = `MIDWATCH_SNOWFLAKE_${key.toUpperCase()}`;
    const value = settings?.[key] ?? (process.env[name]?.trim() || undefined);
    const [problem] = explain(accessSchema.shape[key], value);
    if (problem) throw new UsageError(`${name} ${problem.message}`);
    return value;
  };
  const [account, url] = [read('account'), read('url')];
  return account || url ? { ...(settings ?? snowflakeSchema.parse({})), account, url } : settings;
}

/** The part that a Job receives, with the pipeline's own virtual warehouse. */
export function buildAccess(settings: SnowflakeSettings | undefined, warehouse?: string): Access | undefined {
  if (!settings && !warehouse) return undefined;
  return z.object(accessSchema.shape).parse({ ...settings, warehouse: warehouse ?? settings?.warehouse });
}
