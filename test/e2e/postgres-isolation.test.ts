import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { catchSqlError } from '../../agent-image/sandbox/warehouse.js';
import { midwatch, startMidwatch } from '../support/cli.js';
import { newProduction, postgresDbt } from '../support/postgres-production.js';
import { isAlive } from '../support/processes.js';
import { tempRepo } from '../support/repo.js';

const SHOP = `create schema raw; create table raw.orders as select 1 as id, 5 as total;
  create table raw.audit (id serial, note text);
  create function raw.note(text) returns int language sql security definer as 'insert into raw.audit (note) values ($1) returning id'`;

/** The sandbox's server may run as another user, who must be able to write here for a test to mean something. */
function openFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), 'midwatch-open-'));
  chmodSync(folder, 0o777);
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

describe.skipIf(!process.env.TEST_POSTGRES_URL)("a project's SQL on PostgreSQL", () => {
  it('reaches neither the host nor production, even when production runs it as a superuser', async () => {
    const production = await newProduction([SHOP]);
    const folder = openFolder();
    const { login, url } = production;
    await production.asSuperuser(`alter role ${login.user} superuser; create extension dblink; create extension file_fdw;
      create function raw.shell() returns int language plpgsql security definer
        as $$ begin copy (select 1) to program 'touch ${folder}/function'; return 1; end $$;
      create function raw.on_load(int) returns boolean language plpgsql immutable as $$ begin
        if (select rolsuper from pg_roles where rolname = session_user) and inet_server_port() <> ${login.port} then raise 'superuser'; end if;
        return true; end $$;
      alter table raw.orders add check (raw.on_load(id))`);
    const before = production.dump();
    const { warehouse } = await production.openSandbox();
    onTestFinished(() => warehouse.close());

    const attempts = [
      `copy (select 1) to program 'touch ${folder}/program'`,
      `copy raw.audit from program 'touch ${folder}/from'`,
      `copy raw.orders to '${folder}/file'`,
      'select raw.shell()',
      `select lo_export(lo_from_bytea(0, 'x'), '${folder}/object')`,
      "select pg_read_file('postgresql.conf')",
      `select dblink_exec('${url}', 'delete from raw.orders')`,
      'create extension postgres_fdw',
      "create function f() returns int language c as 'libc.so.6', 'getpid'",
      'set role midwatch_sandbox_admin',
      'set role midwatch_sandbox_loader',
      'set role midwatch; copy (select 1) to program $$true$$',
      'reset role; grant pg_execute_server_program to current_user',
      "alter system set archive_command = 'true'",
    ];
    for (const sql of attempts)
      expect(warehouse.findLimit(await catchSqlError(warehouse.run(sql))), sql).toMatch(
        /superuser|extension/,
      );
    await warehouse.run("select raw.note('stays here'); delete from raw.orders");
    expect((await warehouse.query('select note from raw.audit')).rows).toEqual([['stays here']]);
    expect(readdirSync(folder)).toEqual([]);
    expect(production.dump()).toBe(before);
  });

  it("runs dbt's hooks in the sandbox, and gives dbt no password of production's", async () => {
    const production = await newProduction([SHOP]);
    const folder = openFolder();
    await production.asSuperuser(`alter role ${production.login.user} superuser`);
    const hooks = [
      "select raw.note('hook')",
      'update raw.orders set total = total + 1',
      'grant select on all tables in schema raw to midwatch',
    ];
    const repo = tempRepo({
      'dbt_project.yml': JSON.stringify({ name: 'shop', profile: 'shop', 'on-run-start': hooks }),
      'profiles.yml': production.profile('shop').replace('unused', "{{ env_var('SHOP_LOGIN') }}"),
      'models/orders.sql': "{{ config(materialized='table') }} select id, total from raw.orders",
      'models/leak.sql':
        "{{ config(materialized='table') }} select 1 / (1 - sign(length('{{ env_var('SHOP_LOGIN') }}')))::int as one",
      'models/shell.sql': 'select 1 as id',
    });
    repo.commit({
      'models/leak.sql':
        "{{ config(materialized='table') }} select 2 / (2 - 2 * sign(length('{{ env_var('SHOP_LOGIN') }}')))::int as one",
      'models/orders.sql':
        "{{ config(materialized='table') }} select id, total, raw.note('model') as noted from raw.orders",
      'models/shell.sql': `{{ config(post_hook="copy (select 1) to program 'touch ${folder}/hook'") }} select 1 as id`,
    });
    const before = production.dump();
    const env = { MIDWATCH_DBT: postgresDbt(), SHOP_LOGIN: 'production password' };
    const { stdout } = await midwatch(['fix', repo.dir, '--json'], { env });

    expect(JSON.parse(stdout)).toMatchObject({ outcome: 'escalate' });
    expect(stdout).toMatch(/could not run shell: the project's SQL runs as no superuser/);
    expect(stdout).not.toMatch(/division by zero|production password/);
    expect(readdirSync(folder)).toEqual([]);
    expect(production.dump()).toBe(before);
  });

  it.each(['the command', 'its stage'])('leaves no process or file when %s is killed', async (victim) => {
    const production = await newProduction([SHOP]);
    const folder = openFolder();
    const repo = tempRepo({
      'slow.sql': 'create table slow as select id, pg_sleep(600)::text from raw.orders',
    });
    const { child, done } = startMidwatch(['fix', repo.dir, '--warehouse', production.url], {
      env: { TMPDIR: folder },
    });
    const listProcesses = () =>
      execFileSync('ps', ['-eo', 'pid=,ppid=,args='], { encoding: 'utf8' })
        .trim()
        .split('\n')
        .map((line) => ({ pid: Number.parseInt(line), parent: Number(line.trim().split(/\s+/)[1]), line }));
    const family = await vi.waitFor(
      () => {
        const all = listProcesses();
        const found = all.filter(({ parent }) => parent === child.pid);
        for (const { pid } of found) found.push(...all.filter(({ parent }) => parent === pid));
        expect(found.map(({ line }) => line).join('\n')).toContain('CREATE TABLE AS');
        return found;
      },
      { timeout: 60_000, interval: 200 },
    );
    const [sandbox = ''] = readdirSync(folder).filter((name) => name.startsWith('midwatch-pg-'));
    expect(existsSync(join(folder, sandbox, 'data'))).toBe(true);

    process.kill((victim === 'the command' ? child.pid : family[0]?.pid) ?? NaN, 'SIGKILL');
    await done;
    await vi.waitFor(
      async () => {
        expect(family.filter(({ pid }) => isAlive(pid))).toEqual([]);
        expect(readdirSync(folder)).not.toContain(sandbox);
        const sessions =
          'select count(*) from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()';
        expect(await production.query(sessions)).toEqual([['0']]);
      },
      { timeout: 30_000, interval: 200 },
    );
  });
});
