import { describe, expect, it } from 'vitest';
import { checkFolderSql } from '../../../agent-image/guard/sql.js';
import { folderGraph } from '../../../agent-image/pipelines/sql-folder/folder-graph.js';
import { editBodyPart } from '../../../agent-image/sql/statements/procedures.js';
import { snowflakeDialect } from '../../../agent-image/warehouses/snowflake/dialect.js';
import { snowflakeSteps } from '../../../agent-image/warehouses/snowflake/folder-steps.js';
import { recomputeSteps } from '../../../agent-image/warehouses/snowflake/rollback/recompute.js';

const home = { database: 'D', schema: 'S' };
const define = (name: string, body: string, options = '') =>
  `create or replace procedure ${name} returns varchar ${options} as $$${body}$$;\n`;
const block = (name: string, statements: string, options = '') =>
  define(name, `begin ${statements} end;`, options);
const task = (call: string, name = 't') => `create task ${name} as ${call};\n`;
const toSteps = (files: Record<string, string>) => snowflakeSteps(new Map(Object.entries(files)), home);
const callSteps = (procedures: string, call = 'call p()') =>
  toSteps({ 'p.sql': procedures, 't.sql': task(call) }).filter(({ calls }) => calls);
const toGraph = (files: Record<string, string>) =>
  folderGraph({
    path: '.',
    steps: toSteps(files),
    home,
    grammar: 'snowflake',
    folded: snowflakeDialect.folded,
  });

