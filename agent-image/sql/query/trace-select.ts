// The columns and rows of one SELECT.
import { is, toIdentifier } from '../tokens.js';
import { asControl, type Derivation, directRefs, joined, plain, unknown } from './derivation.js';
import { lookUp } from './look-up.js';
import type { Item, Range, Select, Star } from './model.js';
import {
  type Column,
  emptyScope,
  type Environment,
  findSource,
  mapColumns,
  type Relation,
  type Scope,
} from './relation.js';
import { makesRows } from './table-functions.js';
import { asUnknownText, traceExpression } from './trace-expression.js';
import { traceSources } from './trace-sources.js';

/** Some columns of a select list. `rows` is what they do to the set of rows. */
type Listed = Pick<Relation, 'columns' | 'others'> & { rows?: Derivation };

const LATE_CLAUSES = ['group', 'having', 'qualify', 'distribute', 'cluster', 'sort'];
const LIMITS = ['limit', 'offset', 'fetch'];

export function traceSelect(env: Environment, select: Select, outer?: Scope): Relation {
  const scope = { ...emptyScope(outer), windows: select.windows };
  const { inputs, joins } = traceSources(env, scope, select.sources);
  const hasLateralAliases = env.grammar !== 'postgresql' && env.grammar !== 'bigquery';
  scope.aliasRule = hasLateralAliases ? 'last' : 'hidden';
  const where = select.clauses.find(({ keyword }) => keyword === 'where');
  // After a comma, WHERE is the join's condition.
  const isCrossed = select.sources.some(
    ({ join, input }) => /,|cross/.test(join.join(' ')) && input.kind !== 'function',
  );
  if (where && isCrossed) followFilter(scope, traceExpression(env, withItems(env, scope, select), where));

  const lists = traceItems(env, scope, select);
  const columns = lists
    .flatMap((list) => list.columns)
    .map(({ name, value }, at) => ({ name: name || `#${at}`, value }));
  const open = lists.flatMap((list) => list.others ?? []);
  const others = open.length > 0 ? joined(open) : undefined;
  const outputs = [...columns.map(({ value }) => value), ...open];

  const traceClause = (clause: Range, keyword: string) => {
    const isLate = LATE_CLAUSES.includes(keyword);
    const isFirst = keyword === 'order' || (isLate && env.grammar === 'bigquery');
    const aliasRule = isFirst ? 'first' : isLate ? 'shared' : scope.aliasRule;
    const value = traceExpression(env, { ...scope, aliasRule }, clause);
    const hasOrdinals = keyword === 'group' || keyword === 'order';
    const positions = hasOrdinals ? findOrdinals(env, clause) : [];
    const isAll = hasOrdinals && is(env.parsed.tokens[clause.from + 2], 'all');
    const keys = outputs.filter((output, at) =>
      isAll
        ? keyword === 'order' || !output.isAggregate
        : positions.includes(at + 1) || (others && positions.length > 0),
    );
    return joined([value, asControl(...keys)]);
  };
  const clauses = new Map(
    select.clauses.map((clause) => [clause.keyword, traceClause(clause, clause.keyword)]),
  );
  const modifiers = traceClause(select.modifiers, 'order');
  const isDistinct = modifiers.pieces.includes('distinct');
  const order = clauses.get('order');
  const picksByOrder =
    isDistinct || modifiers.pieces.includes('top') || LIMITS.some((each) => clauses.has(each));
  const filters = [...clauses]
    .filter(([keyword]) => keyword !== 'window' && (keyword !== 'order' || picksByOrder))
    .map(([, value]) => value);
  const expansions = lists.flatMap((list) => list.rows ?? []);
  const hasVerb = modifiers.pieces.length + joins.length + filters.length + expansions.length > 0;
  const inputOrder = asControl(...scope.sources.map((source) => source.order));
  const rows = joined([
    modifiers.pieces.length > 0 ? modifiers : hasVerb ? 'select' : plain(),
    ...inputs,
    ...joins,
    ...filters,
    ...expansions,
    isDistinct ? asControl(...outputs) : plain(),
    picksByOrder ? inputOrder : plain(),
    select.isOpaque ? asUnknownText(env, select) : plain(),
  ]);

  const group = clauses.get('group');
  const keys = new Set(group && asControl(group).controls);
  const acrossRows = asControl(rows, inputOrder);
  const passedOrder = order ?? (inputOrder.controls.length > 0 ? inputOrder : undefined);
  return mapColumns({ columns, others, rows, order: passedOrder }, (value) => {
    // What reads more than the keys of its group is an aggregate, whatever its function is called.
    const isAggregate = value.isAggregate || (group && directRefs(value).some((ref) => !keys.has(ref)));
    const whole = isAggregate ? { ...joined([value, acrossRows]), isAggregate } : value;
    return select.isOpaque ? joined([whole, unknown()]) : whole;
  });
}

