import { errorMessage, NoWarehouse } from '../../lib/util/errors.js';
import { type Git, gitCredentials, openGit, SYSTEM_VARIABLES } from '../../lib/util/git.js';
import { isReservedVariable } from '../../lib/util/secrets.js';
import { loadConfig } from '../../orchestrator/config/config.js';
import { discoverPipeline } from '../../orchestrator/config/discover.js';
import { checkDirectory } from '../check.js';
import type { PullRequestEvent } from './event.js';
import type { ActionContext } from './judge.js';

const DEPTHS = ['--depth=100', '--depth=1000', '--unshallow'];
/** The check itself reads these. */
const SETTINGS = /^(DBT_(PROFILES_DIR|TARGET|TARGET_PATH)$|DATAHUB_)/;

type CheckWithNotes = Awaited<ReturnType<typeof checkDirectory>> & { notes: string[] };

/** Checks the change, with data if a warehouse is available. `notes` list what the check had to skip. */
export async function measure({ root, inputs, event }: ActionContext): Promise<CheckWithNotes> {
  await fetchCommits(root, event, inputs['github-token']);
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

/** actions/checkout fetches only the merge commit. This fetches the base and the head, back to their merge base. */
async function fetchCommits(root: string, event: PullRequestEvent, token: string): Promise<void> {
  const [base, head] = [event.base.sha, event.head.sha];
  const git = openGit(root, { env: buildCredentials(event.github.git_url, token) });
  for (const depth of DEPTHS) {
    const isShallow = (await git('rev-parse', '--is-shallow-repository')).trim() === 'true';
    if (await hasMergeBase(git, base, head, isShallow)) return;
    const options = ['--no-tags', '--no-recurse-submodules', ...(isShallow ? [depth] : [])];
    await git('fetch', ...options, 'origin', base, head).catch((error: unknown) => {
      const advice = 'The job needs "contents: read".';
      throw new Error(`Cannot fetch the pull request's commits. ${advice} ${errorMessage(error)}`);
    });
  }
}

/** A merge base can be trusted only if neither side's own history is truncated. */
function hasMergeBase(git: Git, base: string, head: string, isShallow: boolean): Promise<boolean> {
  return git('rev-list', '--max-parents=0', `${base}...${head}`).then(
    (roots) => !isShallow || roots.trim() === '',
    () => false,
  );
}

/** An empty value first drops the header that actions/checkout may have left: GitHub refuses two. */
function buildCredentials(url: string, token: string): Record<string, string> {
  const { GIT_CONFIG_KEY_0: key = '', GIT_CONFIG_VALUE_0: header = '' } = gitCredentials(url, token);
  return {
    GIT_CONFIG_COUNT: '2',
    GIT_CONFIG_KEY_0: key,
    GIT_CONFIG_VALUE_0: '',
    GIT_CONFIG_KEY_1: key,
    GIT_CONFIG_VALUE_1: header,
  };
}
