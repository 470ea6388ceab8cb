// Runs `npm ci` unless node_modules already holds what package-lock.json asks for.
import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

const root = join(import.meta.dirname, '..');
const readPackages = (file) => JSON.parse(readFileSync(join(root, file), 'utf8')).packages;

/** Uses npm's own record of what it installed, since a git checkout makes file times meaningless. */
function isCurrent() {
  const record = 'node_modules/.package-lock.json';
  if (!existsSync(join(root, record))) return false;
  const installed = readPackages(record);
  return Object.entries(readPackages('package-lock.json')).every(
    ([path, { version, optional }]) =>
      !path || (installed[path] ? installed[path].version === version : optional),
  );
}

if (!isCurrent()) {
  // No dependency has an install script, and `prepare` would build what the caller builds next.
  const args = ['ci', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund'];
  // Under `prepare`, the environment holds the outer command's flags.
  args.push('--global=false', '--dry-run=false', `--prefix=${root}`);
  const { status, error } = spawnSync('npm', args, { cwd: root, stdio: ['ignore', 2, 2] });
  if (error) console.error(`Cannot run npm: ${error.message}`);
  process.exitCode = status ?? 1;
}
