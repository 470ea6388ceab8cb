// Whether pg_stat_statements can say who read what, for runs and for `doctor`.
import { z } from 'zod';
import { type Client, isServerError, queryRecord, queryRecords } from './connection.js';

export const HIDDEN_TEXT = '<insufficient privilege>';
export const IN_THIS_DATABASE = 'dbid = (select oid from pg_database where datname = current_database())';

const stateSchema = z.object({
  /** The counts were last reset then. PostgreSQL 13 does not say. */
  since: z.string().nullable(),
  /** It was full, and dropped rare statements. */
  hasDropped: z.boolean(),
  /** The login may not see other roles' statements. */
  isHidden: z.boolean(),
  isReplica: z.boolean(),
  hasReplicas: z.boolean(),
});

/** `view` is its full name. `problem` is a clause, and `remedy` is for an administrator. */
export type Statistics =
  (z.infer<typeof stateSchema> & { view: string }) | { problem: string; remedy: string };

const PRELOAD =
  'Add pg_stat_statements to shared_preload_libraries, restart the server, and run CREATE EXTENSION pg_stat_statements in this database.';

/** An error of the server is an answer too, so a transaction that this runs in must be rolled back. */
export async function inspectStatistics(client: Client): Promise<Statistics> {
  const [extension] = await queryRecords(
    client,
    z.object({ schema: z.string(), hasInfo: z.boolean(), track: z.string().nullable() }),
    `select extnamespace::regnamespace as schema, current_setting('pg_stat_statements.track', true) as track,
      exists (select from pg_class where (relnamespace, relname) = (extnamespace, 'pg_stat_statements_info')) as "hasInfo"
    from pg_extension where extname = 'pg_stat_statements'`,
  );
  if (!extension) return { problem: 'pg_stat_statements is not installed in this database', remedy: PRELOAD };
  const { schema, hasInfo, track } = extension;
  if (track === 'none')
    return { problem: 'pg_stat_statements.track is none', remedy: 'Set pg_stat_statements.track to top.' };
  const view = `${schema}.pg_stat_statements`;
  const info = hasInfo ? `${view}_info` : '(select null::timestamptz as stats_reset, 0 as dealloc) as info';
  try {
    const state = await queryRecord(
      client,
      stateSchema,
      `select stats_reset as since, dealloc > 0 as "hasDropped", not pg_has_role('pg_read_all_stats', 'usage') as "isHidden",
        pg_is_in_recovery() as "isReplica", exists (select from pg_stat_replication) as "hasReplicas",
        exists (select from ${view}(false)) as works
      from ${info}`,
    );
    return { ...state, view };
  } catch (error) {
    if (!isServerError(error)) throw error;
    if (error.code === '55000') return { problem: 'pg_stat_statements is not loaded', remedy: PRELOAD };
    return {
      problem: `pg_stat_statements cannot be read (${error.message})`,
      remedy: `Grant midwatch's role USAGE on the schema ${schema}, and pg_read_all_stats.`,
    };
  }
}
