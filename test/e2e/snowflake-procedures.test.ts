import { afterAll, beforeAll, expect, it } from 'vitest';
import { splitScript } from '../../agent-image/warehouses/snowflake/sql/statements.js';
import type { Proof } from '../../lib/contracts/proof.js';
import { literal } from '../../lib/warehouses/snowflake/names.js';
import { tempRepo } from '../support/repo.js';
import { grantRepairAccess, type Snowflake, startSnowflake } from '../support/snowflake.js';
import { runCounted, runNamed } from '../support/snowflake-run.js';

const task = (name: string, body: string) =>
  `create or replace task ${name} warehouse = compute_wh as ${body};\n`;
const FILES = {
  CODEOWNERS: 'procedures/purge.sql @acme/depot\n',
  'tables.sql': ['weights', 'rates', 'fees', 'archive']
    .map((name) => `create table if not exists ${name} (id int, amount int);\n`)
    .join(''),
  'procedures/load.sql': `create or replace procedure raw.load(label varchar) returns varchar language sql as
$$ begin insert into marts.archive select id, weight from letters; end; $$;

create or replace procedure raw.load(since int, kind varchar default 'box') returns varchar language sql as '
begin
  truncate table marts.weights;
  insert into marts.weights select id, weight as amount from parcels where id >= :since and :kind in (''box'', \\'bag\\');
  return ''done'';
end';
`,
  'procedures/main.sql': `create or replace procedure main() returns varchar language sql as
$$
begin
  begin transaction;
  call raw.load(0);
  insert overwrite into fees select id, weights.amount * rates.amount as amount from weights join rates using (id);
  commit;
exception when other then rollback; raise;
end;
$$;`,
  'procedures/purge.sql': `create or replace procedure purge() returns varchar language sql as
$$ begin if (day(current_date()) > 0) then delete from archive where expired; end if; end; $$;`,
  'tasks/a_rates.sql': task(
    'fill_rates',
    'insert overwrite into rates select id, price as amount from raw.prices',
  ),
  'tasks/b_nightly.sql': task('nightly', 'call main()') + task('noon', 'call raw.load(since => 0)'),
  'tasks/c_letters.sql': task('letters', "call raw.load('all')") + task('purging', 'call purge()'),
};

let server: Snowflake;
let env: NodeJS.ProcessEnv;
beforeAll(async () => {
  server = await startSnowflake();
  const rows = Array.from({ length: 30 }, (_, n) => `(${n}, ${(n * 31) % 97})`).join();
  await server.admin([
    'create database depot',
    'create schema raw',
    `create table parcels as select * from (values ${rows}) as t (id, weight)`,
    'create table letters as select id, 1 as weight from parcels',
    'create table prices as select id, 2 as price from parcels',
    'create schema marts',
    ...Object.entries(FILES).flatMap(([file, text]) => (file.endsWith('.sql') ? splitScript(text) : [])),
    ...['fill_rates', 'nightly', 'letters'].map((name) => `standin run task ${name}`),
  ]);
  env = {
    MIDWATCH_SNOWFLAKE_ACCOUNT: server.account,
    MIDWATCH_SNOWFLAKE_URL: server.url,
    MIDWATCH_SNOWFLAKE_KEY: await grantRepairAccess(server, ['DEPOT']),
  };
  await server.admin('grant database role snowflake.usage_viewer to role midwatch_repair');
});
afterAll(() => server.close());

it("measures a change to a procedure's statement, and builds only what it reaches", async () => {
  const mail = `create procedure mail() returns int language javascript as $$ run('select * from fees') $$;`;
  const repo = tempRepo({ ...FILES, 'mail.sql': mail + task('mailing', 'call mail()') });
  const base = repo.git('rev-parse', 'HEAD');
  const head = repo.commit({ 'procedures/main.sql': FILES['procedures/main.sql'].replace(' * ', ' + ') });
  const args = ['check', repo.dir, '--base', base, '--head', head, '--warehouse', 'snowflake:depot.marts'];
  const { report, built, cloned } = await runCounted<Proof>(server, env, args);
  expect(report.verdict).toBe('needs_human');
  expect(report.unchecked.join()).toContain('DEPOT.MARTS.MAIL has LANGUAGE JAVASCRIPT');
  expect(report.tables).toMatchObject([{ name: 'fees', rows: { changed: 30 } }]);
  // Two tasks fill `weights`. Only the changed table is built on both sides.
  expect(built).toEqual(['fees', 'fees', 'rates', 'weights', 'weights']);
  expect(cloned).toEqual(['fees', 'parcels', 'prices', 'rates', 'weights']);
});

