// The two aggregate queries that a scan runs on SNOWFLAKE.ACCOUNT_USAGE. No query's text leaves Snowflake.
import { literal } from '../../../lib/warehouses/snowflake/names.js';
import { NOT_OURS, WINDOW_DAYS } from './catalog/account-usage.js';

export type UsageView =
  | 'QUERY_HISTORY'
  | 'QUERY_ATTRIBUTION_HISTORY'
  | 'ACCESS_HISTORY'
  | 'TASK_HISTORY'
  | 'DYNAMIC_TABLE_REFRESH_HISTORY';

/** dbt's unique ids, and the keys of tasks and tables. */
export interface ProjectNames {
  nodes: string[];
  tasks: string[];
  tables: string[];
}

const TIMES: Record<UsageView, string> = {
  QUERY_HISTORY: 'start_time',
  QUERY_ATTRIBUTION_HISTORY: 'start_time',
  ACCESS_HISTORY: 'query_start_time',
  TASK_HISTORY: 'scheduled_time',
  DYNAMIC_TABLE_REFRESH_HISTORY: 'data_timestamp',
};
/** A first-generation warehouse costs one credit an hour at the smallest size, and each larger size doubles that. */
const SIZES = [
  'X-SMALL',
  'SMALL',
  'MEDIUM',
  'LARGE',
  'X-LARGE',
  ...[2, 3, 4, 5, 6].map((n) => `${n}X-LARGE`),
];
const RATE = `case upper(q.warehouse_size) ${SIZES.map((size, at) => `when '${size}' then ${2 ** at}`).join(' ')} else 0 end`;
const NODE_ID = `nullif(regexp_substr(q.query_text, '"node_id": ?"([^"]+)"', 1, 1, 'e', 1), '')`;
const OBJECT = `upper(replace(o.value:"objectName"::string, '"', ''))`;
const NO_NAMES = `select '' as query_id, '' as name where false`;

const list = (values: string[]) => `(${[...new Set(values)].map(literal).join(', ') || "''"})`;

export function recent(view: UsageView): string {
  return `(select * from snowflake.account_usage.${view} where ${TIMES[view]} >= dateadd(day, -${WINDOW_DAYS}, current_timestamp()))`;
}

/** The project's table that each query wrote, or '' when it wrote only others. */
function written({ tables }: ProjectNames): string {
  const table = `regexp_replace(${OBJECT}, '__DBT_TMP$', '')`;
  return `select h.query_id, max(iff(${table} in ${list(tables)}, ${table}, '')) as name
    from ${recent('ACCESS_HISTORY')} as h, lateral flatten(input => h.objects_modified) as o group by 1`;
}

/** One row for each `node ID`, `task KEY` and `table KEY` that had queries. */
export function costQuery(names: ProjectNames, readable: Set<UsageView>): string {
  const runs = (['TASK_HISTORY', 'DYNAMIC_TABLE_REFRESH_HISTORY'] as const)
    .filter((view) => readable.has(view))
    .map(
      (view) =>
        `select query_id, upper(replace(database_name || '.' || schema_name || '.' || name, '"', '')) as name from ${recent(view)} as r`,
    );
  const attributed = readable.has('QUERY_ATTRIBUTION_HISTORY')
    ? `select query_id, max(root_query_id) as root_id,
         sum(credits_attributed_compute + coalesce(credits_used_query_acceleration, 0)) as credits
       from ${recent('QUERY_ATTRIBUTION_HISTORY')} as r group by 1`
    : `select '' as query_id, '' as root_id, 0 as credits where false`;
  // A developer's build has the model's node id too, but writes another table.
  // A CALL lasts as long as the queries in it, which are counted themselves.
  return `with written as (${readable.has('ACCESS_HISTORY') ? written(names) : NO_NAMES}),
    scheduled as (select distinct query_id, name from (${runs.join(' union all ') || NO_NAMES}) as s where name in ${list(names.tasks)}),
    attributed as (${attributed}),
    queries as (
      select case
          when ${NODE_ID} in ${list(names.nodes)} and w.name is distinct from '' then 'node ' || ${NODE_ID}
          when s.name is not null then 'task ' || s.name
          when w.name <> '' then 'table ' || w.name end as subject,
        coalesce(s.query_id, iff(${NODE_ID} is null, q.query_id, q.session_id::string)) as run_id,
        a.credits,
        iff(a.credits is null and q.query_type is distinct from 'CALL', q.execution_time * ${RATE}, 0) as credit_ms,
        q.bytes_scanned, q.partitions_scanned, q.partitions_total,
        coalesce(q.bytes_spilled_to_local_storage, 0) + coalesce(q.bytes_spilled_to_remote_storage, 0) as spilled
      from ${recent('QUERY_HISTORY')} as q
      left join attributed as a on a.query_id = q.query_id
      left join written as w on w.query_id = q.query_id
      left join scheduled as s on s.query_id = coalesce(a.root_id, q.query_id)
      where ${NOT_OURS})
    select subject, count(distinct run_id) as runs, sum(credits) as attributed, sum(credit_ms) as credit_ms,
      sum(bytes_scanned) as bytes_scanned, sum(partitions_scanned) as partitions_scanned,
      sum(partitions_total) as partitions_total, sum(spilled) as bytes_spilled
    from queries where subject is not null group by 1`;
}

/** How many queries read each table, apart from midwatch's and the project's own builds and tests. */
export function readsQuery(names: ProjectNames): string {
  const packages = names.nodes.map((id) => id.split('.')[1] ?? '');
  return `with written as (${written(names)}),
    seen as (
      select h.query_id, ${OBJECT} as name from ${recent('ACCESS_HISTORY')} as h,
        lateral flatten(input => array_cat(h.direct_objects_accessed, h.base_objects_accessed)) as o)
    select r.name, count(distinct r.query_id) as queries from seen as r
    left join ${recent('QUERY_HISTORY')} as q on q.query_id = r.query_id
    left join written as w on w.query_id = r.query_id
    where r.name in ${list(names.tables)} and ${NOT_OURS} and coalesce(w.name, '') = ''
      and coalesce(split_part(${NODE_ID}, '.', 2), '.') not in ${list(packages.length > 0 ? packages : ['..'])}
    group by 1`;
}
