import type { Relation } from '../sql/names.js';
import type { ParsedError } from './errors.js';

/** What a warehouse's type name means. */
export interface DataType {
  kind: 'text' | 'enum' | 'exact' | 'float' | 'boolean' | 'date' | 'timestamp' | 'uuid' | 'nested' | 'other';
  /** Of an exact number: its digits after the point, which are 0 for an integer. */
  scale?: number;
  /** Of a float: it has 32 bits. */
  isSingle?: boolean;
  /** Of an integer: `sum` returns this type, and a key rarely has it. */
  isSum?: boolean;
}

export function isNumber({ kind }: DataType): boolean {
  return kind === 'exact' || kind === 'float';
}

/** The SQL that warehouses spell differently. All other SQL of the proof and the playbooks runs on each. */
export interface Dialect {
  /** For people and the agent. No code branches on it. */
  readonly name: string;
  quote: (identifier: string) => string;
  /** A table's full name, quoted. */
  qualify: (relation: Relation) => string;
  parseType: (type: string) => DataType;
  parseError: (message: string) => ParsedError;
  /** The stored names that a dotted name means, where the quotes decide their letter case. */
  parseName?: (name: string) => string[] | undefined;
  /** The same SQL at the same offsets, with the strings and comments that midwatch's tokenizer reads. */
  portable: (sql: string) => string;
  /** A query from a log, with its tables' full names. Absent unless it is one SELECT that is safe to run again. */
  replayable: (sql: string, home: Omit<Relation, 'name'>) => string | undefined;
  /** A statement, with its semicolon, to run before timing a query. */
  disableResultCache?: string;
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
