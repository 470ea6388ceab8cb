import { MODEL_VARIABLES } from '../../../lib/clients/anthropic/settings.js';
import { githubToken, PUSH_VARIABLES } from '../../../lib/clients/github/auth.js';
import { SYSTEM_VARIABLES } from '../../../lib/util/git.js';
import type { Stage } from '../../../lib/contracts/run-report.js';
import { fetchesFromGithub, type RunSpec } from '../../../lib/contracts/run-spec.js';
import { isReservedVariable, pickVariables } from '../../../lib/util/secrets.js';
import { WAREHOUSE_TYPES } from '../../../lib/warehouses/registry.js';

/** A stage's whole environment. It inherits nothing, so that each stage holds only its own secrets. */
export async function stageEnvironment(
  stage: Stage,
  spec: RunSpec,
  signal: AbortSignal,
): Promise<Record<string, string>> {
  const forDbt = ['MIDWATCH_DBT', ...spec.pipeline.variables.filter((name) => !isReservedVariable(name))];
  const names = {
    checkout: [...forDbt, 'SSH_AUTH_SOCK'],
    repair: [
      ...forDbt,
      ...MODEL_VARIABLES,
      'DATAHUB_GMS_TOKEN',
      ...WAREHOUSE_TYPES.flatMap(({ secrets, variables }) => [...secrets, ...variables]),
    ],
    publish: ['SSH_AUTH_SOCK', ...(spec.publish ? PUSH_VARIABLES : [])],
  };
  const env = pickVariables([...SYSTEM_VARIABLES, ...names[stage]]);
  const onlyFetches = stage === 'checkout' || (stage === 'publish' && !spec.publish);
  if (!onlyFetches || !spec.github || !fetchesFromGithub(spec)) return env;
  const token = await githubToken(spec.github, 'read', process.env, signal);
  return token ? { ...env, GITHUB_READ_TOKEN: token } : env;
}
