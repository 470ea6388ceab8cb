// Which tasks and dynamic tables belong to which pipeline.
import { z } from 'zod';
import { matchesGlob } from '../../../lib/contracts/rules.js';
import { parseLocation } from '../../../lib/warehouses/snowflake/access.js';
import type { Session } from '../../../lib/warehouses/snowflake/session.js';
import type { Config } from '../../config/config.js';
import { formatName, snowflakeSettings } from './account.js';
import type { ExecutionKind } from './history.js';

/** The most rows that SHOW returns. */
const SHOW_LIMIT = 10_000;

interface Named {
  database_name: string | null;
  schema_name: string | null;
  name: string;
}

export function watchesHistory({ pipelines }: Config): boolean {
  return pipelines.some(({ tasks, warehouse }) => (tasks ? tasks.length > 0 : parseLocation(warehouse)));
}

/** A busy account has many more runs than tasks. */
const pipelineCache = new WeakMap<Config, Map<string, string | undefined>>();

export function findOwningPipeline(config: Config, object: Named): string | undefined {
  const known = pipelineCache.get(config) ?? new Map<string, string | undefined>();
  pipelineCache.set(config, known);
  const key = JSON.stringify([object.database_name, object.schema_name, object.name]);
  if (!known.has(key)) known.set(key, findPipeline(config, object));
  return known.get(key);
}

/** The pipeline whose `tasks` match, else the one whose `warehouse` is its schema. midwatch's own have none. */
function findPipeline(config: Config, { database_name, schema_name, name }: Named): string | undefined {
  const { database, sandbox_database } = snowflakeSettings(config);
  if (!database_name || !schema_name || [database, sandbox_database].includes(database_name))
    return undefined;
  // The scan task, wherever a user has created it.
  if (name === 'MIDWATCH_SCAN') return undefined;
  const full = `${database_name}.${schema_name}.${name}`.toLowerCase();
  const isMatch = (pattern: string) => matchesGlob(full, pattern.replaceAll('"', '').toLowerCase());
  const entry =
    config.pipelines.find(({ tasks }) => tasks?.some(isMatch)) ??
    config.pipelines.find(({ tasks, warehouse }) => {
      const location = tasks ? undefined : parseLocation(warehouse);
      return location?.database === database_name && location.schema === schema_name;
    });
  // A pattern gives one pipeline per schema, since a task graph stays within one schema.
  return entry?.id.replaceAll('*', () => `${database_name}.${schema_name}`.toLowerCase());
}

const objectSchema = z.object({
  database_name: z.string(),
  schema_name: z.string(),
  name: z.string(),
  id: z.string().nullish(),
  owner: z.string().nullish(),
  warehouse: z.string().nullish(),
  /** Of a dynamic table. */
  scheduling_state: z.string().nullish(),
});
export type ListedObject = z.infer<typeof objectSchema> & { node: string };

/** It needs no running warehouse. */
export async function listObjects(
  session: Session,
  config: Config,
  kind: ExecutionKind,
  signal?: AbortSignal,
) {
  const sql = `show ${kind}s in account limit ${SHOW_LIMIT}`;
  const rows = await session.records(sql, objectSchema, { signal });
  return {
    objects: rows.map((row) => ({ ...row, node: formatName(row.database_name, row.schema_name, row.name) })),
    watched: rows.filter((row) => findOwningPipeline(config, row)).length,
    /** SHOW reached its limit, so there may be more. */
    isTruncated: rows.length >= SHOW_LIMIT,
  };
}
