// Queries on SNOWFLAKE.ACCOUNT_USAGE. Every name is passed as a bind variable.
import { z } from 'zod';
import { type Session, SnowflakeError } from '../../../../lib/warehouses/snowflake/session.js';
import type { Relation } from '../../../sql/names.js';

export const WINDOW_DAYS = 30;
export const MAX_ROWS = 1000;
/** What Snowflake puts in place of a name when a record is too large. */
export const TRUNCATED = 'TRUNCATED';
const MAX_TEXT = 20_000;
const SECONDS = 120;

const SINCE = `dateadd(day, -${WINDOW_DAYS}, current_timestamp())`;
const QUERY = `q.role_name, q.query_type, q.database_name, q.schema_name, q.query_parameterized_hash as shape,
  iff(length(q.query_text) <= ${MAX_TEXT}, q.query_text, null) as query_text`;
export const NOT_OURS = `not contains(coalesce(q.query_tag, ''), '"app":"midwatch"')`;
/** The latest run of each query, by each user in each schema. */
const latest = (of: string, time: string) => `qualify row_number() over (
    partition by ${of}.user_name, q.database_name, q.schema_name, coalesce(q.query_parameterized_hash, ${of}.query_id)
    order by ${time} desc) = 1
  order by ${time} desc`;

const text = z.string().nullable();
const objectSchema = z.object({
  objectName: z.string().default(''),
  objectDomain: z.string().default(''),
  columns: z.array(z.object({ columnName: z.string().default(TRUNCATED) })).optional(),
});
const objectsSchema = text.transform((json): unknown => JSON.parse(json ?? '[]')).pipe(z.array(objectSchema));
const querySchema = z.object({
  query_id: z.string(),
  user_name: text,
  role_name: text,
  query_type: text,
  database_name: text,
  schema_name: text,
  shape: text,
  query_text: text,
});
const accessSchema = querySchema.extend({
  direct: objectsSchema,
  base: objectsSchema,
  modified: objectsSchema,
});
const dependencySchema = z.object({
  referenced: z.string(),
  referencing_database: z.string(),
  referencing_schema: z.string(),
  referencing_object_name: z.string(),
  referencing_object_domain: z.string(),
});
export type HistoryQuery = z.infer<typeof querySchema>;
export type AccessRecord = z.infer<typeof accessSchema>;

export interface UsageResult<T> {
  rows: T[];
  isTruncated: boolean;
  /** Why the view could not be used. */
  problem?: string;
}

/** A name without its quotes, which the views add only where it needs them. */
export function objectKey(name: Relation | string): string {
  const dotted = typeof name === 'string' ? name : [name.database, name.schema, name.name].join('.');
  return dotted.replaceAll('"', '').toUpperCase();
}

export class AccountUsage {
  constructor(
    private readonly session: Session,
    private readonly signal: AbortSignal,
  ) {}

  queryDependencies(keys: string[], exceptDatabase: string) {
    const referenced = `upper(replace(referenced_database || '.' || referenced_schema || '.' || referenced_object_name, '"', ''))`;
    return this.query(
      `select distinct ${referenced} as referenced,
         referencing_database, referencing_schema, referencing_object_name, referencing_object_domain
       from snowflake.account_usage.object_dependencies
       where ${referenced} in (${placeholders(keys)}) and referencing_database <> ? order by 2, 3, 4, 1`,
      dependencySchema,
      [...keys, exceptDatabase],
    );
  }

  async queryAccesses(keys: string[]): Promise<UsageResult<AccessRecord>> {
    const answer = await this.query(
      `select a.query_id, a.user_name, ${QUERY}, a.direct_objects_accessed as direct,
         a.base_objects_accessed as base, a.objects_modified as modified
       from snowflake.account_usage.access_history as a
       left join snowflake.account_usage.query_history as q on q.query_id = a.query_id and q.start_time >= ${SINCE}
       where a.query_start_time >= ${SINCE} and ${NOT_OURS} and a.query_id in (
         select h.query_id from snowflake.account_usage.access_history as h,
           lateral flatten(input => array_cat(h.direct_objects_accessed, h.base_objects_accessed)) as o
         where h.query_start_time >= ${SINCE}
           and upper(replace(o.value:"objectName"::string, '"', '')) in (${placeholders([...keys, TRUNCATED])}))
       ${latest('a', 'a.query_start_time')}`,
      accessSchema,
      [...keys, TRUNCATED],
    );
    if (answer.problem || answer.rows.length > 0) return answer;
    // An empty history must not be mistaken for a table that nobody reads.
    const { rows } = await this.query(
      `select query_id from snowflake.account_usage.access_history where query_start_time >= ${SINCE}`,
      z.unknown(),
      [],
    );
    return rows.length > 0 ? answer : { ...answer, problem: 'it is empty' };
  }

  /** For an edition without ACCESS_HISTORY: the SELECTs whose text holds one of these words. */
  querySelects(words: string[]): Promise<UsageResult<HistoryQuery>> {
    return this.query(
      `select q.query_id, q.user_name, ${QUERY} from snowflake.account_usage.query_history as q
       where q.start_time >= ${SINCE} and q.query_type = 'SELECT' and upper(q.execution_status) = 'SUCCESS'
         and ${NOT_OURS} and (${words.map(() => 'contains(upper(q.query_text), ?)').join(' or ')})
       ${latest('q', 'q.start_time')}`,
      querySchema,
      words,
    );
  }

  /** Error messages are dropped, since one could quote a query. */
  private async query<T>(sql: string, schema: z.ZodType<T>, binds: string[]): Promise<UsageResult<T>> {
    const options = { binds, seconds: SECONDS, signal: this.signal };
    try {
      const rows = await this.session.records(`${sql} limit ${MAX_ROWS + 1}`, schema, options);
      return { rows: rows.slice(0, MAX_ROWS), isTruncated: rows.length > MAX_ROWS };
    } catch (error) {
      this.signal.throwIfAborted();
      const problem = error instanceof SnowflakeError ? `error ${error.code}` : 'no readable response';
      return { rows: [], isTruncated: false, problem };
    }
  }
}

const placeholders = (values: string[]) => values.map(() => '?').join(', ');
