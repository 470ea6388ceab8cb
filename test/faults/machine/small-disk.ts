import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { packageRoot } from '../../../lib/util/paths.js';
import { tempDir } from '../../support/repo.js';

const MOUNT = ['-rm', 'sh', '-c', 'mount -t tmpfs -o size="$1" tmpfs "$0" && echo && exec cat'];

/** Says so loudly when this machine has no user namespaces. In CI that is a failure. */
export function canMountDisks(): boolean {
  if (spawnSync('unshare', [...MOUNT, tempDir(), '1m'], { input: '' }).status === 0) return true;
  const need = 'a small disk. They need Linux, where `unshare -rm` must be allowed.';
  if (process.env.CI) throw new Error(`CI may not skip the tests that fill ${need}`);
  const rule = '!'.repeat(80);
  process.stderr.write(`\n${rule}\nSKIPPED: the tests that fill ${need}\n${rule}\n`);
  return false;
}

/** A tmpfs that only the commands started through it can see. It goes when the test ends. */
export async function smallDisk(megabytes: number) {
  const dir = tempDir();
  const holder = spawn('unshare', [...MOUNT, dir, `${megabytes}m`], { stdio: ['pipe', 'pipe', 'inherit'] });
  onTestFinished(() => void holder.stdin.end());
  await once(holder.stdout, 'data');
  const fromOutside = join(`/proc/${holder.pid}/root`, dir);
  const filler = join(fromOutside, 'filler');
  const enter = ['--target', String(holder.pid), '--user', '--mount', '--preserve-credentials'];

  function start(args: string[], env: NodeJS.ProcessEnv = {}) {
    const cli = [process.execPath, join(packageRoot, 'dist', 'cli', 'main.js'), ...args];
    const child = spawn('nsenter', [...enter, ...cli], {
      env: { ...process.env, MIDWATCH_HOME: dir, TMPDIR: dir, ...env },
    });
    const output = { stdout: '', stderr: '' };
    for (const name of ['stdout', 'stderr'] as const)
      child[name].setEncoding('utf8').on('data', (text: string) => (output[name] += text));
    const done = once(child, 'close').then(() => ({ code: child.exitCode, ...output }));
    onTestFinished(() => (child.kill(), done.then(() => {})));
    return { output, done };
  }

  return {
    dir,
    /** The CLI, with MIDWATCH_HOME and TMPDIR on this disk. */
    start,
    list: (folder = '') => readdirSync(join(fromOutside, folder)),
    fill: () => expect(() => writeFileSync(filler, Buffer.alloc(megabytes * 2 ** 20 + 1))).toThrow('ENOSPC'),
    free: () => rmSync(filler),
  };
}
