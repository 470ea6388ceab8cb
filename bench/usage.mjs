// The disk and the CPU time that a program uses, for scratch.mjs.
import { execFile } from 'node:child_process';
import { lstatSync, readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { keyless } from './measure.mjs';
import { dbt } from './projects.mjs';

const SAMPLE_MS = 20;
/** `time` would miss a process that outlives its parent, as dbt's can. A subreaper (Linux) inherits those. */
const TIMED = `
import ctypes, os, resource, subprocess, sys
PR_SET_CHILD_SUBREAPER = 36
if sys.platform == "linux":
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
code = subprocess.call(sys.argv[1:])
try:
    while True:
        os.wait()
except ChildProcessError:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(used.ru_utime + used.ru_stime, file=sys.stderr)
sys.exit(code)`;

/** Allocated bytes, as `du` counts them. A file with several links counts once. */
export function diskUsage(path, seen = new Set()) {
  try {
    const stats = lstatSync(path);
    if (seen.has(stats.ino)) return 0;
    seen.add(stats.ino);
    const names = stats.isDirectory() ? readdirSync(path) : [];
    return names.reduce((total, name) => total + diskUsage(join(path, name), seen), stats.blocks * 512);
  } catch (error) {
    if (error.code === 'ENOENT') return 0;
    throw error;
  }
}

/** Runs the command, and samples `bytes` until it ends. */
export async function usageOf(command, env, bytes) {
  let peakBytes = 0;
  const sampling = setInterval(() => (peakBytes = Math.max(peakBytes, bytes())), SAMPLE_MS);
  const { stdout, stderr } = await promisify(execFile)(
    join(dirname(dbt), 'python'),
    ['-c', TIMED, ...command],
    {
      env: keyless(env),
      maxBuffer: 1e9,
    },
  ).finally(() => clearInterval(sampling));
  return { stdout, peakBytes, cpuSeconds: Number(stderr.trim().split('\n').at(-1)) };
}
