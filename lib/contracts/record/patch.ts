import type { Git } from '../../util/git.js';
import { sha256 } from './record.js';

/** Over the paths, modes and object ids that differ, which no version or setting of git words differently. */
export async function patchDigest(git: Git, from: string, to: string): Promise<string> {
  return sha256(
    await git('diff-tree', '-r', '-z', '--no-renames', '--no-abbrev', '--end-of-options', from, to),
  );
}
