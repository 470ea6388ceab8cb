import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { packageRoot } from './paths.js';

export function packageVersion(): string {
  return (JSON.parse(readFileSync(join(packageRoot, 'package.json'), 'utf8')) as { version: string }).version;
}

/** Whether a version such as `1.10.2` is this release, such as `1.5`, or a later one. */
export function isAtLeastVersion(version: string, release: string): boolean {
  return version.localeCompare(release, 'en', { numeric: true }) >= 0;
}
