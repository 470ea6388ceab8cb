import { DuckDBInstance } from '@duckdb/node-api';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { guessEffect } from '../../../agent-image/sql/statements/from-tokens.js';
import { readStatements } from '../../../agent-image/sql/statements/index.js';

const TABLES = ['a', 'b', 'c', 'temp'];
type Text = fc.Arbitrary<string>;

/** One of the forms, with each `<hole>` filled. */
function oneOf(forms: string[], holes: (name: string) => Text): Text {
  const fill = (piece: string, at: number) => (at % 2 ? holes(piece) : fc.constant(piece));
  return fc.oneof(
    ...forms.map((form) => fc.tuple(...form.split(/<(\w+)>/).map(fill)).map((all) => all.join(''))),
  );
}

/** Every query has the one column `x`. A CTE may hide a table. */
function generate(hole: string, depth: number): Text {
  const holes = (name: string) => generate(name, name === 'query' ? depth - 1 : depth);
  const forms: Record<string, string[]> = {
    bare: TABLES,
    table: ['<bare>', 'main.<bare>', 'memory . main.<bare>', '"<bare>"', '/* from /* ; */ c */ <bare>'],
    source: ['<table>', "'<bare>'", "query_table('<bare>')", '(<query>)', '(<query>)'],
    query:
      depth <= 0
        ? ['select x from <table>', 'from <table>', "select 1 as x -- it's from c\r", 'table <table>']
        : [
            'select p.x from <source> p, <source> q',
            'select x from (<source> p join <source> q using (x))',
            'from p: <table> semi join <source> q on p.x is distinct from q.x select p.x',
            'select x from <source> where x in (<query>) order by x, 1',
            "select extract(year from date '2020-01-01' + (select max(x) from <source>)::int) as x",
            'select [(select min(x) from <source>), 1][1] as x',
            'select p.x from <source> p, lateral (<query>) q',
            'select count(*) as x from (pivot <table> on x using count(*))',
            'select count(*) as x from (describe <table>)',
            'select x from <table> using sample 5',
            '(<query>) union all (<query>)',
            'with <bare> as (<query>) select x from <source>',
            'with <bare> (x) as materialized (<query>) select x from <source> union from <source>',
            'with recursive <bare> as (from <table> union select x from <table>) from <source>',
          ],
    statement: [
      '<query>',
      'create or replace table <table> as <query>',
      'create table made (x) as <query>',
      'insert into <table> <query>',
      'insert into <table> by name (<query>) returning x',
      'with <bare> as (<query>) insert into <table> from <source>',
      'update <table> t set x = t.x + 1 from <source> s',
      'delete from <table> t using <source> s, <source> r',
      'delete from <table> where exists (<query>)',
      'merge into <table> t using <source> s on false when not matched then insert values (s.x)',
      'explain analyze insert into <table> <query>',
      'set variable n = (select max(x) from <source>)',
      'truncate <table>',
      'drop table <table>',
      'alter table <table> rename to made',
      'alter table <table> add column y int',
    ],
  };
  return oneOf(forms[hole] ?? [], (name) => fc.constant(name).chain(holes));
}

it('reports every table that DuckDB needs or changes, with the tree and without it', async () => {
  const instance = await DuckDBInstance.create(':memory:', { threads: '1', enable_external_access: 'false' });
  const db = await instance.connect();
  for (const table of TABLES) await db.run(`create table ${table} as select 1 as x`);
  const succeeds = (sql: string) => db.run(sql).then(Boolean, () => false);
  const contents = (table: string) =>
    db.runAndReadAll(`from main.${table}`).then((result) => JSON.stringify(result.getRowsJson()), String);
  async function rolledBack<T>(work: () => Promise<T>): Promise<T> {
    await db.run('begin');
    return work().finally(() => db.run('rollback'));
  }
  const counts = { ran: 0, known: 0 };

  const property = fc.asyncProperty(generate('statement', 3), async (sql) => {
    const changed = await rolledBack(async () => {
      if (!(await succeeds(sql))) return undefined;
      const found: string[] = [];
      for (const table of TABLES) if ((await contents(table)) !== '[[1]]') found.push(table);
      return found;
    });
    if (!changed) return;
    const needed: string[] = [];
    for (const table of TABLES)
      if (!(await rolledBack(() => succeeds(`drop table ${table}; ${sql}`)))) needed.push(table);

    const [statement, ...others] = readStatements(sql, 'duckdb');
    expect(others).toEqual([]);
    for (const effect of [statement, guessEffect(statement?.tokens ?? [], 'duckdb')]) {
      const [reads = [], writes = []] = [effect?.reads, effect?.writes].map((names) =>
        names?.map(({ parts }) => parts.at(-1)),
      );
      expect(writes).toEqual(expect.arrayContaining(changed));
      expect([...reads, ...writes]).toEqual(expect.arrayContaining(needed));
    }
    counts.ran++;
    counts.known += Number(!statement?.isUnknown);
  });
  const numRuns = 200;
  await fc.assert(property, { seed: 7, numRuns });
  db.closeSync();
  expect(counts.ran).toBeGreaterThan(numRuns * 0.8);
  expect(counts.known).toBeGreaterThan(counts.ran / 3);
});
