// A query as the resolver reads it: the parser's tree, with the tokens that each part was written as.
import type { Token } from '../tokens.js';

/** Indexes of tokens, without `to`. */
export interface Range {
  from: number;
  to: number;
}

export interface Expression extends Range {
  /** It holds a node that may read columns without naming them. */
  isOpaque: boolean;
}

export type Query = Select | Compound | Values | Unread;

export interface Select extends Range {
  kind: 'select';
  /** Those of the whole statement, which its ranges index. */
  tokens: Token[];
  /** The first token of each name that it reads as a column. */
  columns: number[];
  /** DISTINCT, TOP and their arguments. */
  modifiers: Expression;
  items: Item[];
  sources: Source[];
  /** All that follows FROM and its joins. Each range starts with its keyword. */
  clauses: (Expression & { keyword: string })[];
  /** Each named window's brackets. */
  windows: Map<string, Range>;
  /** It has a part that the resolver does not know. */
  isOpaque: boolean;
  /** The SELECT whose columns it can read, besides those of its own sources. */
  outer?: Select;
}

/** A query with CTEs, set operators or brackets. */
export interface Compound {
  kind: 'compound';
  ctes: Cte[];
  /** `operator` joins a branch to those before it, as in `union all by name`. */
  branches: { operator: string[]; query: Query }[];
  /** ORDER BY and LIMIT for the whole. */
  tail: Range;
  isOpaque: boolean;
}

export interface Values {
  kind: 'values';
  rows: Expression[][];
}

export interface Unread extends Range {
  kind: 'unread';
}

export interface Cte {
  name: string;
  columns: string[];
  query: Query;
  isRecursive: boolean;
}

/** An entry of a select list. Its range includes the alias. */
export interface Item extends Range {
  value: Expression;
  /** None for a star or an unnamed expression, and several for `explode(m) as (k, v)`. */
  names: string[];
  star?: Star;
}

export interface Star {
  qualifier: string[];
  excluded: string[];
  replaced: Map<string, Expression>;
  renamed: Map<string, string>;
  /** The old names in `excluded` and `renamed`. */
  listed: Token[];
}

/** What FROM or JOIN reads. Its range includes the alias. */
export interface Source extends Range {
  input: Input;
  /** The name that qualifies its columns. */
  alias: string;
  hasAlias: boolean;
  columnAliases: string[];
  /** The words before it, such as `left join`. */
  join: string[];
  /** From ON or MATCH_CONDITION onwards. */
  condition?: Expression;
  using: string[];
  usingTokens: Token[];
}

export type Input =
  | (Range & { kind: 'table'; parts: string[]; suffix: Range })
  | { kind: 'cte'; cte: Cte; suffix: Range }
  | { kind: 'query'; query: Query }
  | { kind: 'function'; name: string; call: Expression; offsetAlias?: string }
  | { kind: 'pivot'; source: Source; clause: Expression }
  | { kind: 'unpivot'; source: Source; clause: Expression; name: string; values: string[] }
  | Unread;

/** What the tree says of a token. A `column` is the first part of a dotted name. */
export type Mark =
  { kind: 'column' } | { kind: 'parameter'; mayBeColumn: boolean } | { kind: 'subquery'; query: Query };

export interface ParsedQuery {
  query: Query;
  /** Every SELECT, each before those that are inside it. */
  selects: Select[];
  /** The branches of each set operation. */
  unions: Query[][];
  /** The names of all that may be tables. */
  tables: string[][];
  /** Each `{{ }}` is one token. */
  tokens: Token[];
  /** By token index. */
  marks: Map<number, Mark>;
  /** The tokens that the tree holds as a name of any kind. */
  names: Set<number>;
  /** For each opening bracket, the one that closes it. */
  closers: Map<number, number>;
  /** The functions that the parser knows as aggregates. */
  aggregates: Set<string>;
  /** Jinja's statements, and the branches that the mask left out. */
  hidden: Token[];
}
