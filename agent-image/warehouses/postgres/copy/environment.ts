// What production has besides objects: its version, locale, settings, schemas, roles and extensions.
import { z } from 'zod';
import { UsageError } from '../../../../lib/util/errors.js';
import { type Client, queryRecord } from '../../../../lib/warehouses/postgres/connection.js';
import { URL_VARIABLE } from '../../../../lib/warehouses/postgres/location.js';
import { IS_USER_SCHEMA } from '../catalog-sql.js';
import type { PostgresSetup } from '../open-warehouse.js';

const OLDEST_MAJOR = 13;

/** They change what a query returns. */
const RESULT_SETTINGS =
  `search_path timezone datestyle intervalstyle extra_float_digits standard_conforming_strings bytea_output
  array_nulls transform_null_equals default_text_search_config xmloption lc_monetary lc_numeric lc_time`.split(
    /\s+/,
  );

const environmentSchema = z.object({
  major: z.number(),
  database: z.string(),
  user: z.string(),
  isReplica: z.boolean(),
  encoding: z.string(),
  collate: z.string(),
  ctype: z.string(),
  /** `c` for the C library, `i` for ICU and `b` for PostgreSQL's own. */
  provider: z.string().nullable(),
  locale: z.string().nullable(),
  settings: z.record(z.string(), z.string()),
  schemas: z.array(z.string()),
  roles: z.array(z.string()),
  extensions: z.array(z.object({ name: z.string(), schema: z.string(), members: z.array(z.string()) })),
  /** Kinds of object that the sandbox never copies, which production has. */
  uncopied: z.array(z.string()),
});
export type Environment = z.infer<typeof environmentSchema>;

const UNCOPIED = {
  pg_operator: 'operators',
  pg_cast: 'casts',
  pg_ts_config: 'text search configurations',
  pg_event_trigger: 'event triggers',
};

/** `projectUser` is whom production's builds run as. Settings made for that role win over those of midwatch's own login. */
export async function readEnvironment(
  client: Client,
  { database, projectUser, searchPath }: Omit<PostgresSetup, 'login'>,
): Promise<Environment> {
  const uncopied = Object.entries(UNCOPIED).map(
    ([catalog, label]) => `select '${label}' from ${catalog} as o where o.oid >= 16384 and not exists (
      select from pg_depend where classid = '${catalog}'::regclass and objid = o.oid and deptype in ('e', 'i'))`,
  );
  const environment = await queryRecord(
    client,
    environmentSchema,
    `select current_setting('server_version_num')::int / 10000 as major, datname as database, current_user as user,
      pg_is_in_recovery() as "isReplica", pg_encoding_to_char(encoding) as encoding, datcollate as collate, datctype as ctype,
      to_jsonb(d) ->> 'datlocprovider' as provider, coalesce(to_jsonb(d) ->> 'datlocale', to_jsonb(d) ->> 'daticulocale') as locale,
      (select json_object_agg(name, coalesce((
          select substr(setting, length(name) + 2) from pg_db_role_setting join pg_roles as r on r.oid = setrole, unnest(setconfig) as setting
          where rolname = $2 and rolname <> session_user and setdatabase in (0, d.oid) and starts_with(lower(setting), name || '=')
          order by setdatabase desc limit 1), current_setting(name)))
        from unnest($1::text[]) as name) as settings,
      array(select nspname from pg_namespace as n where ${IS_USER_SCHEMA}) as schemas,
      array(select rolname from pg_roles where rolname !~ '^pg_') as roles,
      array(select json_build_object('name', extname, 'schema', nspname, 'members', array(
          select distinct (pg_identify_object_as_address(classid, objid, 0)).object_names[case classid when 'pg_type'::regclass then 1 else 2 end]
          from pg_depend where refobjid = x.oid and deptype = 'e' and classid in ('pg_proc'::regclass, 'pg_type'::regclass, 'pg_class'::regclass)))
        from pg_extension as x join pg_namespace as n on n.oid = extnamespace where extname <> 'plpgsql' order by x.oid) as extensions,
      array(${uncopied.join(' union ')}) as uncopied
    from pg_database as d where datname = current_database()`,
    [RESULT_SETTINGS, projectUser],
  );
  if (environment.major < OLDEST_MAJOR)
    throw new UsageError(
      `Production runs PostgreSQL ${environment.major}. midwatch needs ${OLDEST_MAJOR} or later.`,
    );
  if (environment.database !== database)
    throw new UsageError(
      `${URL_VARIABLE} leads to the database ${environment.database}, and the pipeline builds in ${database}. Leave the database out of the URL, and each pipeline uses its own.`,
    );
  if (searchPath) environment.settings.search_path = searchPath;
  return environment;
}
