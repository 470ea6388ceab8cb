import { posix } from 'node:path';
import type { RunSpec } from '../../../lib/contracts/run-spec.js';
import { openCheckout } from '../../../orchestrator/config/checkout.js';
import { getWorkflow, loadConfig, type Workflow } from '../../../orchestrator/config/config.js';
import { buildDirectoryRequest, FIX_WORKFLOW } from '../../../orchestrator/incidents/requests.js';
import type { RunOptions } from '../../shared/options.js';
import { findProduction, type Production } from './duckdb-files.js';

/** The user's project, which a drill only reads. */
export interface Original {
  kind: 'dbt' | 'sql';
  commit: string;
  spec: RunSpec;
  workflow: Workflow;
  production: Production;
}

export async function findOriginal(dir: string, options: RunOptions): Promise<Original> {
  const config = await loadConfig(options.config);
  const request = await buildDirectoryRequest(config, dir, options);
  const { git, files } = await openCheckout(dir);
  const spec: RunSpec = {
    ...request,
    version: 1,
    run_id: 'drill',
    started_at: new Date().toISOString(),
    spent: { turns: 0, cost_usd: 0 },
  };
  const isDbt = files.includes(posix.join(spec.pipeline.path, 'dbt_project.yml'));
  return {
    kind: isDbt ? 'dbt' : 'sql',
    commit: (await git('rev-parse', 'HEAD')).trim(),
    spec,
    workflow: getWorkflow(config, FIX_WORKFLOW),
    production: await findProduction(spec, git, isDbt),
  };
}