describe('a CALL', () => {
  const insert = (value: string) => `insert into a select ${value}`;
  const overloads =
    block('p(n int)', `${insert('1')};`) +
    block('p(s string)', `${insert('2')};`) +
    block('p()', `${insert('3')};`);
  it.each([
    [
      'a body with no quotes',
      `create procedure p() returns int as declare n int default 4; begin ${insert(':n')}; return n; end;`,
      'call p()',
      insert('4'),
    ],
    [
      'a body in single quotes',
      `create procedure p() returns int language sql as 'begin ${insert("''x'', \\'y\\'")}; end';`,
      'CALL d.s.P()',
      insert("'x', 'y'"),
    ],
    [
      'a typed argument',
      block('p(day date)', `${insert(':day, v:day, 1::day')};`),
      "call p('2026-01-31')",
      insert("cast('2026-01-31' as date), v:day, 1::day"),
    ],
    [
      'a named argument and a default',
      block('p(a int default 1, b int default 2)', `${insert(':a, :b')};`),
      'call p(b => 5)',
      insert('1, 5'),
    ],
    [
      'a table as an argument',
      block('p(name varchar)', 'delete from identifier(:name);'),
      "call p('a')",
      'delete from a',
    ],
    [
      'variables',
      block('p(n int)', `let m := n + 1; m := m * 2; ${insert(':m')}; let done := sqlrowcount; return done;`),
      'call p(1)',
      insert('((1 + 1) * 2)'),
    ],
    ['an overload by number', overloads, 'call p(7)', insert('1')],
    ['an overload by text', overloads, "call p('7')", insert('2')],
    ['an overload by name', overloads, 'call p(s => 7)', insert('2')],
    [
      'a transaction and a handler that raises',
      block('p()', `begin transaction; ${insert('1')}; commit; exception when other then rollback; raise;`),
      'call p()',
      insert('1'),
    ],
    [
      "a task's own block",
      block('p(n int)', `${insert(':n')};`),
      'declare x int default 3; begin call p(:x); end',
      insert('3'),
    ],
    ["the owner's schema", block('o.p()', 'delete from a;'), 'call o.p()', 'delete from "D"."O"."A"'],
    [
      "the caller's schema",
      block('o.p()', 'delete from a;', 'execute as caller'),
      'call o.p()',
      'delete from a',
    ],
    [
      "its own schema under an owner's",
      block('p()', 'call o.q();') + block('o.q()', 'delete from a;', 'execute as caller'),
      'call p()',
      'delete from "D"."O"."A"',
    ],
    [
      'a schema from USE',
      `use schema o; ${block('p()', 'call q();')}${block('q()', 'delete from a;')}`,
      'call o.p()',
      'delete from "D"."O"."A"',
    ],
  ])('runs with %s', (_name, procedures, call, script) => {
    expect(callSteps(procedures, call)).toMatchObject([{ script, file: 'p.sql', task: 'D.S.T' }]);
  });

  it.each([
    [block('p()', 'if (true) then delete from a; end if;'), 'uses IF'],
    [block('p()', 'for i in 1 to 3 do delete from a; end for;'), 'uses FOR'],
    [block('p()', "execute immediate 'delete from a';"), 'runs dynamic SQL'],
    [block('p()', "delete from a; exception when other then return 'failed';"), 'can hide an error'],
    [
      block('p()', 'delete from a; exception when statement_error then null; when other then raise;'),
      'can hide an error',
    ],
    [
      block('p()', 'begin delete from a; exception when other then null; end; delete from b;'),
      'can hide an error',
    ],
    [block('p()', 'return 1; delete from a;'), 'returns before its last statement'],
    [block('p()', 'begin transaction; delete from a; rollback;'), 'uses ROLLBACK'],
    [block('p()', 'call p();'), 'calls itself'],
    [block('p()', 'use schema o; delete from a;'), 'has a USE'],
    [block('p()', 'copy into a from @landing;'), 'uses a stage'],
    [
      block('p()', 'delete from a; let n := sqlrowcount; insert into log values (:n);'),
      'uses n, whose value',
    ],
    [
      block('p()', 'let n := (select max(id) from a); delete from a; insert into a select :n;'),
      'uses n, whose value',
    ],
    [
      'create view v as select id from a; create view w as select id from v;' +
        block('p()', 'let n := (select max(id) from w); delete from a; insert into b select :n;'),
      'uses n, whose value',
    ],
    [
      'create function top() returns int as $$ select max(id) from a $$;' +
        block('p()', 'let n := top(); delete from a; insert into b select :n;'),
      'uses n, whose value',
    ],
    [
      block('p()', 'let t := current_timestamp(); insert into a select :t; delete from a where day < :t;'),
      'uses t, whose value',
    ],
    [define('p()', 'return 1', 'language javascript'), 'has LANGUAGE JAVASCRIPT'],
    [
      "create procedure p() returns int language python handler = 'a.b' imports = ('@s/a.py');",
      'has LANGUAGE PYTHON',
    ],
    [block('q()', 'delete from a;'), 'D.S.P, which no file of the pipeline defines'],
    [block('p(n int)', 'delete from a;'), 'takes the arguments of its call'],
    [
      block('p()', 'call q(current_date());') + block('q(n int)', 'null;') + block('q(s text)', 'null;'),
      'which overload',
    ],
  ])('is refused: %s', (procedures, why) => {
    expect(callSteps(procedures).at(-1)?.refusal).toContain(why);
  });

  it.each([
    'let t := current_timestamp(); insert into a select * from b where day <= :t; update mark set day = :t;',
    'let t := dateadd(day, -7, current_timestamp()); insert into a select sysdate(); delete from a where day < :t;',
  ])('runs with a time that may drift: %s', (statements) => {
    expect(callSteps(block('p()', statements)).map(({ refusal }) => refusal)).toEqual([undefined, undefined]);
  });

  it('is refused when two files define the procedure', () => {
    const steps = toSteps({
      'v1.sql': block('p()', 'null;'),
      'v2.sql': block('p()', 'null;'),
      't.sql': task('call p()'),
    });
    expect(steps.at(-1)?.refusal).toContain('both v1.sql and v2.sql');
  });

  it("gives each table one query, with a temporary table's inside it", () => {
    const steps = callSteps(
      block(
        'p()',
        'create temp table x as select 1 as id; delete from a; insert into a select id from x; drop table x; insert into b select 2;',
      ),
    );
    expect(steps).toMatchObject([
      { query: 'select id from (select 1 as id\n) as x', calls: { deletesFirst: true } },
      { script: 'insert into b select 2', calls: { follows: steps[0]?.id } },
    ]);
  });

  it('takes the query of a MERGE from its temporary table', () => {
    const merge = 'merge into a using x on a.id = x.id when not matched then insert (id) values (x.id);';
    expect(callSteps(block('p()', `create temp table x as select 1 as id; ${merge}`))).toMatchObject([
      { query: 'select 1 as id\n' },
    ]);
  });
});

