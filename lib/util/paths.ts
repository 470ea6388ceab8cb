import { existsSync } from 'node:fs';
import { join } from 'node:path';

const parent = join(import.meta.dirname, '../..');

/** The folder that holds package.json, whether this file runs from source or from `dist`. */
export const packageRoot = existsSync(join(parent, 'package.json')) ? parent : join(parent, '..');

/** Both paths are relative to the repository's root, which is `.`. A folder is within itself. */
export function isWithin(path: string, folder: string): boolean {
  return folder === '.' || path === folder || path.startsWith(`${folder}/`);
}
