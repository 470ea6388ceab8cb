import { spawnSync } from 'node:child_process';
import { join } from 'node:path';

export const root = join(import.meta.dirname, '..');
export const cli = join(root, 'dist/cli/main.js');

export async function secondsOf(work) {
  const started = performance.now();
  await work();
  return (performance.now() - started) / 1000;
}

/** The median seconds of each piece of work. They take turns, so that a busy moment slows them all. */
export async function medians(rounds, ...works) {
  const times = works.map(() => []);
  for (let round = 0; round < rounds; round++)
    for (const [at, work] of works.entries()) times[at].push(await secondsOf(work));
  return times.map(median);
}

export function median(values) {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];
}

/** An environment in which nothing calls a model or sends telemetry. */
export function keyless(env) {
  return { ...process.env, DO_NOT_TRACK: '1', ANTHROPIC_API_KEY: '', ...env };
}

/** Returns what the program printed. */
export function run(program, args, { env, cwd } = {}) {
  const { status, stdout, stderr, error } = spawnSync(program, args, {
    cwd,
    encoding: 'utf8',
    maxBuffer: 1e9,
    env: keyless(env),
  });
  if (status !== 0) throw error ?? new Error(`${program} ${args.join(' ')} failed:\n${stdout}${stderr}`);
  return stdout;
}

/** Prints one figure. A miss fails the run. */
export function atMost(bar, name, seconds, baseline) {
  const ratio = seconds / baseline;
  const times = `${seconds.toFixed(3)} s against ${baseline.toFixed(3)} s`;
  verdict(ratio <= bar, `${name}: ${ratio.toFixed(2)}x, at most ${Number(bar.toFixed(2))}x (${times})`);
}

export function verdict(isMet, text) {
  console.log(`${isMet ? 'met ' : 'MISS'}  ${text}`);
  if (!isMet) process.exitCode = 1;
}
