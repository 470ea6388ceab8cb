import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { DuckDBInstance } from '@duckdb/node-api';
import { tempDir } from '../support/repo.js';
import type { Release } from './releases.js';

/** The release's repository, with the very commits that its stores and records name. */
export function checkoutOf(release: Release) {
  const dir = tempDir();
  const git = (...args: string[]) =>
    execFileSync('git', args, { cwd: dir, encoding: 'utf8', stdio: 'pipe' }).trim();
  git('init', '--initial-branch=main');
  execFileSync('git', ['fast-import', '--quiet'], { cwd: dir, input: release.text('project/history.txt') });
  git('reset', '--hard');
  return { dir, git };
}

export async function warehouseOf(release: Release): Promise<string> {
  const file = join(tempDir(), 'prod.duckdb');
  const instance = await DuckDBInstance.create(file);
  const connection = await instance.connect();
  await connection.run(release.text('project/warehouse.sql'));
  connection.closeSync();
  instance.closeSync();
  return file;
}
