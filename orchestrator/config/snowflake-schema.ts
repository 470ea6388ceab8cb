import { z } from 'zod';
import { UsageError } from '../../lib/util/errors.js';
import { explain } from '../../lib/util/explain.js';
import {
  type Access,
  accessSchema,
  isOnSnowflake,
  plainNameSchema,
} from '../../lib/warehouses/snowflake/access.js';
import { partsOf } from '../../lib/warehouses/snowflake/names.js';

export const PLACE_PROBLEM = 'must be snowflake:DATABASE.SCHEMA, such as "snowflake:ANALYTICS.PUBLIC".';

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
  database: plainNameSchema.default('MIDWATCH').describe('Where RUN_WORKFLOW and its request table are.'),
  production_databases: z
    .array(
      z
        .string()
        .trim()
        .refine((name) => partsOf(name)?.length === 1, 'must be the name of one database, such as "RAW".'),
    )
    .default([])
    .describe('The databases that pipelines use, besides those in each pipeline\'s "warehouse".'),
  monthly_credits: z
    .int()
    .min(1)
    .max(1_000_000)
    .default(100)
    .describe("The quota of the resource monitor on midwatch's warehouse."),
  request_seconds: z
    .number()
    .min(0)
    .max(86_400)
    .default(15)
    .describe('How often to look for requests. 0 never looks.'),
  history_minutes: z
    .number()
    .min(0)
    .max(1440)
    .default(30)
    .describe(
      'How often to read task and dynamic-table history, which wakes the warehouse. 0 never reads it.',
    ),
  task_retries: z
    .int()
    .min(0)
    .max(10)
    .default(0)
    .describe('How often a day midwatch may re-run one production task after a transient fault.'),
});
export type SnowflakeSettings = z.output<typeof snowflakeSchema>;

/** The stored names in `snowflake:DATABASE.SCHEMA`. `undefined` for anything else. */
export function placeOf(warehouse = ''): { database: string; schema: string } | undefined {
  const [database, schema, ...rest] =
    (isOnSnowflake(warehouse) && partsOf(warehouse.replace(/^\w+:/, ''))) || [];
  return database && schema && rest.length === 0 ? { database, schema } : undefined;
}

/** The environment gives the account and its address, where the file does not. */
export function withAccount(settings: SnowflakeSettings | undefined): SnowflakeSettings | undefined {
  const from = (key: 'account' | 'url') => {
    const name = `MIDWATCH_SNOWFLAKE_${key.toUpperCase()}`;
    const value = settings?.[key] ?? (process.env[name]?.trim() || undefined);
    const [problem] = explain(accessSchema.shape[key], value);
    if (problem) throw new UsageError(`${name} ${problem.message}`);
    return value;
  };
  const [account, url] = [from('account'), from('url')];
  return account || url ? { ...(settings ?? snowflakeSchema.parse({})), account, url } : settings;
}

/** The part that a Job is told, with the pipeline's own virtual warehouse. */
export function accessOf(settings: SnowflakeSettings | undefined, warehouse?: string): Access | undefined {
  if (!settings && !warehouse) return undefined;
  return z.object(accessSchema.shape).parse({ ...settings, warehouse: warehouse ?? settings?.warehouse });
}
