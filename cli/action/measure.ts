import { NoWarehouse } from '../../lib/util/errors.js';
import { SYSTEM_VARIABLES } from '../../lib/util/git.js';
import { isReservedVariable } from '../../lib/util/secrets.js';
import { loadConfig } from '../../orchestrator/config/config.js';
import { discoverPipeline } from '../../orchestrator/config/discover.js';
import { checkDirectory } from '../check.js';
import type { PullRequestEvent } from './event.js';
import type { Inputs } from './inputs.js';

/** The check itself reads these. */
const SETTINGS = /^(DBT_(PROFILES_DIR|TARGET|TARGET_PATH)$|DATAHUB_)/;

export type MeasuredChange = Awaited<ReturnType<typeof checkDirectory>> & { notes: string[] };

/** Checks the change, with data if a warehouse is available. `notes` list what the check had to skip. */
export async function measure(inputs: Inputs, event: PullRequestEvent): Promise<MeasuredChange> {
  const options = {
    base: event.base.sha,
    head: event.head.sha,
    config: inputs.config,
    warehouse: inputs.warehouse,
    profilesDir: inputs['profiles-dir'],
    target: inputs.target,
    vars: inputs.vars,
    timeoutMinutes: inputs['timeout-minutes'],
  };
  const config = await loadConfig(inputs.config);
  const { variables } = await discoverPipeline(config, inputs.project, { ...options, data: false });
  const withheld = narrowEnvironment(inputs.variables).filter((name) => variables.includes(name));
  const notes = withheld.map(
    (name) => `The project reads \`${name}\`, which was withheld: the input \`variables\` does not list it.`,
  );
  const withoutData = async (why: string) => ({
    ...(await checkDirectory(inputs.project, { ...options, data: false })),
    notes: [`Data was not checked. ${why}`, ...notes],
  });

  if (inputs.data === 'false') return withoutData('The input `data` is false.');
  if (event.isFork) return withoutData('This pull request comes from a fork, which gets no credentials.');
  try {
    return { ...(await checkDirectory(inputs.project, options)), notes };
  } catch (error) {
    if (inputs.data === 'true' || !(error instanceof NoWarehouse)) throw error;
    return withoutData(`This job cannot access the warehouse: ${error.message}`);
  }
}

/**
 * A check passes dbt every variable that the project names, and the pull request's author controls those names.
 * So this deletes every variable that the workflow does not list, and returns their names.
 */
function narrowEnvironment(listed: string[]): string[] {
  const isKept = (name: string) =>
    [...SYSTEM_VARIABLES, ...listed].includes(name) || SETTINGS.test(name) || isReservedVariable(name);
  const names = Object.keys(process.env);
  // GitHub passes a secret that this run may not read as an empty value.
  const empty = names.filter((name) => !process.env[name]);
  const withheld = names.filter((name) => process.env[name] && !isKept(name));
  for (const name of [...empty, ...withheld]) delete process.env[name];
  return withheld;
}
