// What a scan reads from SNOWFLAKE.ACCOUNT_USAGE, in two aggregate queries. No query's text leaves Snowflake.
import { z } from 'zod';
import type { Cost } from '../../../lib/contracts/scan.js';
import { HOUR_MS } from '../../../lib/util/time.js';
import { exactName, literal } from '../../../lib/warehouses/snowflake/names.js';
import { type Session, SnowflakeError } from '../../../lib/warehouses/snowflake/session.js';
import type { Node } from '../../pipelines/graph.js';
import type { RecordedCosts } from '../../workspace.js';
import { NOT_OURS, objectKey, WINDOW_DAYS } from './catalog/account-usage.js';

const SECONDS = 120;
/** Attribution lags by hours and skips short queries, so some of nearly every total is estimated. */
const ESTIMATED_SHARE = 0.1;

/** dbt's unique ids, and the keys of tasks and tables. */
interface ProjectNames {
  nodes: string[];
  tasks: string[];
  tables: string[];
}

const TIMES = {
  QUERY_HISTORY: 'start_time',
  QUERY_ATTRIBUTION_HISTORY: 'start_time',
  ACCESS_HISTORY: 'query_start_time',
  TASK_HISTORY: 'scheduled_time',
  DYNAMIC_TABLE_REFRESH_HISTORY: 'data_timestamp',
};
type UsageView = keyof typeof TIMES;

/** A first-generation warehouse costs one credit an hour at the smallest size, and each larger size doubles that. */
const SIZES = 'X-SMALL SMALL MEDIUM LARGE X-LARGE 2X-LARGE 3X-LARGE 4X-LARGE 5X-LARGE 6X-LARGE'.split(' ');
const RATE = `case upper(q.warehouse_size) ${SIZES.map((size, at) => `when '${size}' then ${2 ** at}`).join(' ')} else 0 end`;
const NODE_ID = `nullif(regexp_substr(q.query_text, '"node_id": ?"([^"]+)"', 1, 1, 'e', 1), '')`;
const OBJECT = `upper(replace(o.value:"objectName"::string, '"', ''))`;
const NO_NAMES = `select '' as query_id, '' as name where false`;

/** What is lost without each view. */
const CONSEQUENCES: Record<UsageView, string> = {
  QUERY_HISTORY: 'no cost is known',
  QUERY_ATTRIBUTION_HISTORY: 'credits are estimated from time and warehouse size',
  ACCESS_HISTORY: "outside readers are unknown, and a dbt model's cost includes its development builds",
  TASK_HISTORY: 'a task is charged only for the queries that write its table',
  DYNAMIC_TABLE_REFRESH_HISTORY: "a dynamic table's refreshes may be missing from its cost",
};

const amount = z.coerce.number();
const totalsSchema = z.object({
  subject: z.string(),
  runs: amount,
  attributed: amount,
  credit_ms: amount,
  bytes_scanned: amount,
  partitions_scanned: amount,
  partitions_total: amount,
  bytes_spilled: amount,
});
type Totals = z.infer<typeof totalsSchema>;

/** `undefined` on failure, which is recorded as "`what` could not be read, so `loss`". */
type TryQuery = <T>(what: string, loss: string, sql: string, row: z.ZodType<T>) => Promise<T[] | undefined>;

