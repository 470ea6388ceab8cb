// A throw-away server. A shell in its own process group runs it, and removes it when this process ends in any way.
import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { chownSync, mkdtempSync, statSync, writeFileSync } from 'node:fs';
import { readdir, readFile, rm } from 'node:fs/promises';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { UsageError } from '../../util/errors.js';
import { FullDisk } from '../../util/full-disk.js';
import type { Binaries } from './binaries.js';
import type { Login } from './location.js';

const PREFIX = 'midwatch-pg-';
const SUPERUSER = 'midwatch_sandbox_admin';
/** The server refuses to run as root. */
const NOBODY = { uid: 65_534, gid: 65_534 };
const ATTEMPTS = 3;

const SETTINGS = {
  listen_addresses: '127.0.0.1',
  unix_socket_directories: '',
  // Nothing has to survive a crash.
  fsync: 'off',
  synchronous_commit: 'off',
  full_page_writes: 'off',
  wal_level: 'minimal',
  wal_init_zero: 'off',
  max_wal_senders: 0,
  autovacuum: 'off',
  jit: 'off',
  work_mem: '128MB',
  // A container's /dev/shm is small.
  dynamic_shared_memory_type: 'mmap',
  // A sandbox defines all of a schema's tables in one transaction.
  max_locks_per_transaction: 1024,
  log_min_messages: 'log',
  log_checkpoints: 'off',
};

/** The signal is repeated, because a server that has only just started ignores it. */
const SCRIPT = `
bin=$1 folder=$2; shift 2
trap '' HUP INT TERM PIPE
if "$bin/initdb" -D data -U ${SUPERUSER} --pwfile=password -A scram-sha-256 -E UTF8 --no-locale --no-sync >/dev/null; then
  rm password
  "$bin/postgres" -D data "$@" </dev/null &
  server=$!
  read -r _
  while kill -QUIT $server 2>/dev/null; do sleep 0.02; done
fi
cd / && rm -rf "$folder"`;

export interface Server {
  /** The superuser's, for the database `postgres`. */
  admin: Required<Pick<Login, 'host' | 'port' | 'user' | 'password' | 'database' | 'sslmode'>>;
  /** It is removed with the server, so other files of the run can go there too. */
  folder: string;
  stop(): Promise<void>;
}

export const newPassword = () => randomBytes(24).toString('hex');

export async function startServer(binaries: Binaries, attempts = ATTEMPTS): Promise<Server> {
  const user = process.getuid?.() === 0 ? NOBODY : undefined;
  const parent = user && !isOpenToAll(resolve(tmpdir())) ? '/tmp' : resolve(tmpdir());
  await removeAbandoned(parent);
  const [port, password] = [await findFreePort(), newPassword()];
  const folder = mkdtempSync(join(parent, `${PREFIX}${process.pid}-`));
  writeFileSync(join(folder, 'password'), password, { mode: 0o644 });
  if (user) for (const path of [join(folder, 'password'), folder]) chownSync(path, user.uid, user.gid);
  const settings = Object.entries({ ...SETTINGS, port }).map(([name, value]) => `--${name}=${value}`);
  const shell = spawn('/bin/sh', ['-c', SCRIPT, 'midwatch-sandbox', binaries.folder, folder, ...settings], {
    ...user,
    cwd: folder,
    env: { PATH: '/usr/bin:/bin', LC_ALL: 'C', TZ: 'UTC' },
    detached: true,
    stdio: ['pipe', 'ignore', 'pipe'],
  });
  const ended = new Promise<void>((done) => shell.once('close', () => done()));
  const stop = () => {
    shell.stdin.destroy();
    return ended;
  };
  const log = await new Promise<string>((done) => {
    let text = '';
    const read = (chunk: Buffer) => {
      text += chunk.toString();
      if (!/ready to accept connections|FATAL.*\n/.test(text)) return;
      shell.stderr.off('data', read).resume();
      done(text);
    };
    shell.on('error', (error) => done(error.message)).stderr.on('data', read);
    void ended.then(() => done(text));
  });
  const admin = {
    host: '127.0.0.1',
    port,
    user: SUPERUSER,
    password,
    database: 'postgres',
    sslmode: 'disable',
  };
  if (log.includes('ready to accept connections')) return { admin, folder, stop };

  await stop();
  if (log.includes('Address already in use') && attempts > 1) return startServer(binaries, attempts - 1);
  if (log.includes('No space left on device')) throw new FullDisk(parent);
  throw new UsageError(
    `The sandbox's PostgreSQL did not start: ${log.trim().slice(-500)}\nCheck that ${user ? 'the user nobody' : 'this user'} can run the programs in ${binaries.folder}, and write to ${parent}.`,
  );
}

function isOpenToAll(folder: string): boolean {
  return (
    (statSync(folder).mode & 0o001) !== 0 && (folder === dirname(folder) || isOpenToAll(dirname(folder)))
  );
}

async function findFreePort(): Promise<number> {
  const listener = createServer().listen(0, '127.0.0.1');
  await once(listener, 'listening');
  const { port } = listener.address() as AddressInfo;
  await once(listener.close(), 'close');
  return port;
}

/** Only a power cut, or killing the shell too, leaves a folder. */
async function removeAbandoned(parent: string): Promise<void> {
  for (const name of (await readdir(parent)).filter((each) => each.startsWith(PREFIX))) {
    const server = await readFile(join(parent, name, 'data/postmaster.pid'), 'utf8').catch(() => '');
    if (![name.slice(PREFIX.length), server].some((text) => isRunning(Number.parseInt(text))))
      await rm(join(parent, name), { recursive: true, force: true }).catch(() => {});
  }
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(Math.abs(pid), 0);
  } catch (error) {
    return error instanceof Error && 'code' in error && error.code === 'EPERM';
  }
}