/** Makes the columns of each later source depend on a filter. */
function followFilter(scope: Scope, filter: Derivation): void {
  const control = asControl(filter);
  const first = new Set(scope.sources[0]?.columns.map(({ value }) => value));
  const follow = (value: Derivation) => (first.has(value) ? value : joined([value, control]));
  scope.sources = scope.sources.map((source, at) => (at === 0 ? source : mapColumns(source, follow)));
  scope.star = scope.star.map(({ name, value }) => ({ name, value: follow(value) }));
}

function withItems(env: Environment, scope: Scope, select: Select): Scope {
  const copy = { ...scope, aliases: new Map() };
  if (scope.aliasRule !== 'hidden') traceItems(env, copy, select);
  return copy;
}

function traceItems(env: Environment, scope: Scope, { items }: Select): Listed[] {
  return items.map((item) => {
    const list = item.star ? traceStar(env, scope, item, item.star) : traceItem(env, scope, item);
    for (const { name, value } of list.columns) {
      const earlier = scope.aliases.get(name);
      const isAlias = !item.star || item.star.replaced.has(name) || item.star.renamed.size > 0;
      if (isAlias) scope.aliases.set(name, earlier ? joined([earlier, 'union', value]) : value);
    }
    return list;
  });
}

function traceItem(env: Environment, scope: Scope, { value: range, names }: Item): Listed {
  const { tokens } = env.parsed;
  const value = traceExpression(env, scope, range);
  const calls = tokens
    .slice(range.from, range.to)
    .flatMap((token, at) =>
      is(tokens[range.from + at + 1], '(') && !is(tokens[range.from + at - 1], 'from', 'join', 'in')
        ? (toIdentifier(token) ?? [])
        : [],
    );
  const isExpanded = env.grammar !== 'bigquery' && env.grammar !== 'snowflake';
  // DuckDB's `range` and Spark's `flatten` return one list here.
  const isList = (name: string) =>
    env.grammar !== 'postgresql' && /^(range|generate_series|flatten)$/.test(name);
  const rows = isExpanded && calls.some((name) => makesRows(name) && !isList(name)) ? value : undefined;
  // COLUMNS() yields a column for each match, and the UNNEST of a struct one for each field.
  if (calls.includes('columns') || (rows && names.length === 0)) return { columns: [], others: value, rows };
  return { columns: (names.length > 0 ? names : ['']).map((name) => ({ name, value })), rows };
}

function traceStar(env: Environment, scope: Scope, item: Item, star: Star): Listed {
  if (item.value.isOpaque) return { columns: [], others: asUnknownText(env, item) };
  const { columns, others } = findStarColumns(env, scope, star.qualifier);
  const has = (name: string) => columns.some((column) => column.name === name);
  const replace = (name: string) => {
    const replacement = star.replaced.get(name);
    return replacement && traceExpression(env, scope, replacement);
  };
  const absent = [...star.excluded, ...star.replaced.keys(), ...star.renamed.keys()].filter(
    (name) => !has(name),
  );
  const unlisted = absent.flatMap((name): Column[] =>
    others && !star.excluded.includes(name) ? [{ name, value: others }] : [],
  );
  return {
    columns: [...columns, ...unlisted]
      .filter(({ name }) => !star.excluded.includes(name))
      .map(({ name, value }) => ({ name: star.renamed.get(name) ?? name, value: replace(name) ?? value })),
    others,
    rows: others || absent.length === 0 ? undefined : joined(absent.flatMap((name) => [name, unknown(name)])),
  };
}

function findStarColumns(env: Environment, scope: Scope, qualifier: string[]): Listed {
  if (qualifier.length === 0) {
    const open = scope.sources.flatMap(({ others }) => others ?? []);
    return { columns: scope.star, others: open.length > 0 ? joined(open) : undefined };
  }
  const source = findSource(scope, qualifier);
  if (source) return { columns: source.columns, others: source.others };
  return { columns: [], others: lookUp(scope, qualifier, env.grammar)?.value ?? unknown() };
}

/** The numbers that stand alone in a list. */
function findOrdinals({ parsed: { tokens } }: Environment, { from, to }: Range): number[] {
  return tokens
    .slice(from, to)
    .filter(({ kind }, at) => kind === 'number' && is(tokens[from + at - 1], 'by', ',', '('))
    .map(({ text }) => Number(text));
}