/** What production's models have cost lately. It reads only history and metadata, and clones nothing. */
export async function snowflakeCosts(
  { session }: { session: Session },
  models: Node[],
  signal?: AbortSignal,
): Promise<RecordedCosts> {
  const unknown: string[] = [];
  const tryQuery: TryQuery = (what, loss, sql, row) =>
    session.records(sql, row, { seconds: SECONDS, signal }).catch((error: unknown) => {
      signal?.throwIfAborted();
      // An error's message could quote somebody's query.
      const why = error instanceof SnowflakeError ? `error ${error.code}` : 'no response';
      unknown.push(`${what} could not be read (${why}), so ${loss}.`);
      return undefined;
    });
  const names: ProjectNames = {
    nodes: models.map(({ id }) => id).filter((id) => /^(model|seed|snapshot)\.[^#/]+$/.test(id)),
    tasks: models.flatMap(scheduledKeys),
    tables: models.flatMap(({ relation }) => (relation ? [objectKey(relation)] : [])),
  };

  const readable = new Set<UsageView>();
  async function probe(view: UsageView, { mayBeEmpty = false } = {}): Promise<boolean> {
    const what = `ACCOUNT_USAGE.${view}`;
    const sql = `select 1 from ${recent(view)} as v limit 1`;
    const rows = await tryQuery(what, CONSEQUENCES[view], sql, z.unknown());
    // An empty history must not be mistaken for tables that nobody reads.
    if (rows?.length === 0 && !mayBeEmpty) unknown.push(`${what} is empty, so ${CONSEQUENCES[view]}.`);
    if (rows?.length) readable.add(view);
    return readable.has(view);
  }

  const rows = await queryRowCounts(tryQuery, models);
  if (models.length === 0 || !(await probe('QUERY_HISTORY')))
    return { costs: new Map(), rows, outsideReads: new Map(), unknown };
  await probe('QUERY_ATTRIBUTION_HISTORY');
  if (names.tasks.length > 0) {
    await probe('TASK_HISTORY', { mayBeEmpty: true });
    await probe('DYNAMIC_TABLE_REFRESH_HISTORY', { mayBeEmpty: true });
  }
  const outsideReads = (await probe('ACCESS_HISTORY'))
    ? await queryReadCounts(tryQuery, models, names)
    : new Map<string, number>();
  const sql = costQuery(names, readable);
  const totals = await tryQuery('The history of queries', CONSEQUENCES.QUERY_HISTORY, sql, totalsSchema);
  return { costs: sumCosts(models, totals ?? []), rows, outsideReads, unknown };
}

/** Snowflake refreshes dbt's dynamic tables too, with no query comment. */
function scheduledKeys({ task, relation, materialization }: Node): string[] {
  if (task) return [objectKey(task)];
  return relation && materialization === 'dynamic_table' ? [objectKey(relation)] : [];
}

function sumCosts(models: Node[], totals: Totals[]): Map<string, Cost> {
  const bySubject = new Map(totals.map((row) => [row.subject, row]));
  const costs = new Map<string, Cost>();
  for (const model of models) {
    const own = [
      `node ${model.id}`,
      ...scheduledKeys(model).map((key) => `task ${key}`),
      ...(model.relation ? [`table ${objectKey(model.relation)}`] : []),
    ].flatMap((subject) => bySubject.get(subject) ?? []);
    if (own.length === 0) continue;
    const sum = (key: Exclude<keyof Totals, 'subject'>) => own.reduce((total, row) => total + row[key], 0);
    const estimated = sum('credit_ms') / HOUR_MS;
    const credits = sum('attributed') + estimated;
    costs.set(model.id, {
      unit: 'credits',
      days: WINDOW_DAYS,
      runs: sum('runs'),
      credits,
      is_estimate: estimated >= credits * ESTIMATED_SHARE,
      bytes_scanned: sum('bytes_scanned'),
      partitions_scanned: sum('partitions_scanned'),
      partitions_total: sum('partitions_total'),
      bytes_spilled: sum('bytes_spilled'),
    });
  }
  return costs;
}

async function queryReadCounts(
  tryQuery: TryQuery,
  models: Node[],
  names: ProjectNames,
): Promise<Map<string, number>> {
  const row = z.object({ name: z.string(), queries: amount });
  const found = await tryQuery('The history of reads', 'outside readers are unknown', readsQuery(names), row);
  if (!found) return new Map();
  const reads = new Map(found.map(({ name, queries }) => [name, queries]));
  // History does not record a view that is read through another view, so a view with no reads may still be in use.
  return byId(models, (key, model) => reads.get(key) ?? (model.materialization === 'view' ? undefined : 0));
}

async function queryRowCounts(tryQuery: TryQuery, models: Node[]): Promise<Map<string, number>> {
  const counts = new Map<string, number>();
  const row = z.object({ table_schema: z.string(), table_name: z.string(), row_count: amount });
  for (const database of new Set(models.flatMap(({ relation }) => relation?.database ?? []))) {
    const sql = `select table_schema, table_name, row_count from ${exactName(database)}.information_schema.tables where row_count is not null`;
    const what = `${database}.INFORMATION_SCHEMA.TABLES`;
    const tables = await tryQuery(what, 'its tables have no known size', sql, row);
    for (const { table_schema: schema, table_name: name, row_count } of tables ?? [])
      counts.set(objectKey({ database, schema, name }), row_count);
  }
  return byId(models, (key) => counts.get(key));
}

/** By node id. A model that is absent is unknown, not empty or unread. */
function byId(models: Node[], findValue: (key: string, model: Node) => number | undefined) {
  const values = new Map<string, number>();
  for (const model of models) {
    const value = model.relation && findValue(objectKey(model.relation), model);
    if (value !== undefined) values.set(model.id, value);
  }
  return values;
}

const list = (values: string[]) => `(${[...new Set(values)].map(literal).join(', ') || "''"})`;

function recent(view: UsageView): string {
  return `(select * from snowflake.account_usage.${view} where ${TIMES[view]} >= dateadd(day, -${WINDOW_DAYS}, current_timestamp()))`;
}

/** The project's table that each query wrote, or '' when it wrote only others. */
function written({ tables }: ProjectNames): string {
  const table = `regexp_replace(${OBJECT}, '__DBT_TMP$', '')`;
  return `select h.query_id, max(iff(${table} in ${list(tables)}, ${table}, '')) as name
    from ${recent('ACCESS_HISTORY')} as h, lateral flatten(input => h.objects_modified) as o group by 1`;
}

/** One row for each `node ID`, `task KEY` and `table KEY` that had queries. */
function costQuery(names: ProjectNames, readable: Set<UsageView>): string {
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
function readsQuery(names: ProjectNames): string {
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
