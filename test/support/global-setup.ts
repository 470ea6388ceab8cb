import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { packageRoot } from '../../lib/util/paths.js';
import { chromiumPath } from './chromium.js';
import { postgresFolder, startPostgres } from './postgres.js';

/** Whatever could lead a test to a real service, or to the developer's own projects. */
const REAL_SETTINGS =
  /^(ANTHROPIC|MIDWATCH|GITHUB|GH|SLACK|SMTP|SNOWFLAKE|DATAHUB|MOTHERDUCK|AWS|DBT)_|^PG|^(SSH_AUTH_SOCK|GIT_(DIR|WORK_TREE|INDEX_FILE))$/i;
const GITEA_PREFIX = join(packageRoot, '.cache', 'gitea');
const GITEA = join(GITEA_PREFIX, 'bin', 'gitea');

/** Runs once, before the workers start; they inherit the environment that it leaves. */
export default async function setup(): Promise<() => void> {
  const dbt = install();
  install('snowflake');
  const others = ['oldest', 'older', 'newest', 'postgres'].map((name) => [name, install(name)]);
  reportMissing();
  if (canProvideGitea()) provideGitea();
  const programs = postgresFolder();
  const postgres = programs ? await startPostgres(programs) : undefined;

  const tempRoot = mkdtempSync(join(tmpdir(), 'midwatch-'));
  for (const name of Object.keys(process.env)) if (REAL_SETTINGS.test(name)) delete process.env[name];
  // Node parses every certificate at its start when this is set, and no test calls a real service.
  delete process.env.NODE_EXTRA_CA_CERTS;
  Object.assign(process.env, {
    TEST_TEMP_ROOT: tempRoot,
    TEST_POSTGRES_URL: postgres?.url ?? '',
    MIDWATCH_HOME: join(tempRoot, 'home'),
    MIDWATCH_DBT: dbt,
    TEST_DBTS: JSON.stringify(Object.fromEntries(others)),
    DO_NOT_TRACK: '1',
    DBT_SEND_ANONYMOUS_USAGE_STATS: 'false',
    SNOWFLAKE_DISABLE_PLATFORM_DETECTION: 'true',
  });
  return () => {
    postgres?.stop();
    rmSync(tempRoot, { recursive: true, force: true, maxRetries: 3 });
    // Again, since the first notice has long scrolled away.
    reportMissing();
  };
}

function install(...args: string[]): string {
  return execFileSync(process.execPath, [join(packageRoot, 'scripts', 'dbt-env.mjs'), ...args], {
    encoding: 'utf8',
    stdio: ['ignore', 'pipe', 'inherit'],
  }).trim();
}

/** Where it cannot, vitest.config.ts leaves out the test files with `gitea` in their name. */
export function canProvideGitea(): boolean {
  return existsSync(GITEA) || ['gitea', 'micromamba'].some(pathOf);
}

/** An installation that fails shows in the tests that need it, and holds up no others. */
function provideGitea(): void {
  if (existsSync(GITEA)) return;
  rmSync(GITEA_PREFIX, { recursive: true, force: true });
  const onPath = pathOf('gitea');
  if (onPath) {
    mkdirSync(dirname(GITEA), { recursive: true });
    symlinkSync(onPath, GITEA);
  } else {
    const args = ['create', '-y', '--quiet', '-p', GITEA_PREFIX, '-c', 'conda-forge', 'gitea'];
    spawnSync('micromamba', args, { stdio: ['ignore', 2, 2] });
  }
}

function pathOf(program: string): string | undefined {
  return (process.env.PATH ?? '')
    .split(delimiter)
    .map((folder) => resolve(folder, program))
    .find(existsSync);
}

function reportMissing(): void {
  const missing = [
    !canProvideGitea() && 'Gitea. Put gitea on the PATH, or micromamba, which installs it.',
    !postgresFolder() && 'PostgreSQL. Install its server, or put pg_ctl on the PATH.',
    !chromiumPath() && 'Chromium. Put chromium on the PATH, or its path in TEST_CHROMIUM.',
  ];
  const rule = '!'.repeat(80);
  for (const need of missing.filter(Boolean)) {
    if (process.env.CI) throw new Error(`CI may not skip the tests that need ${need}`);
    console.warn(`\n${rule}\nSKIPPED: the tests that need ${need}\n${rule}\n`);
  }
}
