import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

const parent = join(import.meta.dirname, '../..');

/** The folder that holds package.json, whether this file runs from source or from `dist`. */
export const packageRoot = existsSync(join(parent, 'package.json')) ? parent : join(parent, '..');

export function packageVersion(): string {
  return (JSON.parse(readFileSync(join(packageRoot, 'package.json'), 'utf8')) as { version: string }).version;
}