describe('the graph', () => {
  const logged = (name: string, table: string, from: string) =>
    block(
      `${name}()`,
      `insert into log select 1; insert into ${table} select * from ${from}; insert into log select 2;`,
    );

  it('does not join two tasks by the log that both append to', () => {
    const graph = toGraph({
      'p.sql': logged('p', 'a', 'b') + logged('q', 'b', 'raw'),
      't.sql': task('call p()') + task('call q()', 'u'),
    });
    expect(graph.unordered).toEqual([]);
    const upstream = graph.upstream(graph.nodes.filter(({ task }) => task === 'D.S.U'));
    expect(upstream.some(({ task }) => task === 'D.S.T')).toBe(false);
  });

  it('has no cycle when a step reads what a later one writes', () => {
    const graph = toGraph({
      'p.sql': block('p()', 'insert into a select * from mark; update mark set n = 1;') + task('call p()'),
    });
    expect(graph.unordered).toEqual([]);
    expect(graph.find('d.s.t')?.name).toBe('mark');
  });

  it.each(['call p()', 'insert into a select id from fresh'])(
    'has no cycle when `%s` fills a table from a view of it',
    (body) => {
      const graph = toGraph({
        'v.sql': 'create view fresh as select id from raw except select id from a',
        'p.sql': block('p()', 'insert into a select id from fresh;') + task(body),
        'r.sql': 'create table report as select * from fresh',
      });
      expect(graph.unordered).toEqual([]);
      expect(graph.find('report')?.parents).toEqual(expect.arrayContaining(['v.sql', graph.find('a')?.id]));
    },
  );

  it('redeploys a changed function before it recomputes', () => {
    const files = (factor: number) => ({
      'f.sql': `create or replace function f(x int) returns int as $$ x * ${factor} $$;`,
      'g.sql': 'create or replace function g() returns int as $$ 1 $$;',
      't.sql': task('insert into a select f(g())'),
    });
    const [before, after] = [toGraph(files(1)), toGraph(files(2))];
    const stale = before.nodes.filter(({ relation }) => relation);
    const steps = recomputeSteps(
      home,
      { runId: 'r', path: '.', before, after, canRehearse: true },
      stale,
      '',
    );
    expect(steps.map(({ command }) => command?.split(' NONE ')[1])).toEqual([
      '-f f.sql',
      '-f f.sql',
      `-q 'execute task "D"."S"."T" await'`,
    ]);
    expect(steps[1]?.text).toContain('Redeploy the old function F');
  });

  it('puts a procedure that cannot run after the tables that it may read', () => {
    const script = define('p()', 'snowflake.execute({sqlText: "select * from a"})', 'language javascript');
    const graph = toGraph({
      'a.sql': 'create table a as select 1 as id',
      'p.sql': script + task('call p()'),
    });
    expect(graph.find('t')?.parents).toEqual(['a.sql']);
  });

  it.each([
    ['its rights', 'returns varchar', 'returns varchar execute as caller'],
    ['its handler', 'then raise;', 'then delete from a; raise;'],
    ['its transaction', 'commit;', ''],
  ])('shows a change to %s as code that is not run', (_name, from, to) => {
    const text = block(
      'p()',
      'begin transaction; insert into a select 1; commit; exception when other then raise;',
    );
    const frames = [text, text.replace(from, to)].map(
      (each) => toGraph({ 'p.sql': each + task('call p()') }).find('t')?.frame,
    );
    expect(frames[0]).not.toBe(frames[1]);
  });

  it('redeploys only the procedure that changed, and warns when its file replaces a task', () => {
    const files = (value: number) => ({
      'p.sql': block('p()', `insert into a select ${value};`) + task('call m()'),
      'm.sql': block('m()', 'call p();'),
    });
    const [before, after] = [toGraph(files(1)), toGraph(files(2))];
    const steps = recomputeSteps(
      home,
      { runId: 'r', path: '.', before, after, canRehearse: true },
      before.nodes,
      '',
    );
    expect(steps.map(({ command }) => command?.split(' NONE ')[1])).toEqual([
      '-f p.sql',
      '-f p.sql',
      `-q 'execute task "D"."S"."T" await'`,
    ]);
    expect(steps[0]?.text).toContain('a replaced task starts suspended');
  });
});

describe('a patch', () => {
  it('edits one statement of a quoted body, and escapes only what it adds', async () => {
    const file = (value: string) =>
      `${block('q()', 'select v;')}create procedure p() returns int as 'begin select v;\\n select \\'é😀\\', ${value}, ''b''; select v; end';`;
    const edit = (sql: string) => sql.replaceAll('v', "nullif(v, '\\N')");
    expect(await editBodyPart(file('v'), { procedure: 1, first: 1, last: 1 }, edit)).toBe(
      file("nullif(v, ''\\\\N'')"),
    );
  });

  const before = block('p()', "insert into a select x from b; call q(); return 'ok';");
  it("may change a body's plain statement", () => {
    expect(checkFolderSql(before, before.replace('select x', 'select y as x'))).toEqual([]);
  });

  it.each([
    ['begin ', 'begin call r(); '],
    ['call q();', 'call r();'],
    ['call q();', 'call q(); grant all on table a to role public;'],
    ['call q();', "call q(); execute immediate 'drop table a';"],
    ['call q();', 'call q(); end; $$; call r(); select $$ begin '],
    ["return 'ok';", "return 'ok'; exception when other then return 'ok';"],
    ['returns varchar', 'returns varchar execute as caller'],
    ['p()', 'r()'],
  ])('may not turn `%s` into `%s`', (from, to) => {
    expect(
      checkFolderSql(
        before,
        before.replace(from, () => to),
      ),
    ).not.toEqual([]);
  });
});
