// Runs the named benchmarks, or all that need no cluster, each in a process and a folder of its own.
import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const DEFAULT = [
  'help',
  'fix',
  'check',
  'scratch',
  'diff',
  'on-postgres',
  'intake',
  'alerts',
  'scorecard',
  'smells',
  'tokens',
];
const ALL = [...DEFAULT, 'job'];
const names = process.argv.length > 2 ? process.argv.slice(2) : DEFAULT;
if (names.some((name) => !ALL.includes(name))) {
  console.error(`The benchmarks are ${ALL.join(', ')}.`);
  process.exit(2);
}
for (const name of names) {
  const cwd = mkdtempSync(join(tmpdir(), 'midwatch-bench-'));
  const env = {
    ...process.env,
    MIDWATCH_HOME: join(cwd, 'state'),
    MIDWATCH_CONFIG: '',
    MIDWATCH_DATABASE_URL: '',
  };
  const { status } = spawnSync(process.execPath, [join(import.meta.dirname, `${name}.mjs`)], {
    cwd,
    env,
    stdio: 'inherit',
  });
  rmSync(cwd, { recursive: true });
  if (status !== 0) process.exitCode = 1;
}
