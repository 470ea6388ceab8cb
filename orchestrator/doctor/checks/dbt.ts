import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { messageOf } from '../../../lib/errors.js';
import { SYSTEM_VARIABLES } from '../../../lib/git.js';
import type { PipelineSpec } from '../../../lib/run-spec.js';
import { pickVariables } from '../../../lib/secrets.js';
import { isRemote } from '../../config/locations.js';
import { fail, ok, skip, warn, type Deployment, type Findings } from '../check.js';

const START_TIMEOUT_MS = 120_000;

export async function* checkDbt({ pipelines, env }: Deployment): Findings {
  const isNeeded = pipelines.some(isDbt);
  if (!isNeeded && !pipelines.some(({ repo }) => isRemote(repo))) return yield skip('No pipeline uses dbt.');
  const program = env.MIDWATCH_DBT || 'dbt';
  try {
    // Not --version, which asks PyPI for the latest release.
    await promisify(execFile)(program, ['--help'], {
      env: { ...pickVariables(SYSTEM_VARIABLES, env), DO_NOT_TRACK: '1' },
      timeout: START_TIMEOUT_MS,
    });
    yield ok(`${program} starts.`);
  } catch (error) {
    yield (isNeeded ? fail : warn)(
      `${program} does not start: ${messageOf(error)}`,
      'For a dbt project, install dbt-core with its adapter, or set MIDWATCH_DBT to your dbt program.',
    );
  }
}

/** A remote project is not fetched, so only its settings can tell. */
function isDbt({ repo, path, warehouse, profiles_dir, target }: PipelineSpec): boolean {
  if (isRemote(repo)) return Boolean(profiles_dir || target || !warehouse);
  return existsSync(join(repo, path, 'dbt_project.yml'));
}
