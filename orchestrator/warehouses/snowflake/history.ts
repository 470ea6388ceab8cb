// Reads task history and dynamic-table refresh history into one shape. All of it needs a running warehouse.
import { z } from 'zod';
import { parseQualifiedName } from '../../../lib/warehouses/snowflake/names.js';
import type { Session } from '../../../lib/warehouses/snowflake/session.js';
import { formatName } from './account.js';

const RESULT_LIMIT = 10_000;

export type ExecutionKind = 'task' | 'dynamic table';

const text = z.string().nullable();
const time = z.coerce.number().nullable();
const rowSchema = z.object({
  database_name: text,
  schema_name: text,
  name: z.string(),
  state: text,
  code: text,
  message: text,
  query_id: text,
  query_text: text.default(null),
  /** The column that the history's time range filters on. */
  scheduled_ms: z.coerce.number(),
  completed_ms: time,
  /** When its graph run was first scheduled. */
  run_id: time.default(null),
  root_task_id: text.default(null),
  /** In place of `root_task_id`, for a task in a task graph object. */
  graph_id: text.default(null),
  graph_run_group_id: text.default(null),
  attempt_number: time.default(null),
});

/** One run of a task, or one refresh. */
export type Execution = z.infer<typeof rowSchema> & {
  kind: ExecutionKind;
  /** DATABASE.SCHEMA.NAME */
  node: string;
  /** Equal for the duplicate rows that Snowflake can return. */
  key: string;
};

const epoch = (column: string) => `date_part(epoch_millisecond, ${column})`;
const at = (ms: number) => `to_timestamp_ltz(${ms}, 3)`;

// No WHERE: the row limit applies first, and only a full page shows that it was reached.
const QUERIES: Record<ExecutionKind, (from: number, to: number) => string> = {
  task: (from, to) => `select database_name, schema_name, name, state, error_code as code,
  left(error_message, 4000) as message, query_id, iff(error_code is null, null, left(query_text, 4000)) as query_text,
  ${epoch('scheduled_time')} as scheduled_ms, ${epoch('completed_time')} as completed_ms,
  run_id, root_task_id, graph_id, graph_run_group_id, attempt_number
from table(snowflake.information_schema.task_history(
  scheduled_time_range_start => ${at(from)}, scheduled_time_range_end => ${at(to)}, result_limit => ${RESULT_LIMIT}))`,
  'dynamic table': (from, to) => `select database_name, schema_name, name, state, state_code as code,
  left(state_message, 4000) as message, query_id,
  ${epoch('data_timestamp')} as scheduled_ms, ${epoch('refresh_end_time')} as completed_ms
from table(snowflake.information_schema.dynamic_table_refresh_history(
  data_timestamp_start => ${at(from)}, data_timestamp_end => ${at(to)}, result_limit => ${RESULT_LIMIT}))`,
};

/** Snowflake's clock, so that a dispatcher's clock skew cannot leave a gap. */
export async function queryClock(session: Session, signal?: AbortSignal): Promise<number> {
  const { rows } = await session.execute(`select ${epoch('current_timestamp()')}`, { signal });
  return z.coerce.number().positive().parse(rows[0]?.[0]);
}

interface Window {
  from: number;
  to: number;
  /** Over the row limit within one instant, so some rows cannot be read. */
  onOverflow(this: void, time: number): void;
}

/** Halves the window until each part fits the row limit. */
export async function queryExecutions(
  session: Session,
  kind: ExecutionKind,
  { from, to, onOverflow }: Window,
  signal?: AbortSignal,
): Promise<Execution[]> {
  const found = new Map<string, Execution>();
  async function read(start: number, end: number): Promise<void> {
    const rows = await session.records(QUERIES[kind](start, end), rowSchema, { signal });
    if (rows.length >= RESULT_LIMIT && end - start > 1) {
      const middle = Math.floor((start + end) / 2);
      await read(start, middle);
      return read(middle, end);
    }
    if (rows.length >= RESULT_LIMIT) onOverflow(start);
    for (const row of rows) {
      // Without USAGE on its schema, a task has no full name.
      if (!row.database_name || !row.schema_name) continue;
      const node = formatName(row.database_name, row.schema_name, row.name);
      const run = row.graph_run_group_id ?? row.scheduled_ms;
      const key = JSON.stringify([node, run, row.attempt_number, row.state]);
      found.set(key, { ...row, kind, node, key });
    }
  }
  await read(from, to);
  return [...found.values()].sort((a, b) => endTime(a) - endTime(b));
}

/** A refresh that never ran has no end. */
export function endTime({ completed_ms, scheduled_ms }: Execution): number {
  return completed_ms ?? scheduled_ms;
}

export function hasFailed({ state }: Execution): boolean {
  return state === 'FAILED' || state === 'FAILED_AND_AUTO_SUSPENDED';
}

export function isUnfinished({ state }: Execution): boolean {
  return state === 'SCHEDULED' || state === 'EXECUTING' || state === 'QUEUED';
}

/** For each dynamic table, all that it reads through other dynamic tables, nearest first. */
export async function queryDynamicUpstream(
  session: Session,
  signal?: AbortSignal,
): Promise<(node: string) => string[]> {
  const inputsSchema = z.array(z.object({ name: z.string() }));
  const rows = await session.records(
    'select qualified_name, inputs from table(snowflake.information_schema.dynamic_table_graph_history())',
    z.object({ qualified_name: z.string(), inputs: text }),
    { signal },
  );
  const nodeName = (name: string) => formatName(...(parseQualifiedName(name) ?? [name]));
  const inputs = new Map(
    rows.map((row) => [
      nodeName(row.qualified_name),
      inputsSchema.parse(JSON.parse(row.inputs ?? '[]')).map(({ name }) => nodeName(name)),
    ]),
  );
  return (node) => {
    const reached = new Set(inputs.get(node));
    for (const next of reached) for (const input of inputs.get(next) ?? []) reached.add(input);
    return [...reached];
  };
}
