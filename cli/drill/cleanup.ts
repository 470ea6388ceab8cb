// If the drill is killed, a shell in its own process group stops the midwatch that it started, and removes its files.
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';

/** Each line lists the processes that are running. The input ends when the drill does, in any way. */
const SCRIPT = `
trap '' HUP INT TERM
while read -r line; do running=$line; done
for pid in $running; do kill $pid; done
for pid in $running; do
  waited=0
  while [ $((waited += 1)) -le 300 ] && kill -0 $pid; do sleep 0.1; done
done
[ -z "$1" ] || rm -rf "$1" || { sleep 1; rm -rf "$1"; }`;

export class Cleanup {
  private readonly shell;
  private readonly ended;
  private readonly running = new Set<ChildProcess>();

  constructor(folder = '') {
    this.shell = spawn('/bin/sh', ['-c', SCRIPT, 'midwatch-cleanup', folder], {
      cwd: '/',
      env: { PATH: process.env.PATH },
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    // Without the shell, the drill still cleans up after itself.
    this.shell.stdin.on('error', () => {});
    this.ended = once(this.shell, 'close').catch(() => {});
  }

  watch(child: ChildProcess): void {
    const send = () => this.shell.stdin.write(`${[...this.running].map(({ pid }) => pid).join(' ')}\n`);
    this.running.add(child);
    send();
    child.once('exit', () => this.running.delete(child) && send());
  }

  async end(): Promise<void> {
    this.shell.stdin.end();
    await this.ended;
  }
}