async function check(files: Record<string, string>, edits: Record<string, string>): Promise<Proof> {
  const repo = tempRepo(files);
  const range = ['--base', repo.git('rev-parse', 'HEAD'), '--head', repo.commit(edits)];
  const args = ['check', repo.dir, ...range, '--warehouse', 'snowflake:depot.marts'];
  return (await runCounted<Proof>(server, env, args)).report;
}

it('does not pass a step that now runs before the one that fills its input', async () => {
  const [fill, read] = [
    'insert overwrite into rates select id, price + 1 as amount from raw.prices;',
    'insert overwrite into fees select id, amount from rates;',
  ];
  const file = (statements: string) => ({
    'p.sql': `create procedure p() returns int as $$ begin delete from archive; ${statements} end; $$;${task('t', 'call p()')}`,
  });
  const report = await check(file(fill + read), file(read + fill));
  expect(report.unchecked.join()).toContain('fees now reads rates before the same run writes it');
  // It gets production's rates, and not those that the base's build left.
  expect(report.tables.find(({ name }) => name === 'fees')).toMatchObject({ rows: { changed: 30 } });
});

it('builds a task that reads a changed table through a view that no file defines', async () => {
  await server.admin('create view marts.all_rates as select id, amount from marts.rates');
  const files = (amount: string) => ({
    'a.sql': task('a', 'insert overwrite into fees select id, amount from all_rates'),
    'b.sql': task('b', `insert overwrite into rates select id, ${amount} as amount from raw.prices`),
  });
  const report = await check(files('price'), files('price + 1'));
  expect(report.tables.find(({ name }) => name === 'fees')).toMatchObject({ rows: { changed: 30 } });
});

it('repairs the overload that two tasks reach, inside its quotes, and builds only what the failure reaches', async () => {
  await server.admin('alter table raw.parcels rename column weight to grams');
  const started_at = new Date().toISOString();
  expect(await server.admin('standin run task nightly')).toEqual([['FAILED']]);
  const repo = tempRepo(FILES);
  const { report, built, cloned } = await runNamed(server, env, repo, 'depot.marts', {
    node: 'DEPOT.MARTS.NOON',
    started_at,
  });
  expect(report).toMatchObject({ outcome: 'pull_request', verdict: 'pass', is_partial_build: true });
  expect(repo.git('diff', '--name-only', 'HEAD', report.branch ?? '')).toBe('procedures/load.sql');
  expect(repo.git('show', `${report.branch}:procedures/load.sql`)).toBe(
    FILES['procedures/load.sql'].replace('weight as amount', 'grams as amount').trim(),
  );
  const deploys = report.proof?.rollback.filter(({ command }) => command?.includes(' -f '));
  expect(deploys).toMatchObject([
    {
      purpose: 'prepare',
      text: expect.stringContaining('Merging does not change the procedure DEPOT.RAW.LOAD(INT, VARCHAR)'),
    },
    {
      text: expect.stringContaining('Redeploy the old procedure'),
      command: expect.stringMatching(/-f procedures\/load.sql$/),
    },
  ]);
  expect([...new Set(built)]).toEqual(['fees', 'weights']);
  expect([...new Set(cloned)]).toEqual(['fees', 'parcels', 'rates', 'weights']);
});

it("gives the history's error, the failing statement and the owner of a task that it cannot run", async () => {
  const error_message = "SQL compilation error: invalid identifier 'EXPIRED'";
  const wrapped = `Uncaught exception of type 'STATEMENT_ERROR' on line 1 at position 40 : ${error_message}`;
  const history = [
    {
      query_id: 'q1',
      session_id: 7,
      task: 'DEPOT.MARTS.PURGING',
      state: 'FAILED',
      query_text: 'call purge()',
      error_message: wrapped,
    },
    { query_id: 'q2', session_id: 7, query_text: 'delete from archive where expired', error_message },
    { query_id: 'q3', session_id: 8, query_text: 'select expired from archive', error_message, days_ago: 0 },
  ];
  await server.admin(`set mock history = ${literal(JSON.stringify(history))}`);
  const { report, built, cloned } = await runNamed(server, env, tempRepo(FILES), 'depot.marts', {
    node: 'purging',
  });
  expect(report).toMatchObject({
    outcome: 'escalate',
    owner: '@acme/depot',
    symptom: { file: 'procedures/purge.sql' },
  });
  for (const text of [wrapped, '`delete from archive where expired`', 'DEPOT.MARTS.PURGE uses IF.'])
    expect(report.root_cause).toContain(text);
  expect([...built, ...cloned]).toEqual([]);
});
