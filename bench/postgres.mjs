// A private PostgreSQL on loopback. Unlike the tests' own, it syncs each commit to disk.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';

const DEBIAN = '/usr/lib/postgresql';
const NOBODY = 65_534;

/** Calls `measure` with each store's name and URL. */
export async function onEachStore(name, measure) {
  await measure('SQLite', '');
  const url = process.env.BENCH_POSTGRES_URL || (await privatePostgres());
  if (url) return measure('PostgreSQL', url);
  console.log(
    `SKIP  ${name} on PostgreSQL: install its server, or set BENCH_POSTGRES_URL to an empty database`,
  );
}

/** The URL of an empty database that lasts as long as this process, if a server is installed. */
export async function privatePostgres() {
  const debian = existsSync(DEBIAN) ? readdirSync(DEBIAN).map((version) => join(DEBIAN, version, 'bin')) : [];
  const programs = [...debian, ...(process.env.PATH ?? '').split(delimiter)].find((folder) =>
    existsSync(join(folder, 'pg_ctl')),
  );
  if (!programs) return undefined;

  const data = mkdtempSync(join(tmpdir(), 'midwatch-postgres-'));
  // It refuses to run as root.
  const user = process.getuid() === 0 ? { uid: NOBODY, gid: NOBODY } : undefined;
  if (user) chownSync(data, NOBODY, NOBODY);
  const run = (program, ...args) =>
    execFileSync(join(programs, program), ['-D', data, ...args], {
      ...user,
      cwd: data,
      stdio: ['ignore', 'ignore', 'inherit'],
    });
  const port = await freePort();
  run('initdb', '--username=midwatch', '--auth=trust', '--encoding=UTF8', '--no-locale');
  run('pg_ctl', 'start', '-l', join(data, 'log'), '-o', `-h 127.0.0.1 -p ${port} -k ${data}`);
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(130));
  process.once('exit', () => {
    run('pg_ctl', 'stop', '--mode=immediate');
    rmSync(data, { recursive: true });
  });
  return `postgres://midwatch@127.0.0.1:${port}/postgres`;
}

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}
