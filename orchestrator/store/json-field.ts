import { type Kysely, PostgresAdapter, type RawBuilder, sql } from 'kysely';
import type { Tables } from './tables.js';

/** A top-level string of a column that holds JSON. */
export function jsonField(db: Kysely<Tables>, column: string, key: string): RawBuilder<string | null> {
  // PostgreSQL refuses JSON that holds an escaped NUL or half a surrogate pair, and a log may hold either.
  return db.getExecutor().adapter instanceof PostgresAdapter
    ? sql`(replace(${sql.ref(column)}, ${'\\u'}, ${'\\n'})::json ->> ${sql.lit(key)})`
    : sql`(${sql.ref(column)} ->> ${sql.lit(key)})`;
}
