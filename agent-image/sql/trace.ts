// Column lineage inside one query. It is a suggestion: what it cannot follow shows as a plain word or a
// missing column, and callers then fall back to the whole table.
import { findClosingBracket, isAggregateName } from './names.js';
import { type FromItem, isBareColumn, type Item, outline, type Scope, type Word } from './scopes.js';
import { is, toIdentifier } from './tokens.js';

/** A column of one of the query's tables. `*` stands for the table's set of rows. */
export interface Ref {
  table: string;
  column: string;
}

export interface Derivation {
  /** The expression over the query's tables, with CTEs, subqueries and aliases written out. */
  pieces: (string | Ref)[];
  /** What else can change it: the joins, filters and groups that pick the rows it is computed from. */
  controls: Ref[];
  /** It is computed from several rows. */
  isAggregate: boolean;
  /** Part of it was not understood, so `controls` has every column and the rows of every table that the query reads. */
  isUnknown?: boolean;
}

export interface Trace {
  /** By name in lower case, in order. */
  columns: Map<string, Derivation>;
  /** Every clause that decides which rows there are. */
  rows: Derivation;
}

export type Resolver = (parts: string[]) => { id: string; columns: string[] } | undefined;

const JOIN_WORDS =
  'join left right full cross natural asof semi anti positional , pivot unpivot tablesample'.split(' ');
/** Chains of CTEs can double an expression at each step. */
const MAX_PIECES = 20_000;

export const directRefs = ({ pieces }: Derivation): Ref[] =>
  pieces.filter((piece) => typeof piece !== 'string');
export const allDependencies = (derivation: Derivation): Ref[] =>
  distinct([...directRefs(derivation), ...derivation.controls]);

function distinct(refs: Ref[]): Ref[] {
  return [...new Map(refs.map((ref) => [`${ref.table}\0${ref.column}`, ref])).values()];
}

const plain = (...pieces: Derivation['pieces']): Derivation => ({ pieces, controls: [], isAggregate: false });

function joined(parts: Derivation[], controls: Ref[] = []): Derivation {
  const pieces = parts.flatMap((part) => part.pieces);
  if (pieces.length > MAX_PIECES) throw new RangeError('The expression is too long to trace.');
  return {
    pieces,
    controls: distinct([...parts.flatMap((part) => part.controls), ...controls]),
    isAggregate: parts.some((part) => part.isAggregate),
  };
}

const bracketed = (part: Derivation) =>
  part.pieces.length > 1 ? joined([plain('('), part, plain(')')]) : part;

