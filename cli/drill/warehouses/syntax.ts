import type { Relation } from '../../../agent-image/sql/names.js';
import type { Column } from '../project.js';

/** The SQL that warehouses write differently. A `string` argument is an expression, unless it says otherwise. */
export interface Syntax {
  /** A column's `type`, from the warehouse's own name for it. */
  standardType(sqlType: string): string;
  /** Whether a query reads two stored names as the same column. */
  isSameColumn(first: string, second: string): boolean;

  /** A query that returns a row if this is a view. */
  findView(relation: Relation): string;
  /** Gives a table the columns and rows of a query, in its order. The query may read the table. */
  replaceTable(relation: Relation, query: string): string;
  dropTable(relation: Relation): string;

  /** The largest value of any type that can be sorted, in the rows of a FROM clause. */
  largest(value: string, from: string): string;
  /** NULL for a text that is no such value. */
  tryCast(text: string, type: 'uuid' | 'bigint'): string;
  /** How many midnights lie between two times. */
  daysBetween(from: string, to: string): string;
  /** `format` has `%Y`, `%m`, `%b` and `%d`, as in strftime. */
  formatDate(time: string, format: string): string;
  epochMilliseconds(time: string): string;
  /** Sunday is 0. */
  dayOfWeek: (time: string) => string;
  hasOtherType(value: string, column: Column): string;

  /** The same text in any type of number: a whole number exactly, and any other to nine digits. */
  numberAsText(value: string, column: Column): string;
  /** A 64-bit hash of texts that are not NULL. */
  hash(texts: string[]): string;
}
