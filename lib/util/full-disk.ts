import { statfs } from 'node:fs/promises';
import { errorMessage, TemporaryError } from './errors.js';

/** With less than this, a write that failed without a reason is blamed on the disk. */
const MIN_FREE_BYTES = 64_000;
/** From Node, SQLite, git, an embedded warehouse and Python. Anchored, since an error may also quote a row or a server. */
const NO_SPACE = [
  /^(ENOSPC|EDQUOT): |^database or disk is full/,
  /^(fatal|error): .*(No space left on device|Dis[ck] quota exceeded|Out of diskspace)$/m,
  /^\s*(IO|TransactionContext|FATAL) Error: .*(No space left on device|Dis[ck] quota exceeded)/m,
  /^\s*(OSError: )?\[Errno 28\]/m,
];

export class FullDisk extends TemporaryError {
  constructor(folder: string) {
    super(
      `The disk that holds ${folder} is full. Free some space there, or move to a larger disk: runs use MIDWATCH_HOME and checks use TMPDIR, for the repository and copies of the local tables and files that they use.`,
    );
  }
}

export function isDiskFullError(error: unknown): boolean {
  return NO_SPACE.some((pattern) => pattern.test(errorMessage(error)));
}

/** A FullDisk if that is why the work in `folder` failed, and else the error itself. */
export async function orFullDisk(error: unknown, folder: string): Promise<unknown> {
  if (error instanceof FullDisk) return error;
  return isDiskFullError(error) || (await isFull(folder)) ? new FullDisk(folder) : error;
}

export function isFull(folder: string): Promise<boolean> {
  return statfs(folder).then(
    // Some network file systems report no size at all.
    ({ blocks, bavail, bsize }) => blocks > 0 && bavail * bsize < MIN_FREE_BYTES,
    () => false,
  );
}
