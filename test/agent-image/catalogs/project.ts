import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import type { Job } from '../../../agent-image/job.js';
import type { Node } from '../../../agent-image/pipelines/graph.js';
import { Repository } from '../../../agent-image/repo/repository.js';
import { DuckdbWarehouse, toDatabase } from '../../../agent-image/warehouses/duckdb/duckdb-warehouse.js';
import type { Workspace } from '../../../agent-image/workspace.js';
import type { PipelineSpec } from '../../../lib/contracts/run-spec.js';
import { runSql } from '../../support/pipelines.js';
import { type Files, tempDir, tempRepo } from '../../support/repo.js';

export function node(kind: Node['kind'], name: string, rest: Partial<Node> = {}): Node {
  const relation = kind === 'exposure' ? undefined : { database: 'shop', schema: 'main', name };
  return { id: name, name, kind, relation, parents: [], fingerprint: '', keys: [], ...rest };
}

export const buildScript = (nodes: Node[]) =>
  nodes.flatMap(({ name, sql }) => (sql ? `create or replace table ${name} as ${sql};` : [])).join('\n');

/** A real warehouse and repository, with no pipeline to run. */
export async function workspaceWith(script: string, files: Files = {}, pipeline: Partial<PipelineSpec> = {}) {
  const { signal } = new AbortController();
  const file = join(tempDir(), 'shop.duckdb');
  await runSql(file, script);
  const setup = { main: toDatabase(file), attached: [], settings: [] };
  const warehouse = await DuckdbWarehouse.copy(setup, { folder: tempDir(), checkout: tempDir() }, signal);
  onTestFinished(() => warehouse.close());

  const repo = tempRepo({ 'README.md': 'A shop.', ...files });
  const workDir = tempDir({ 'tree/empty': '' });
  repo.git('clone', '--bare', '.', join(workDir, 'git'));
  const job = { workDir, signal, spec: { pipeline: { path: '.', ...pipeline } } } as Job;
  return {
    job,
    warehouse,
    repository: new Repository(job),
    base: repo.git('rev-parse', 'HEAD'),
  } as unknown as Workspace;
}
