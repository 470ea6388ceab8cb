import { posix } from 'node:path';
import { readProfile, type SandboxProfile } from '../../../agent-image/pipelines/dbt/profile.js';
import type { RunSpec } from '../../../lib/contracts/run-spec.js';
import { UsageError } from '../../../lib/util/errors.js';
import type { Git } from '../../../lib/util/git.js';
import { findWarehouseType } from '../../../lib/warehouses/registry.js';
import { openCheckout } from '../../../orchestrator/config/checkout.js';
import { getWorkflow, loadConfig, type Workflow } from '../../../orchestrator/config/config.js';
import { buildDirectoryRequest, FIX_WORKFLOW } from '../../../orchestrator/incidents/requests.js';
import type { RunOptions } from '../../shared/options.js';
import { WAREHOUSES } from '../warehouses/registry.js';
import type { Production } from '../warehouses/warehouse.js';

/** The user's project, which a drill only reads. */
export interface Original {
  kind: 'dbt' | 'sql';
  commit: string;
  /** Without the variables that lead to production. */
  spec: RunSpec;
  workflow: Workflow;
  production: Production;
  profile: SandboxProfile;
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
  const { production, profile } = await findProduction(spec, git, isDbt);
  const variables = spec.pipeline.variables.filter((name) => !production.withheldVariables.includes(name));
  return {
    kind: isDbt ? 'dbt' : 'sql',
    commit: (await git('rev-parse', 'HEAD')).trim(),
    spec: { ...spec, pipeline: { ...spec.pipeline, variables } },
    workflow: getWorkflow(config, FIX_WORKFLOW),
    production,
    profile,
  };
}

async function findProduction(spec: RunSpec, git: Git, isDbt: boolean) {
  const { repo, warehouse, target: name = 'default' } = spec.pipeline;
  const files = { tree: repo, read: (path: string) => git('show', `HEAD:${path}`).catch(() => undefined) };
  const target = isDbt ? await readProfile(spec, files, { isOptional: Boolean(warehouse) }) : undefined;
  const given = warehouse && findWarehouseType(warehouse)?.id;
  const [type = '', other] = new Set([target?.type, given].flatMap((each) => each || []));
  const unsupported = [type, other ?? type].find((each) => !WAREHOUSES[each]);
  const load = WAREHOUSES[type];
  if (unsupported || !load)
    throw new UsageError(
      `midwatch drill does not run on ${unsupported} yet. Give it a --warehouse or --target on ${Object.keys(WAREHOUSES).join(' or ')}.`,
    );
  if (other)
    throw new UsageError(`The dbt target is on ${type}, and --warehouse on ${other}. Give a --target there.`);

  const production = await (await load()).findProduction(spec, target);
  const profile = { name: 'default', target: name, threads: 1, ...target?.profile, ...production.profile };
  return { production, profile };
}
