/** The SQL that warehouses spell differently. All other SQL of the proof and the playbooks runs on each. */
export interface Dialect {
  readonly name: 'DuckDB' | 'Snowflake';
  literal: (text: string) => string;
  /** The stored name that a word without quotes means. */
  folded: (word: string) => string;
  /** A double, rounded to this many significant digits. */
  significant: (double: string, digits: number) => string;
  /** The rows of one query less those of another, copy for copy. */
  exceptAll: (rows: string, less: string, columns: string[]) => string;
  /** An integer that depends on each of these values, and on their order. */
  rowHash: (values: string[]) => string;
  /** The expression, or NULL where it would fail. `texts` are the text columns that it reads. */
  orNull: (expression: string, texts: string[]) => string;
  /** True where the expression would fail, and never NULL. */
  fails: (expression: string, texts: string[]) => string;
  /** A value of any type as this one. Where it can, it gives NULL rather than failing. */
  coerced: (value: string, type: string) => string;
  matchesWhole: (text: string, pattern: string) => string;
  replacedAll: (text: string, pattern: string, replacement: string) => string;
  /** A date format in strftime's letters, as this warehouse writes it. */
  dateFormat: (strftime: string) => string;
  /** The timestamp that the first format to fit reads in the text, or NULL. `cased` spells the functions. */
  parsedTime: (text: string, formats: string[], cased?: (word: string) => string) => string;
  /** `format` is SQL. */
  formattedTime: (time: string, format: string, cased?: (word: string) => string) => string;
}
