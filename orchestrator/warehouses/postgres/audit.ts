// What the connected login may do in its database: by itself, through PUBLIC, and as any role that it is a member of.
import { z } from 'zod';
import { type Client, queryRecord } from '../../../lib/warehouses/postgres/connection.js';

const lines = z.array(z.string());
const auditSchema = z.object({
  user: z.string(),
  isSuperuser: z.boolean(),
  /** Each way in which it could change the database or reach the host. */
  writes: lines,
  /** The functions that it may call, and that run with their owner's rights. */
  definers: lines,
  readable: z.number(),
  unreadable: lines,
  /** The tables whose rows a policy filters for it. */
  filtered: lines,
  hasTls: z.boolean(),
  isReplica: z.boolean(),
  sendsFeedback: z.boolean(),
});
export type Audit = z.infer<typeof auditSchema>;

const UNSAFE_ROLES = `'pg_write_all_data', 'pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program',
  'pg_signal_backend', 'pg_maintain', 'pg_create_subscription'`;

/** A `has_*_privilege` function counts PUBLIC and inherited roles, but not those that need SET ROLE. */
const AUDIT = `
  with r as (select * from pg_roles where pg_has_role(session_user, oid, 'member')),
  n as (select oid, nspname, nspowner from pg_namespace where nspname !~ '^pg_' and nspname <> 'information_schema'),
  c as (
    select c.oid, relkind, relowner, format('%I.%I', nspname, relname) as name,
      has_schema_privilege(n.oid, 'usage') and has_table_privilege(c.oid, 'select') as is_readable,
      exists (select from pg_depend where (classid, objid, deptype) = (c.tableoid, c.oid, 'e')) as is_extension
    from pg_class as c join n on n.oid = relnamespace where relkind in ('r', 'p', 'v', 'm', 'f', 'S')),
  f as (select p.*, format('%I.%I', nspname, proname) as name from pg_proc as p join n on n.oid = pronamespace),
  risk (rank, role, what) as (
    select 1, rolname, what from r, lateral (values
      (rolsuper, 'is a superuser'), (rolcreaterole, 'can create roles'), (rolcreatedb, 'can create databases'),
      (rolreplication, 'can create replication slots')) as a (has, what) where has
    union all select 1, session_user, 'is a member of ' || rolname from r where rolname in (${UNSAFE_ROLES})
    union all
    select 2, rolname, 'owns ' || name from r join (
      select relowner, name from c union all select nspowner, 'the schema ' || nspname from n
      union all select proowner, 'the function ' || name from f union all select datdba, 'the database ' || datname from pg_database
      union all select typowner, 'the type ' || typname from pg_type join n on n.oid = typnamespace where typtype in ('e', 'd', 'r')
    ) as o (owner, name) on owner = r.oid
    union all select 3, rolname, 'can create schemas' from r where has_database_privilege(r.oid, current_database(), 'create')
    union all select 3, rolname, 'can create in the schema ' || nspname from r, n where has_schema_privilege(r.oid, n.oid, 'create')
    union all
    select 4, rolname, 'can write ' || name from r, c where case relkind
      when 'S' then has_sequence_privilege(r.oid, c.oid, 'usage, update')
      else has_table_privilege(r.oid, c.oid, 'delete, truncate, trigger') or has_any_column_privilege(r.oid, c.oid, 'insert, update') end
    union all
    select 5, coalesce(rolname, session_user), format('will be able to write what %s creates', defaclrole::regrole)
    from pg_default_acl, aclexplode(defaclacl) left join r on r.oid = grantee
    where (grantee = 0 or r.oid is not null) and grantee <> defaclrole
      and (privilege_type in ('INSERT', 'UPDATE', 'DELETE', 'TRUNCATE', 'TRIGGER', 'CREATE') or (defaclobjtype, privilege_type) = ('S', 'USAGE')))
  select session_user as user, (select rolsuper from r where rolname = session_user) as "isSuperuser",
    array(select what || case when bool_or(role = session_user) then '' else ', as the role ' || min(role::text) end
      from risk group by what order by min(rank), what) as writes,
    array(select distinct name from f, r where prosecdef and prorettype not in ('trigger'::regtype, 'event_trigger'::regtype)
      and has_function_privilege(r.oid, f.oid, 'execute') and has_schema_privilege(r.oid, pronamespace, 'usage') order by 1) as definers,
    (select count(*) from c where is_readable and relkind <> 'S' and not is_extension) as readable,
    array(select name from c where not is_readable and relkind <> 'S' and not is_extension order by 1) as unreadable,
    array(select name from c where is_readable and row_security_active(oid) order by 1) as filtered,
    exists (select from pg_stat_ssl where pid = pg_backend_pid() and ssl) as "hasTls",
    pg_is_in_recovery() as "isReplica", current_setting('hot_standby_feedback')::boolean as "sendsFeedback"`;

export async function auditLogin(client: Client): Promise<Audit> {
  await client.query('set search_path = pg_catalog');
  return queryRecord(client, auditSchema, AUDIT);
}
