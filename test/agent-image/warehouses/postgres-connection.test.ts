import { execFileSync } from 'node:child_process';
import { appendFileSync, chmodSync, copyFileSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { openPostgres } from '../../../agent-image/warehouses/postgres/open-warehouse.js';
import { TemporaryError } from '../../../lib/util/errors.js';
import { findBinaries } from '../../../lib/warehouses/postgres/binaries.js';
import { connect } from '../../../lib/warehouses/postgres/connection.js';
import {
  findLocationProblem,
  type Login,
  parseLocation,
  parseUrl,
} from '../../../lib/warehouses/postgres/location.js';
import { freePort } from '../../support/ports.js';
import { postgresFolder, startPostgres } from '../../support/postgres.js';
import { tempDir } from '../../support/repo.js';

describe('a PostgreSQL address', () => {
  it.each([
    [
      'postgresql://a%40b:p%2Fw@[::1]:6432/my%20db?sslmode=require',
      { user: 'a@b', password: 'p/w', host: '::1', port: 6432, database: 'my db', sslmode: 'require' },
    ],
    [
      ' postgres://etl@/shop?host=/run/postgresql\r\n',
      { user: 'etl', host: '/run/postgresql', database: 'shop' },
    ],
    ['postgres://db.example.com', { host: 'db.example.com' }],
    ['postgres://one,two/shop', undefined],
    ['postgres://etl:100%@db/shop', undefined],
    ['mysql://db/shop', undefined],
  ])('reads %s', (url, login) => {
    expect(parseUrl(url)).toEqual(login);
  });

  it('names a database, and holds no password', () => {
    expect(parseLocation('postgres:shop.marts')).toEqual({ login: {}, database: 'shop', schema: 'marts' });
    expect(findLocationProblem('postgres://etl@db/shop')).toBeUndefined();
    expect(findLocationProblem('postgres://etl@db')).toContain('must be postgres://USER@HOST/DATABASE');
    for (const url of ['postgres://etl:hunter22@db/shop', 'postgres://etl@db/shop?password=hunter22'])
      expect(findLocationProblem(url)).toMatch(/^holds a password(?!.*hunter22)/);
  });
});

it('says what to install when there is no server', async () => {
  await expect(findBinaries(17, { MIDWATCH_POSTGRES_BIN: tempDir() })).rejects.toThrow(
    'apt-get install postgresql-17',
  );
});

describe.skipIf(!postgresFolder())('a replica that requires TLS', () => {
  const programs = postgresFolder() ?? '';
  const keys = tempDir();
  const servers: Awaited<ReturnType<typeof startPostgres>>[] = [];
  let [primary, replica]: Login[] = [{}, {}];
  const run = async (login: Login | undefined, sql: string) => {
    const client = await connect({ database: 'postgres', ...login });
    return (await client.query({ text: sql, rowMode: 'array' }).finally(() => client.end())).rows;
  };

  beforeAll(async () => {
    for (const name of ['server', 'other']) {
      const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=${name} -addext subjectAltName=DNS:localhost`;
      execFileSync('openssl', `${request} -keyout ${name}.key -out ${name}.crt`.split(' '), {
        cwd: keys,
        stdio: 'ignore',
      });
    }
    servers.push(await startPostgres(programs));
    primary = parseUrl(servers[0]?.url ?? '');
    await run(
      primary,
      `create table t as select 1 as n; create table u as select 2 as n;
      create role reader login password 'p@ss word' in role pg_read_all_data`,
    );
    const server = await startPostgres(programs, (data) => {
      for (const file of readdirSync(data)) rmSync(join(data, file), { recursive: true });
      execFileSync(join(programs, 'pg_basebackup'), [
        '-d',
        servers[0]?.url ?? '',
        '-D',
        data,
        '-R',
        '-N',
        '-c',
        'fast',
      ]);
      for (const file of ['server.crt', 'server.key']) copyFileSync(join(keys, file), join(data, file));
      chmodSync(join(data, 'server.key'), 0o600);
      appendFileSync(join(data, 'postgresql.conf'), 'ssl = on\n');
      writeFileSync(
        join(data, 'pg_hba.conf'),
        'hostssl all midwatch 127.0.0.1/32 trust\nhostssl all reader 127.0.0.1/32 scram-sha-256\n',
      );
    });
    servers.push(server);
    replica = { ...parseUrl(server.url), user: 'reader', password: 'p@ss word', database: 'postgres' };
  });
  afterAll(() => servers.forEach((server) => server.stop()));

  it("follows libpq's sslmode", async () => {
    const tryLogin = (login: Login) =>
      run({ ...replica, ...login }, 'select 1').then(
        () => 'ok',
        ({ message }: Error) => message,
      );
    const [own, other] = [join(keys, 'server.crt'), join(keys, 'other.crt')];
    expect(await tryLogin({})).toBe('ok');
    expect(await tryLogin({ sslmode: 'require' })).toBe('ok');
    expect(await tryLogin({ sslmode: 'verify-ca', sslrootcert: own })).toBe('ok');
    expect(await tryLogin({ sslmode: 'verify-full', sslrootcert: own, host: 'localhost' })).toBe('ok');
    expect(await tryLogin({ sslmode: 'verify-full', sslrootcert: own })).toMatch(
      /does not match certificate/,
    );
    expect(await tryLogin({ sslmode: 'require', sslrootcert: other })).toMatch(/self.signed certificate/);
    expect(await tryLogin({ sslmode: 'disable' })).toMatch(/no encryption/);
    expect(await tryLogin({ password: 'wrong one' })).toMatch(
      /^Cannot connect.*as reader\): password authentication failed(?!.*wrong one)/,
    );
    await expect(run({ ...primary, sslmode: 'require' }, 'select 1')).rejects.toThrow('does not support SSL');
    await expect(run({ ...replica, port: await freePort() }, 'select 1')).rejects.toThrow(TemporaryError);
  });

  it('is copied from, also after it has ended the session', async () => {
    vi.stubEnv('PGSSLMODE', 'require');
    onTestFinished(() => void vi.unstubAllEnvs());
    const { warehouse, environment } = await openPostgres(
      { login: replica ?? {}, database: 'postgres' },
      new AbortController().signal,
    );
    onTestFinished(() => warehouse.close());
    expect(environment.isReplica).toBe(true);
    await warehouse.run('update t set n = 10');
    await run(
      { ...replica, user: 'midwatch' },
      "select pg_terminate_backend(pid, 5000) from pg_stat_activity where usename = 'reader'",
    );
    expect((await warehouse.query('select t.n + u.n from t, u')).rows).toEqual([['12']]);
    expect(warehouse.blindSpots().map(({ relation }) => relation.name)).toEqual(['u']);
  });
});