export function trace(sql: string, resolve: Resolver): Trace | undefined {
  const traces = new Map<Scope, Trace>();
  const sourceTraces = new Map<FromItem, Trace>();

  function traceBranches(branches: Scope[]): Trace {
    const all = branches.map(traceScope);
    const [first, ...rest] = all;
    if (!first || rest.length === 0) return first ?? { columns: new Map(), rows: plain() };
    const byName = branches.some(({ joiner }) => joiner.includes('name'));
    const columns = [...first.columns.keys()].map((name, at) => {
      const parts = all.map(
        (branch) => (byName ? branch.columns.get(name) : [...branch.columns.values()][at]) ?? plain('null'),
      );
      return [name, joined(parts.flatMap((part) => [plain('union'), part]).slice(1))] as const;
    });
    // Any operator but UNION ALL compares whole rows.
    const compares = branches.slice(1).some(({ joiner }) => !joiner.startsWith('union all'));
    const rows = all.flatMap((branch, at) => [plain(branches[at]?.joiner ?? ''), branch.rows]);
    const controls = compares ? columns.flatMap(([, part]) => allDependencies(part)) : [];
    return { columns: new Map(columns), rows: joined(rows, controls) };
  }

  function traceSource(source: FromItem): Trace {
    const table = source.branches ? undefined : resolve(source.parts);
    const tableColumn = (name: string) =>
      [name.toLowerCase(), plain({ table: table?.id ?? '', column: name.toLowerCase() })] as const;
    const found =
      sourceTraces.get(source) ??
      (source.branches
        ? traceBranches(source.branches)
        : {
            columns: new Map(table?.columns.map(tableColumn)),
            rows: plain(table ? { table: table.id, column: '*' } : source.name),
          });
    sourceTraces.set(source, found);
    return found;
  }

  /** A joined table's column also depends on how it was joined. */
  function traceColumns(scope: Scope, source: FromItem): Map<string, Derivation> {
    const { columns, rows } = traceSource(source);
    const position = scope.sources.indexOf(source);
    if (position === 0) return columns;
    const end = scope.sources[position + 1]?.token.start ?? Infinity;
    const condition = scope.words.filter(
      ({ clause, token }) =>
        /^(on|using)$/.test(clause) && token.start > source.token.start && token.start < end,
    );
    const keys = condition.flatMap((word) =>
      scope.sources.flatMap((other) =>
        (word.qualifier ?? other.alias) === other.alias
          ? (traceSource(other).columns.get(toIdentifier(word.token) ?? '') ?? [])
          : [],
      ),
    );
    const controls = [rows, ...keys].flatMap(allDependencies);
    return new Map([...columns].map(([name, part]) => [name, joined([part], controls)]));
  }

  function traceScope(scope: Scope): Trace {
    const known = traces.get(scope);
    if (known) return known;
    const columns = new Map<string, Derivation>();
    const sources = scope.sources.map((source) => ({
      alias: source.alias,
      columns: traceColumns(scope, source),
    }));
    const isMerged = (name: string) =>
      scope.words.some(
        ({ token, clause }) => (clause === 'using' && toIdentifier(token) === name) || is(token, 'natural'),
      );

    function lookUp({ qualifier }: Word, name: string): Derivation | undefined {
      const found = sources.flatMap(
        (source) => ((qualifier ?? source.alias) === source.alias && source.columns.get(name)) || [],
      );
      if (found.length > 0) return found.length === 1 || isMerged(name) ? found[0] : undefined;
      const outer = scope.outer?.sources.filter(({ alias }) => (qualifier ?? alias) === alias);
      return (
        (qualifier ? undefined : columns.get(name)) ??
        outer?.map((source) => traceSource(source).columns.get(name)).find(Boolean)
      );
    }

    /** USING as the ON that it stands for. */
    function asCondition({ token }: Word): Derivation {
      const name = toIdentifier(token);
      if (is(token, 'using', ',')) return plain(name ? 'on' : 'and');
      if (name === undefined) return plain();
      const right = scope.sources.findLastIndex((source) => source.token.start < token.start);
      const traceSide = (side: typeof sources) =>
        side.map(({ columns }) => columns.get(name)).find(Boolean) ?? plain(name);
      const [earlier, later] = [sources.slice(0, right), sources.slice(right, right + 1)];
      return joined([traceSide(earlier), plain('='), traceSide(later)].map(bracketed));
    }

    function expression(words: Word[]): Derivation {
      const isAlias = (name?: string) =>
        [scope, scope.outer].some((each) => each?.sources.some(({ alias }) => alias === name));
      const parts = words.map((word): Derivation => {
        const { token, before, after, subquery } = word;
        const name = toIdentifier(token);
        if (word.clause === 'using') return asCondition(word);
        if (subquery) {
          const inner = traceBranches(subquery);
          const whole = joined([plain('(', 'select'), ...inner.columns.values(), inner.rows, plain(')')]);
          return { ...whole, isAggregate: true };
        }
        if ((isAlias(name) && is(after, '.')) || (is(token, '.') && isAlias(toIdentifier(before))))
          return plain();
        if (name === undefined) return plain(token.text);
        if (is(after, '(')) return { ...plain(name), isAggregate: isAggregateName(name) || name === 'over' };
        const isType = is(before, 'as', '::') || after?.kind === 'string';
        const column = isType ? undefined : lookUp(word, name);
        return column ? bracketed(column) : plain(token.kind === 'quoted' ? token.text.toLowerCase() : name);
      });
      return joined(parts);
    }

    for (const [position, item] of scope.items.entries()) {
      if (item.isStar) for (const [name, part] of starred(item, sources, expression)) columns.set(name, part);
      else columns.set(item.name ?? `#${position}`, expression(withoutAlias(item)));
    }
    const isDistinct = scope.words.some(({ token, before }) => is(token, 'distinct') && is(before, 'select'));
    const hasLimit = scope.words.some(({ clause }) => clause === 'limit');
    const clauses = scope.words.filter(({ token, clause, isNested }) => {
      if (clause === 'from') return isNested || is(token, ...JOIN_WORDS);
      return clause !== 'select' && (clause !== 'order' || hasLimit || isDistinct) && !is(token, ';');
    });
    const groups = isDistinct || scope.words.some(({ clause }) => clause === 'group');
    const keys = groups ? [...columns.values()].filter((part) => isDistinct || !part.isAggregate) : [];
    const inputs = scope.sources.map((source) => traceSource(source).rows);
    const verb = isDistinct || clauses.length > 0 ? [plain(isDistinct ? 'distinct' : 'select')] : [];
    const rows = joined([...verb, ...inputs, expression(clauses)], keys.flatMap(allDependencies));
    const hasUnknownSource = sources.some((source) => source.columns.size === 0);
    for (const [name, part] of columns) {
      if (part.isAggregate || hasUnknownSource) columns.set(name, joined([part], allDependencies(rows)));
    }
    traces.set(scope, { columns, rows });
    return { columns, rows };
  }

  try {
    return traceBranches(outline(sql).result);
  } catch (error) {
    if (error instanceof RangeError) return undefined;
    throw error;
  }
}

