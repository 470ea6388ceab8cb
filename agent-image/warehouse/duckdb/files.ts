import { constants, existsSync } from 'node:fs';
import { copyFile, mkdir, rm, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { UsageError } from '../../../lib/errors.js';
import { orFullDisk } from '../../../lib/full-disk.js';

const ATTEMPTS = 5;

/** With its write-ahead log, without which the last commits are lost. */
export async function copyDatabase(from: string, to: string): Promise<void> {
  try {
    await mkdir(dirname(to), { recursive: true });
    await Promise.all([to, `${to}.wal`].map((file) => rm(file, { force: true })));
    await copyFile(from, to, constants.COPYFILE_FICLONE);
    if (existsSync(`${from}.wal`)) await copyFile(`${from}.wal`, `${to}.wal`);
  } catch (error) {
    throw await orFullDisk(error, dirname(to));
  }
}

/** Takes no lock, since even a reader's would fail production's next load. It retries if the file changed. */
export async function copyLiveDatabase(from: string, to: string): Promise<void> {
  for (let attempt = 1; attempt <= ATTEMPTS; attempt++) {
    const before = await versionOf(from);
    const failure = await copyDatabase(from, to).catch((error: unknown) => ({ error }));
    const after = await versionOf(from);
    // A log that only grew was copied up to some point, and DuckDB replays the commits that are whole.
    if (after.id === before.id && after.logBytes >= before.logBytes) {
      if (failure) throw failure.error;
      return;
    }
    await sleep(attempt * 200);
  }
  throw new UsageError(
    `${from} keeps changing while it is copied. Wait for its writer to finish, or give --warehouse a snapshot of it.`,
  );
}

async function versionOf(file: string): Promise<{ id: string; logBytes: number }> {
  const [data, log] = await Promise.all(
    [file, `${file}.wal`].map((path) => stat(path).catch(() => undefined)),
  );
  return { id: [data?.ino, data?.size, data?.mtimeMs, log?.ino].join(), logBytes: log?.size ?? 0 };
}
