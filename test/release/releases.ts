// Each folder here holds what one release wrote and accepted. None is ever regenerated: see docs/status.md#release-tests.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

export const ROOT = join(import.meta.dirname, '..', '..');

export const RELEASES = readdirSync(import.meta.dirname)
  .filter((name) => /^\d+\.\d+\.\d+$/.test(name))
  .map((version) => {
    const path = (file: string) => join(import.meta.dirname, version, file);
    const text = (file: string) => readFileSync(path(file), 'utf8');
    return {
      version,
      path,
      text,
      json: (file: string) => JSON.parse(text(file)),
      list: (folder: string) => readdirSync(path(folder)).map((name) => `${folder}/${name}`),
    };
  });
export type Release = (typeof RELEASES)[number];

export const current = (file: string) => readFileSync(join(ROOT, file), 'utf8');
