import { NoWarehouse } from '../../lib/util/errors.js';
import { SYSTEM_VARIABLES } from '../../lib/util/git.js';
import { isReservedVariable } from '../../lib/util/secrets.js';
import { loadConfig } from '../../orchestrator/config/config.js';
import { pipelineIn } from '../../orchestrator/config/discover.js';
import { checkDirectory } from '../check.js';
import type { PullEvent } from './event.js';
import type { Inputs } from './inputs.js';

/** The check itself reads these. */
const SETTINGS = /^(DBT_(PROFILES_DIR|TARGET|TARGET_PATH)$|DATAHUB_)/;

export type Measured = Awaited<ReturnType<typeof checkDirectory>> & { notes: string[] };

/** Checks the change, with data if there is any to be had. `notes` say what the check went without. */
export async function measure(inputs: Inputs, event: PullEvent): Promise<Measured> {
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
  const { variables } = await pipelineIn(config, inputs.project, { ...options, data: false });
  const withheld = narrowEnvironment(inputs.variables).filter((name) => variables.includes(name));
  const notes = withheld.map(
    (name) => `The project reads \`${name}\`, which was withheld: the input \`variables\` does not list it.`,
  );
  const withoutData = async (why: string) => ({
    ...(await checkDirectory(inputs.project, { ...options, data: false })),
    notes: [`Data went unchecked. ${why}`, ...notes],
  });

  if (inputs.data === 'false') return withoutData('The input `data` is false.');
  if (event.isFork) return withoutData('This pull request comes from a fork, which gets no credentials.');
  try {
    return { ...(await checkDirectory(inputs.project, options)), notes };
  } catch (error) {
    if (inputs.data === 'true' || !(error instanceof NoWarehouse)) throw error;
    return withoutData(`This job has no way into the warehouse: ${error.message}`);
  }
}

/**
 * A check gives dbt each variable that the project names, and here the change's author chooses the names.
 * So all go that the workflow does not list. It returns those that went.
 */
function narrowEnvironment(listed: string[]): string[] {
  const isKept = (name: string) =>
    [...SYSTEM_VARIABLES, ...listed].includes(name) || SETTINGS.test(name) || isReservedVariable(name);
  const names = Object.keys(process.env);
  // A secret that a run may not have arrives as an empty value.
  const empty = names.filter((name) => !process.env[name]);
  const withheld = names.filter((name) => process.env[name] && !isKept(name));
  for (const name of [...empty, ...withheld]) delete process.env[name];
  return withheld;
}
