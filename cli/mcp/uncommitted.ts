import { lstat, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { type Edits, isSecretFile, pathspec } from '../../agent-image/repo/repository.js';
import { UsageError } from '../../lib/util/errors.js';
import type { Checkout } from '../../orchestrator/config/checkout.js';
import { isNotUserCode } from '../../orchestrator/config/projects.js';

const MAX_FILES = 500;
const MAX_BYTES = 1_000_000;

/** The project's files that differ from HEAD or are new, as they are on disk. */
export async function uncommittedEdits({ git, root }: Checkout, path: string): Promise<Edits> {
  const listings = await Promise.all([
    git('diff', '--name-only', '--no-renames', '-z', 'HEAD', '--', pathspec(path)),
    git('ls-files', '--others', '--exclude-standard', '-z', '--', pathspec(path)),
  ]);
  const files = listings
    .flatMap((listing) => listing.split('\0'))
    .filter(
      (file) =>
        /\.(sql|ya?ml|csv|py|md)$/i.test(file) &&
        !isSecretFile(file) &&
        !isNotUserCode(file) &&
        !/(^|\/)\./.test(file),
    );
  if (files.length > MAX_FILES)
    throw new UsageError(`Over ${MAX_FILES} files are uncommitted. Commit them, and give "head".`);
  const edits = new Map<string, string | null>();
  for (const file of files) {
    const stats = await lstat(join(root, file)).catch(() => undefined);
    if (stats && (!stats.isFile() || stats.size > MAX_BYTES))
      throw new UsageError(`${file} is a link, or over 1 MB. Commit it, and give "head".`);
    edits.set(file, stats ? await readFile(join(root, file), 'utf8') : null);
  }
  return edits;
}
