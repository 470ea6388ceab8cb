import { z } from 'zod';
import type { Cost } from '../../../lib/contracts/scan.js';
import { HOUR_MS } from '../../../lib/util/time.js';
import { exactName } from '../../../lib/warehouses/snowflake/names.js';
import { SnowflakeError } from '../../../lib/warehouses/snowflake/session.js';
import type { Node } from '../../pipelines/graph.js';
import type { RecordedCosts } from '../../workspace.js';
import { objectKey, WINDOW_DAYS } from './catalog/account-usage.js';
import { costQuery, type ProjectNames, readsQuery, recent, type UsageView } from './query-history.js';
import type { SnowflakeWarehouse } from './snowflake-warehouse.js';

const SECONDS = 120;
/** Attribution lags by hours and skips short queries, so some of nearly every total is estimated. */
const ESTIMATED_SHARE = 0.1;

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
  { session }: Pick<SnowflakeWarehouse, 'session'>,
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
  return byId(
    models,
    (key, { materialization }) => reads.get(key) ?? (materialization === 'view' ? undefined : 0),
  );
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
function byId(
  models: Node[],
  findValue: (key: string, model: Node) => number | undefined,
): Map<string, number> {
  const values = new Map<string, number>();
  for (const model of models) {
    const value = model.relation && findValue(objectKey(model.relation), model);
    if (value !== undefined) values.set(model.id, value);
  }
  return values;
}
