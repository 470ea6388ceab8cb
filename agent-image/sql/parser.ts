// The only file that calls the SQL parser.
import { type ast, type Dialect, parse } from '@polyglot-sql/sdk';

/** The parser's name for a warehouse's SQL. */
export type Grammar = 'duckdb' | 'snowflake' | 'postgresql' | 'bigquery' | 'databricks';

/** A tree for each statement. `undefined` when the parser cannot read the text, which a warehouse may still run. */
export function parseStatements(sql: string, grammar: Grammar): ast.Expression[] | undefined {
  const result = parse(sql, grammar as Dialect);
  return result.success ? result.ast : undefined;
}
