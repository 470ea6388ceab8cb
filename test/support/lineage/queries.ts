// Generates valid queries over three tables of integers. Names repeat on purpose, so that scoping matters.
import fc from 'fast-check';
import type { Grammar } from '../../../agent-image/sql/parser.js';

export const TABLES: Record<string, string[]> = {
  t1: ['k', 'a', 'b', 'c'],
  t2: ['k', 'b', 'd'],
  t3: ['k', 'e', 'f', 'a'],
};
const NAMES = ['a', 'b', 'c', 'd', 'e', 'f', 'x', 'y', 'z'];

interface Query {
  sql: string;
  columns: string[];
}
type Judge = 'sqlglot' | 'duckdb';
type Catalog = Record<string, string[]>;
type Option<T> = (() => T) | false;

/** sqlglot pairs UNION BY NAME by position, and misreads a list of aliases on a table, so it is given neither. */
export function sampleQueries(grammar: Grammar, judge: Judge, count: number, seed: number): string[] {
  const choices = fc.sample(fc.noBias(fc.infiniteStream(fc.nat(9999))), { seed, numRuns: count });
  return choices.map((stream) => generate(grammar, judge, (size) => (stream.next().value ?? 0) % size));
}

function generate(grammar: Grammar, judge: Judge, below: (size: number) => number): string {
  const on = (...grammars: Grammar[]) => grammars.includes(grammar);
  const pick = (list: string[]) => list[below(list.length)] ?? '';
  const shuffled = (list: string[]) =>
    list
      .map((name) => ({ name, rank: below(1000) }))
      .sort((a, b) => a.rank - b.rank)
      .map(({ name }) => name);
  function oneOf<T>(first: () => T, ...rest: Option<T>[]): T {
    const options = [first, ...rest].filter((option) => option !== false);
    return (options[below(options.length)] ?? first)();
  }
  const comment = () => pick(['', '', '', '/* from a, */ ', '-- union\n']);
  let serial = 0;

  function scalar(columns: string[], depth = 2): string {
    if (depth === 0 || below(3) === 0) return pick(columns);
    const next = () => scalar(columns, depth - 1);
    return oneOf(
      () => `(${next()} ${pick(['+', '-'])} ${next()})`,
      () => `coalesce(${next()}, ${next()}, 0)`,
      () => `case when ${next()} > ${next()} then ${next()} else 1 end`,
      () => `case when ${next()} is distinct from ${next()} then 1 end`,
      () => `case when ${next()} between 1 and ${next()} or ${next()} in (2, ${next()}) then 2 else 3 end`,
      () => `cast(${next()} as ${on('bigquery') ? 'int64' : 'int'})`,
      () => `greatest(${next()}, /* ${pick(NAMES)}, */ nullif(${next()}, 2))`,
      on('duckdb') && (() => `list_transform([${next()}], v -> v + ${pick(columns)})[1]`),
      on('duckdb') && (() => `struct_pack(a := ${next()}).a`),
      on('snowflake') && (() => `iff(${next()} > 1, object_construct('a', ${next()}):a::int, 0)`),
      on('bigquery') && (() => `[${next()}, ${next()}][offset(0)]`),
      on('databricks') && (() => `transform(array(${next()}), v -> v + ${pick(columns)})[0]`),
      on('postgresql') && (() => `(array[${next()}, ${next()}])[1]::int`),
    );
  }

  function source(catalog: Catalog, depth: number): Query & { alias: string } {
    const alias = `s${serial++}`;
    const name = pick(Object.keys(catalog));
    const table = { sql: name, columns: catalog[name] ?? [] };
    const inner = depth > 0 && below(3) === 0 ? query(catalog, depth - 1) : undefined;
    const { sql, columns } = inner ? { ...inner, sql: `(${inner.sql})` } : table;
    if (on('bigquery') || (judge === 'sqlglot' && !inner) || below(6) > 0)
      return { sql: `${sql} ${pick(['as ', ''])}${alias}`, columns, alias };
    const names = shuffled([...NAMES, 'k']).slice(0, columns.length);
    return { sql: `${sql} as ${alias} (${names.join(', ')})`, columns: names, alias };
  }

  /** `columns` are all the ways to spell a column. */
  function from(catalog: Catalog, depth: number) {
    const left = source(catalog, depth);
    const qualified = ({ alias, columns }: typeof left) => columns.map((name) => `${alias}.${name}`);
    if (below(2) === 0) return { sql: left.sql, columns: [...left.columns, ...qualified(left)], left };
    const right = source(catalog, depth);
    const shared = left.columns.filter((name) => right.columns.includes(name));
    const unique = [...left.columns, ...right.columns].filter((name) => !shared.includes(name));
    const columns = [...unique, ...qualified(left), ...qualified(right)];
    const join = `${left.sql} ${pick(['', 'inner', 'left', 'right', 'full outer'])} join ${right.sql}`;
    const equal = `${pick(qualified(left))} = ${pick(qualified(right))}`;
    const [key] = shared;
    const element = `e${serial++}`;
    const pair = `${pick(qualified(left))}, ${pick(qualified(left))}`;
    const expanded = {
      duckdb: `, unnest([${pair}]) as ${element} (value)`,
      postgresql: ` cross join lateral unnest(array[${pair}]) as ${element} (value)`,
      snowflake: `, lateral flatten(input => array_construct(${pair})) ${element}`,
      databricks: ` lateral view explode(array(${pair})) ${element} as value`,
      bigquery: ` cross join unnest([${pair}]) as ${element}`,
    }[grammar];
    return oneOf(
      () => ({ sql: `${join} on ${equal}`, columns, left }),
      () => ({ sql: `${left.sql}, ${right.sql}`, columns, left }),
      key !== undefined && (() => ({ sql: `${join} using (${key})`, columns: [...columns, key, key], left })),
      () => ({
        sql: left.sql + expanded,
        columns: [...qualified(left), on('bigquery') ? element : `${element}.value`],
        left,
      }),
    );
  }

  function select(catalog: Catalog, depth: number, wanted?: string[]): Query {
    const { sql: sources, columns, left } = from(catalog, depth);
    const names = wanted ?? shuffled(NAMES).slice(0, 2 + below(3));
    const own = columns.filter((name) => name.includes('.'));
    const value = () => scalar(columns);
    const where = below(3) === 0 ? ` where ${value()} > 1` : '';
    const list = (item: (at: number) => string) =>
      names.map((name, at) => `${item(at)} as ${name}`).join(', ');
    const build = (items: string, tail = '') => ({
      sql: `select ${comment()}${items} ${comment()}from ${sources}${where}${tail} ${comment()}`,
      columns: names,
    });
    const subquery = () => {
      const inner = source(catalog, 0);
      const test = `${inner.alias}.${pick(inner.columns)} = ${pick(own)}`;
      return `(select max(${pick(inner.columns)}) from ${inner.sql} where ${test})`;
    };
    const aggregate = () =>
      oneOf(
        () => `${pick(['sum', 'min', 'count'])}(${value()})`,
        () => 'count(*)',
        on('duckdb', 'postgresql', 'databricks') && (() => `max(${value()}) filter (where ${value()} > 1)`),
        on('duckdb', 'postgresql') && (() => `(array_agg(${pick(own)} order by ${own.join(', ')}))[1]`),
        on('snowflake') && (() => `get(array_agg(${value()}) within group (order by ${value()}), 0)`),
      );
    const window = () => `partition by ${pick(own)} order by ${pick(own)}`;
    const [dropped = '', replaced = ''] = shuffled(left.columns);
    const except = on('duckdb', 'snowflake') ? 'exclude' : 'except';
    return oneOf(
      () => build(list(value)),
      () => build(`distinct ${list(value)}`),
      () => build(list((at) => (at === 0 ? subquery() : value()))),
      () =>
        build(
          list((at) => (at === 0 ? value() : aggregate())),
          ` group by ${on('postgresql') ? 1 : pick(['1', 'all'])}`,
        ),
      () => build(list((at) => (at === 0 ? `sum(${value()}) over (${window()})` : value()))),
      !on('snowflake') &&
        (() =>
          build(
            list((at) => (at === 0 ? 'rank() over w' : value())),
            ` window w as (${window()})`,
          )),
      !on('postgresql') && (() => build(list(value), ` qualify rank() over (${window()}) = 1`)),
      !on('postgresql', 'bigquery') &&
        !own.some((name) => name.endsWith('.x')) &&
        !wanted &&
        (() => ({ ...build(`${value()} as x, x + ${value()} as y`), columns: ['x', 'y'] })),
      !wanted && (() => ({ ...build(`${left.alias}.*`), columns: left.columns })),
      !wanted &&
        !on('postgresql') &&
        left.columns.length > 2 &&
        (() => ({
          ...build(
            `${left.alias}.* ${except} (${dropped})${on('databricks') ? '' : ` replace (${value()} as ${replaced})`}`,
          ),
          columns: left.columns.filter((name) => name !== dropped),
        })),
    );
  }

  function query(catalog: Catalog, depth: number): Query {
    const first = select(catalog, depth);
    if (below(4) > 0) return first;
    const suffix = on('bigquery') ? ' distinct' : '';
    const operator = pick([
      'union all',
      'union all',
      `union${suffix}`,
      `except${suffix}`,
      `intersect${suffix}`,
    ]);
    const second = select(catalog, depth, shuffled(first.columns));
    const byName = judge === 'duckdb' && operator === 'union all' && below(2) === 0 ? ' by name' : '';
    return { sql: `${first.sql} ${operator}${byName} ${second.sql}`, columns: first.columns };
  }

  const catalog = { ...TABLES };
  const ctes = Array.from({ length: below(3) }, (_, at) => {
    const { sql, columns } = query(catalog, 1);
    const names =
      !on('bigquery') && below(4) === 0 ? shuffled([...NAMES, 'k']).slice(0, columns.length) : undefined;
    catalog[`c${at}`] = names ?? columns;
    return `c${at}${names ? ` (${names.join(', ')})` : ''} as (${sql})`;
  });
  return `${ctes.length > 0 ? `with ${ctes.join(', ')} ` : ''}${query(catalog, 1).sql}`;
}
