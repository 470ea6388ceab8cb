import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { packageRoot } from '../../lib/util/paths.js';
import { tempDir } from './repo.js';

export interface CliOptions {
  /** By default an empty folder. */
  cwd?: string;
  /** MIDWATCH_HOME; by default a new folder. */
  home?: string;
  /** Added to the environment. `undefined` unsets a variable. */
  env?: NodeJS.ProcessEnv;
}

export interface CliResult {
  code: number | null;
  stdout: string;
  stderr: string;
  home: string;
  /** Stdout, which must be one JSON document. */
  json: <T = Record<string, unknown>>() => T;
}

/** Starts the built CLI. `output` grows while it runs. */
export function startMidwatch(args: string[], { cwd = tempDir(), home = tempDir(), env }: CliOptions = {}) {
  const child = spawn(process.execPath, [join(packageRoot, 'dist', 'cli', 'main.js'), ...args], {
    cwd,
    // A HOME of its own keeps the developer's ~/.dbt out of the tests.
    env: { ...process.env, HOME: tempDir(), MIDWATCH_HOME: home, ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const) {
    child[name].setEncoding('utf8').on('data', (text: string) => (output[name] += text));
  }
  const done = once(child, 'close').then((): CliResult => ({
    code: child.exitCode,
    ...output,
    home,
    json: <T>() => JSON.parse(output.stdout) as T,
  }));
  return { child, output, home, done };
}

/** Runs the built CLI to its end. It does not throw on a non-zero exit. */
export function midwatch(args: string[], options?: CliOptions): Promise<CliResult> {
  return startMidwatch(args, options).done;
}
