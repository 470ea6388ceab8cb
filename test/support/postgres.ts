import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import pg from 'pg';
import { freePort } from './ports.js';

const DEBIAN = '/usr/lib/postgresql';
const NOBODY = 65_534;

export function postgresFolder(): string | undefined {
  const debian = existsSync(DEBIAN) ? readdirSync(DEBIAN).map((version) => join(DEBIAN, version, 'bin')) : [];
  return [...debian, ...(process.env.PATH ?? '').split(delimiter)].find((folder) =>
    existsSync(join(folder, 'pg_ctl')),
  );
}

/** A real server on loopback. It refuses to run as root. `prepare` may change its folder before it starts. It also listens on `host`. */
export async function startPostgres(programs: string, prepare?: (data: string) => void, host?: string) {
  const data = mkdtempSync(join(tmpdir(), 'midwatch-postgres-'));
  const user = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : undefined;
  if (user) chownSync(data, NOBODY, NOBODY);
  const run = (program: string, ...args: string[]) =>
    execFileSync(join(programs, program), ['-D', data, ...args], {
      ...user,
      cwd: data,
      stdio: ['ignore', 'ignore', 'inherit'],
    });
  const port = await freePort();
  run('initdb', '--username=midwatch', '--auth=trust', '--encoding=UTF8', '--no-locale', '--no-sync');
  prepare?.(data);
  if (user) execFileSync('chown', ['-R', `${NOBODY}:${NOBODY}`, data]);
  const hosts = host ? `127.0.0.1,${host}` : '127.0.0.1';
  // The statistics are shared by all databases, so only a test that reads them turns them on.
  const statistics = '-c shared_preload_libraries=pg_stat_statements -c pg_stat_statements.track=none';
  const options = `-h ${hosts} -p ${port} -k ${data} -F ${statistics}`;
  run('pg_ctl', 'start', '-l', join(data, 'log'), '-o', options);
  return {
    url: `postgres://midwatch@127.0.0.1:${port}`,
    stop() {
      run('pg_ctl', 'stop', '--mode=immediate');
      rmSync(data, { recursive: true });
    },
  };
}

export async function onPostgres(statement: string): Promise<void> {
  const client = new pg.Client(`${process.env.TEST_POSTGRES_URL}/postgres`);
  await client.connect();
  await client.query(statement).finally(() => client.end());
}

/** The URL of a new, empty database on the server that the global setup started. */
export async function newDatabase(): Promise<string> {
  const name = `test_${randomUUID().replaceAll('-', '')}`;
  await onPostgres(`create database ${name}`);
  return `${process.env.TEST_POSTGRES_URL}/${name}`;
}

/** The global setup says loudly when PostgreSQL is left out. */
export const STORES = process.env.TEST_POSTGRES_URL ? ['SQLite', 'PostgreSQL'] : ['SQLite'];
