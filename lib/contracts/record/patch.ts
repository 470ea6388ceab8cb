import type { Git } from '../../util/git.js';
import { sha256 } from './record.js';

/** Hashes the changed paths, modes and object ids, which do not depend on git's version or settings. */
export async function patchDigest(git: Git, from: string, to: string): Promise<string> {
  return sha256(
    await git('diff-tree', '-r', '-z', '--no-renames', '--no-abbrev', '--end-of-options', from, to),
  );
}
