import { constants, existsSync } from 'node:fs';
import { copyFile, mkdir, realpath, rm, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import pRetry from 'p-retry';
import { TemporaryError } from '../../../lib/util/errors.js';
import { orFullDisk } from '../../../lib/util/full-disk.js';

const RETRIES = { retries: 4, minTimeout: 200, maxTimeout: 800 };

/** Also copies the write-ahead log, which holds the latest commits. */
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

export async function copyLiveDatabase(from: string, to: string): Promise<void> {
  await whileUnchanged(from, (file) => copyDatabase(file, to));
}

/**
 * Reads a database that may have a writer, and retries if it changed. It takes no lock, since even a read lock
 * would fail production's next load. `read` gets the file's real path: the log is next to that, not to a symlink.
 */
export function whileUnchanged<T>(path: string, read: (file: string) => Promise<T>): Promise<T> {
  const changed = new TemporaryError(
    `${path} keeps changing while it is copied. Wait for its writer to finish, or give --warehouse a snapshot of it.`,
  );
  async function attempt(): Promise<T> {
    const file = await realpath(path);
    const before = await readFileVersion(file);
    const [outcome] = await Promise.allSettled([read(file)]);
    const after = await readFileVersion(file);
    // A log that only grew was copied up to some point, and DuckDB replays the complete commits.
    if (after.id !== before.id || after.logBytes < before.logBytes) throw changed;
    if (outcome.status === 'rejected') throw outcome.reason;
    return outcome.value;
  }
  return pRetry(attempt, { ...RETRIES, shouldRetry: ({ error }) => error === changed });
}

async function readFileVersion(file: string): Promise<{ id: string; logBytes: number }> {
  const [data, log] = await Promise.all(
    [file, `${file}.wal`].map((path) => stat(path).catch(() => undefined)),
  );
  return { id: [data?.ino, data?.size, data?.mtimeMs, log?.ino].join(), logBytes: log?.size ?? 0 };
}
