import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { DuckdbSession } from '../../agent-image/warehouses/duckdb/session.js';
import { Example } from '../../cli/demo/example.js';
import type { Report } from '../../lib/contracts/run-report.js';
import { type CliOptions, midwatch } from './cli.js';
import { type Files, tempDir, tempRepo } from './repo.js';

export type RunDocument = Report & { run_id: string; turns: number };

/** The bicycle hire example after a green run, an upstream change and the run that this broke. */
export async function brokenExample(kind: 'sql' | 'dbt', change: string) {
  const example = await Example.create(join(tempDir(), 'bike hire'), kind);
  expect(await example.runInProduction()).toEqual([]);
  await example.changeUpstream(change);
  expect(await example.runInProduction()).not.toEqual([]);
  return example;
}

export async function runSql(file: string, script: string, query?: string) {
  const session = await DuckdbSession.open(file, new AbortController().signal);
  try {
    if (script) await session.run(script);
    return query ? (await session.query(query)).rows : [];
  } finally {
    session.close();
  }
}

/** A SQL folder whose files, in the order given, ran after `load` and before `drift`. */
export async function sqlPipeline(
  files: Record<string, string>,
  load: string,
  drift = '',
  extra: Files = {},
) {
  const repo = tempRepo({ ...files, ...extra });
  const warehouse = join(tempDir(), 'prod.duckdb');
  const scripts = Object.values(files).map((text) => text.replace('\uFEFF', ''));
  await runSql(warehouse, ['create schema raw', load, ...scripts, drift].join('\n;\n'));
  return { ...repo, warehouse };
}

export function hashOf(file: string): string {
  return createHash('sha256').update(readFileSync(file)).digest('hex');
}

/** Runs `midwatch fix`, and checks that it left the warehouse as it was. */
export async function fix(
  { dir, warehouse }: { dir: string; warehouse: string },
  args: string[] = [],
  options?: CliOptions,
) {
  const before = hashOf(warehouse);
  const result = await midwatch(['fix', dir, '--warehouse', warehouse, '--json', ...args], options);
  expect(hashOf(warehouse)).toBe(before);
  return { ...result, run: result.json<RunDocument>() };
}
