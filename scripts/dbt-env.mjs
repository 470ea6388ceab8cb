// Installs the pinned dbt into the cache's `venv` unless it is there, and prints its path. All else goes to stderr.
// With the argument `snowflake`, it installs dbt-snowflake and the tests' stand-in into `snowflake` instead.
import { spawnSync } from 'node:child_process';
import {
  accessSync,
  constants,
  existsSync,
  mkdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { homedir } from 'node:os';
import { dirname, isAbsolute, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

const DUCKDB = { folder: 'venv', oldest: 10, packages: ['dbt-duckdb==1.11.1', 'duckdb==1.5.6'] };
const SNOWFLAKE = {
  folder: 'snowflake',
  oldest: 11,
  packages: [
    'dbt-snowflake==1.11.6',
    'snowflake-connector-python==4.8.0',
    'fakesnow==0.12.1',
    'sqlglot==30.22.0',
    'duckdb==2.0.1',
  ],
};
const { folder, oldest, packages } = process.argv[2] === 'snowflake' ? SNOWFLAKE : DUCKDB;
const PACKAGES = ['dbt-core==1.11.16', ...packages];
const PYTHONS = ['python3', 'python3.13', 'python3.12', 'python3.11', 'python3.10'];
const IS_SUPPORTED = `import sys; sys.exit(not (3, ${oldest}) <= sys.version_info < (3, 14))`;

/** A clone has its own. An installed package's folder may be read-only, and an upgrade replaces it. */
function cacheFolder() {
  const root = join(import.meta.dirname, '..');
  if (existsSync(join(root, 'tsconfig.json')) && isWritable(root)) return join(root, '.cache');
  const { XDG_CACHE_HOME = '' } = process.env;
  return join(isAbsolute(XDG_CACHE_HOME) ? XDG_CACHE_HOME : join(homedir(), '.cache'), 'midwatch');
}

function isWritable(path) {
  try {
    accessSync(path, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

const cache = cacheFolder();
// Through any link, so that checkouts can share one cache.
const venv = join(existsSync(cache) ? realpathSync(cache) : cache, folder);
const [python, dbt] = ['python', 'dbt'].map((name) => join(venv, 'bin', name));
const lock = `${venv}.lock`;
const stamp = join(venv, 'ready');
/** With the path, since a virtual environment breaks when it is moved. */
const wanted = [venv, ...PACKAGES].join('\n');

const isReady = () => [python, dbt, stamp].every(existsSync) && readFileSync(stamp, 'utf8') === wanted;
const works = (command, ...args) => spawnSync(command, args, { stdio: 'ignore' }).status === 0;

function run(command, ...args) {
  const { status } = spawnSync(command, args, { stdio: ['ignore', 2, 2] });
  if (status !== 0) throw new Error(`\`${command} ${args.join(' ')}\` failed.`);
}

function install() {
  console.error(`Installing ${PACKAGES.join(' ')} into ${venv}. This happens once.`);
  rmSync(venv, { recursive: true, force: true });
  if (works('uv', '--version')) {
    run('uv', 'venv', '--quiet', '--python', `>=3.${oldest},<3.14`, venv);
    run('uv', 'pip', 'install', '--quiet', '--compile-bytecode', '--python', python, ...PACKAGES);
  } else {
    const system = PYTHONS.find((name) => works(name, '-c', IS_SUPPORTED));
    if (!system) throw new Error(`it needs Python 3.${oldest} to 3.13, or uv. Install one of them.`);
    run(system, '-m', 'venv', venv);
    run(python, '-m', 'pip', 'install', '--quiet', '--disable-pip-version-check', ...PACKAGES);
  }
  writeFileSync(stamp, wanted);
}

/** The tests and the demo may start together. The lock names its process, so that a killed one holds nothing. */
function tryLock() {
  try {
    writeFileSync(lock, String(process.pid), { flag: 'wx' });
    return true;
  } catch (error) {
    if (error.code !== 'EEXIST') throw error;
  }
  try {
    process.kill(Number.parseInt(readFileSync(lock, 'utf8')), 0);
  } catch {
    rmSync(lock, { force: true });
  }
  return false;
}

try {
  if (!isReady()) {
    mkdirSync(dirname(venv), { recursive: true });
    while (!tryLock()) await sleep(500);
    process.once('exit', () => rmSync(lock, { force: true }));
    if (!isReady()) install();
  }
  console.log(dbt);
} catch (error) {
  console.error(`Cannot install dbt: ${error.message}`);
  process.exitCode = 1;
}
