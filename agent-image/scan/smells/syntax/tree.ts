/** UTF-16 offsets in the file. */
export interface Span {
  start: number;
  end: number;
}

export interface Expr extends Span {
  /** An `operator` is anything with operands that is not spelt as a call: `and`, `case`, `not in`, `cast`, `other`. */
  kind: 'column' | 'star' | 'string' | 'number' | 'keyword' | 'macro' | 'call' | 'operator' | 'query';
  /** In lower case, except for a string, which is as written. */
  name: string;
  args: Expr[];
  qualifier?: string;
  /** The type of a cast, the text of an `other` operator, or whether a star is changed or a call ordered. */
  detail?: string;
  query?: QueryNode;
  isDistinct?: boolean;
  /** A window's keys, which are in `args` too. */
  over?: { partition: Expr[]; order: Expr[] };
}

export interface SelectItem extends Span {
  expr: Expr;
  /** The output column, if known. */
  name?: string;
}

interface Join extends Span {
  /** `left`, `inner`, `cross`, `,`, `natural left` and so on. */
  type: string;
  on?: Expr;
  using?: string[];
}

export interface FromTable extends Span {
  /** `call` is a table function, and `nested` a join in brackets. */
  kind: 'name' | 'cte' | 'query' | 'call' | 'macro' | 'nested';
  /** Where the name, call or subquery is, without its alias. */
  at: Span;
  parts: string[];
  alias?: string;
  query?: QueryNode;
  args: Expr[];
  inner: FromTable[];
  /** A pivot, a sample, time travel or new column names change the table before it is read. */
  isReshaped: boolean;
  join?: Join;
}

interface Clause extends Span {
  keys: Expr[];
}

export interface Select extends Span {
  kind: 'select';
  distinct?: Span;
  items: SelectItem[];
  tables: FromTable[];
  where?: Expr;
  group?: Clause & { style: 'keys' | 'all' | 'sets' };
  having?: Expr;
  qualify?: Expr;
  /** From DISTINCT ON, TOP, CONNECT BY and named windows, which no rule reasons about. */
  others: Expr[];
}

export interface Compound extends Span {
  kind: 'compound';
  branches: Body[];
  /** One between each two branches: `union`, `union all`, `union by name`, `except`. */
  operators: (Span & { name: string })[];
}

export interface Cte extends Span {
  name: string;
  query: QueryNode;
}

export interface QueryNode extends Span {
  kind: 'query';
  ctes: Cte[];
  body: Body;
  order?: Clause;
  isLimited: boolean;
}

/** VALUES, or a macro that renders a whole query. */
interface Opaque extends Span {
  kind: 'opaque';
  exprs: Expr[];
}

export type Body = Select | Compound | QueryNode | Opaque;

export const within = (inner: Span, outer: Span) => inner.start >= outer.start && inner.end <= outer.end;
export const overlaps = (a: Span, b: Span) => a.start < b.end && b.start < a.end;

export class ParseError extends Error {
  constructor(
    message: string,
    readonly at: number,
  ) {
    super(message);
  }
}
