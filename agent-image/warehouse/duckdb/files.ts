import { constants, existsSync } from 'node:fs';
import { copyFile, mkdir, rm, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { UsageError } from '../../../lib/errors.js';

const ATTEMPTS = 5;

/** With its write-ahead log, without which the last commits are lost. */
export async function copyDatabase(from: string, to: string): Promise<void> {
  await mkdir(dirname(to), { recursive: true });
  await Promise.all([to, `${to}.wal`].map((file) => rm(file, { force: true })));
  await copyFile(from, to, constants.COPYFILE_FICLONE);
  if (existsSync(`${from}.wal`)) await copyFile(`${from}.wal`, `${to}.wal`);
}

/** Takes no lock, since even a reader's would fail production's next load. It retries if the file changed. */
export async function copyLiveDatabase(from: string, to: string): Promise<void> {
  for (let attempt = 1; attempt <= ATTEMPTS; attempt++) {
    const before = await versionOf(from);
    const failure = await copyDatabase(from, to).catch((error: unknown) => ({ error }));
    if ((await versionOf(from)) === before) {
      if (failure) throw failure.error;
      return;
    }
    await sleep(attempt * 200);
  }
  throw new UsageError(`${from} keeps changing while it is copied. Wait for its writer to finish.`);
}

async function versionOf(file: string): Promise<string> {
  const stats = await Promise.all([file, `${file}.wal`].map((path) => stat(path).catch(() => undefined)));
  return stats.map((found) => `${found?.size} ${found?.mtimeMs}`).join();
}
