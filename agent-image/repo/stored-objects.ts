import { existsSync } from 'node:fs';
import { copyFile, mkdtemp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { gitIn } from '../../lib/util/git.js';

/**
 * A new repository in `scratch` that reads the objects of `gitDir`, to fetch from. git refuses to serve a submodule's
 * own repository once its working folder is gone, as after `git rm`.
 */
export async function readerOf(gitDir: string, scratch: string): Promise<string> {
  const reader = await mkdtemp(join(scratch, 'reader-'));
  await gitIn(reader)('init', '--bare');
  await writeFile(join(reader, 'objects/info/alternates'), `${join(gitDir, 'objects')}\n`);
  if (existsSync(join(gitDir, 'shallow'))) await copyFile(join(gitDir, 'shallow'), join(reader, 'shallow'));
  return reader;
}