function withoutAlias({ words, tokens, name }: Item): Word[] {
  if (name === undefined || isBareColumn(tokens)) return words;
  return words.slice(0, is(tokens.at(-2), 'as') ? -2 : -1);
}

/** The columns of `*` or `t.*`, after EXCLUDE, REPLACE and RENAME. */
function starred(
  { words, tokens }: Item,
  sources: { alias: string; columns: Map<string, Derivation> }[],
  expression: (words: Word[]) => Derivation,
): Map<string, Derivation> {
  const qualifier = is(tokens[1], '.') ? toIdentifier(tokens[0]) : undefined;
  let columns = new Map<string, Derivation>();
  for (const source of sources.filter(({ alias }) => (qualifier ?? alias) === alias)) {
    for (const [name, part] of source.columns) if (!columns.has(name)) columns.set(name, part);
  }
  for (let at = qualifier ? 3 : 1; at < tokens.length;) {
    const verb = toIdentifier(tokens[at]);
    const isList = is(tokens[at + 1], '(');
    const end = isList ? findClosingBracket(tokens, at + 1) : at + (verb === 'exclude' ? 2 : tokens.length);
    for (const entry of splitAtCommas(words.slice(at + (isList ? 2 : 1), end))) {
      const [first, last = ''] = [entry[0], entry.at(-1)].map((word) => toIdentifier(word?.token));
      if (verb === 'replace') columns.set(last, expression(entry.slice(0, -2)));
      else if (verb === 'rename')
        columns = new Map([...columns].map(([name, part]) => [name === first ? last : name, part]));
      else columns.delete(last);
    }
    at = end + Number(isList);
  }
  return columns;
}

function splitAtCommas(words: Word[]): Word[][] {
  const entries: Word[][] = [[]];
  let depth = 0;
  for (const word of words) {
    if (!word.subquery) depth += Number(is(word.token, '(', '[')) - Number(is(word.token, ')', ']'));
    if (depth === 0 && is(word.token, ',')) entries.push([]);
    else entries.at(-1)?.push(word);
  }
  return entries;
}
