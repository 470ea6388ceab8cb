// The columns and rows that a FROM clause yields.
import { toIdentifier } from '../tokens.js';
import { asControl, bracketed, type Derivation, joined, plain, separated, unknown } from './derivation.js';
import { lookUp } from './look-up.js';
import type { Input, Range, Source } from './model.js';
import {
  type BoundSource,
  type Column,
  emptyScope,
  type Environment,
  findColumn,
  mapColumns,
  type Relation,
  renamed,
  type Scope,
} from './relation.js';
import { traceTableFunction } from './table-functions.js';
import { asUnknownText, traceExpression } from './trace-expression.js';

/** Adds the sources to the scope. Returns the rows of each, and the joins between them. */
export function traceSources(env: Environment, scope: Scope, sources: Source[]) {
  const inputs: Derivation[] = [];
  const joins: Derivation[] = [];
  for (const [position, source] of sources.entries()) {
    const right = bindSource(env, scope, source);
    inputs.push(right.rows);
    if (position > 0) joins.push(join(env, scope, source, right));
    else [scope.sources, scope.star] = [[right], right.columns];
  }
  return { inputs, joins };
}

function join(env: Environment, scope: Scope, source: Source, right: BoundSource): Derivation {
  const has = (...kinds: string[]) => kinds.some((kind) => source.join.includes(kind));
  const isShared = ({ name }: Column) => right.columns.some((column) => column.name === name);
  const shared = has('natural') ? scope.star.filter(isShared).map(({ name }) => name) : source.using;
  const keys = shared.map((name) => {
    const sides = [scope, { ...emptyScope(), sources: [right] }].map(
      (side) =>
        lookUp({ ...side, outer: undefined }, [name], env.grammar)?.value ?? joined([name, unknown(name)]),
    );
    return { name, sides };
  });
  const isOpen = has('natural') && [...scope.sources, right].some(({ others }) => others);
  const both = { ...scope, sources: [...scope.sources, right], star: [...scope.star, ...right.columns] };
  const condition = joined([
    source.condition ? traceExpression(env, both, source.condition) : plain(),
    // USING is written as the ON that it stands for.
    ...keys.flatMap(({ sides }, at) => [at === 0 ? 'on' : 'and', separated('=', sides.map(bracketed))]),
    isOpen ? unknown() : plain(),
  ]);

  // A joined table's column also depends on how it was joined.
  const isPositional = has('positional');
  const control = asControl(
    right.rows,
    condition,
    ...(isPositional ? scope.sources.map(({ rows }) => rows) : []),
  );
  const added = mapColumns(right, (value) => joined([value, control]));
  if (has('right', 'full') || isPositional) {
    const nullable = asControl(control, ...scope.sources.map(({ rows }) => rows));
    const follow = (value: Derivation) => joined([value, nullable]);
    scope.sources = scope.sources.map((each) => mapColumns(each, follow));
    scope.star = scope.star.map(({ name, value }) => ({ name, value: follow(value) }));
    scope.merged = new Map([...scope.merged].map(([name, value]) => [name, follow(value)]));
  }
  if (!has('semi', 'anti')) {
    const merged = keys.map(({ name, sides: [first = plain(), second = plain()] }) => {
      const either = joined(['coalesce', '(', first, ',', second, ')', control]);
      return { name, value: has('full') || isPositional ? either : has('right') ? second : first };
    });
    const rest = (columns: Column[]) => columns.filter(({ name }) => !shared.includes(name));
    // DuckDB leaves a merged column in its place. The standard puts it first.
    const left =
      env.grammar === 'duckdb'
        ? scope.star.map((column) => merged.find(({ name }) => name === column.name) ?? column)
        : [...merged, ...rest(scope.star)];
    scope.sources = [...scope.sources, added];
    scope.star = [...left, ...rest(added.columns)];
    for (const { name, value } of merged) scope.merged.set(name, value);
  }
  return joined([...source.join, condition]);
}

function bindSource(env: Environment, scope: Scope, source: Source): BoundSource {
  const { input, alias, hasAlias, columnAliases } = source;
  const parts = input.kind === 'table' && !hasAlias ? input.parts : [alias];
  const qualifiers = parts.map((_, at) => parts.slice(at));
  if (input.kind === 'function')
    return {
      qualifiers,
      ...traceTableFunction(env, source, input.name, traceExpression(env, scope, input.call)),
    };
  // BigQuery reads `from orders o, o.items` as an UNNEST.
  const isPath = input.kind === 'table' && env.grammar === 'bigquery' && input.parts.length > 1;
  const array = isPath && !env.findTable(input.parts) ? lookUp(scope, input.parts, env.grammar) : undefined;
  if (isPath && array) {
    const call = joined(['unnest', '(', array.value, ...input.parts.slice(array.length), ')']);
    return { qualifiers, ...traceTableFunction(env, source, 'unnest', call) };
  }
  return { qualifiers, ...renamed(traceInput(env, scope, input), columnAliases) };
}

export function unreadRelation(env: Environment, range: Range): Relation {
  return { columns: [], others: unknown(), rows: asUnknownText(env, range) };
}

function traceInput(env: Environment, scope: Scope, input: Exclude<Input, { kind: 'function' }>): Relation {
  switch (input.kind) {
    case 'unread':
      return unreadRelation(env, input);
    case 'query':
      return env.traceQuery(input.query, scope);
    case 'pivot':
    case 'unpivot':
      return tracePivot(env, scope, input);
    default: {
      const isTemplate = input.kind === 'table' && env.parsed.tokens[input.to - 1]?.kind === 'jinja';
      const found =
        input.kind === 'cte' ? env.ctes.get(input.cte) : !isTemplate && env.findTable(input.parts);
      const relation = found || unreadRelation(env, input.kind === 'cte' ? input.suffix : input);
      return { ...relation, rows: joined([relation.rows, traceExpression(env, emptyScope(), input.suffix)]) };
    }
  }
}

function tracePivot(env: Environment, outer: Scope, input: Extract<Input, { clause: unknown }>): Relation {
  const { marks, tokens } = env.parsed;
  const source = bindSource(env, outer, input.source);
  const clause = traceExpression(
    env,
    { ...emptyScope(outer), sources: [source], star: source.columns },
    input.clause,
  );
  const named = [...marks.keys()]
    .filter((at) => at >= input.clause.from && at < input.clause.to)
    .map((at) => toIdentifier(tokens[tokens[at + 1]?.text === '.' ? at + 2 : at]) ?? '');
  const kept = source.columns.filter(({ name }) => !named.includes(name));
  const doubt = source.others ? unknown() : plain();
  if (input.kind === 'pivot') {
    // It groups by every column that it does not name.
    const rows = joined([source.rows, clause, asControl(doubt, ...kept.map(({ value }) => value))]);
    const others = { ...joined([clause, doubt, asControl(rows)]), isAggregate: true };
    return { columns: kept, others, rows };
  }
  const listed = named.map((name) => findColumn(source, name, env.grammar) ?? joined([name, unknown(name)]));
  const label = { name: input.name, value: clause };
  const values = input.values.map((name) => ({ name, value: separated('union', listed) }));
  const added = env.grammar === 'bigquery' ? [...values, label] : [label, ...values];
  return { columns: [...kept, ...added], others: source.others, rows: joined([source.rows, clause]) };
}
