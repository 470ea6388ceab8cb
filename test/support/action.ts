import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { inputVariable } from '../../cli/action/inputs.js';
import { midwatch } from './cli.js';
import { startPullServer } from './github-pull-server.js';
import { TOKEN } from './github-server.js';
import { type Repo, tempDir } from './repo.js';

export const AUTHOR = { id: 1, login: 'ada' };

interface RunOptions {
  inputs?: Record<string, string>;
  env?: NodeJS.ProcessEnv;
  event?: string;
  action?: string;
  /** By default, the tip of `change`. */
  head?: string;
  isFork?: boolean;
}

/** A pull request from the branch `change` to `main`, and a runner that checks it. */
export async function pullRequestOf(origin: Repo, defaults: RunOptions['inputs'] = {}) {
  const github = await startPullServer();
  const tip = () => origin.git('rev-parse', 'change');
  github.pull.head.sha = tip();

  /** As actions/checkout leaves it: the merge commit, detached and with no parents. */
  function checkOut(head: string): string {
    const tree = origin.git('merge-tree', '--write-tree', 'main', head);
    const merge = origin.git('commit-tree', '-p', 'main', '-p', head, '-m', 'Merge', tree);
    origin.git('update-ref', 'refs/pull/7/merge', merge);
    const cwd = tempDir();
    const git = (...args: string[]) => execFileSync('git', args, { cwd, stdio: 'pipe' });
    git('init');
    git('remote', 'add', 'origin', `file://${origin.dir}`);
    git('fetch', '--depth=1', 'origin', '+refs/pull/7/merge:refs/remotes/pull/7/merge');
    git('checkout', '--detach', 'refs/remotes/pull/7/merge');
    return cwd;
  }

  async function run({
    event = 'pull_request',
    action = 'synchronize',
    head = tip(),
    ...rest
  }: RunOptions = {}) {
    github.pull.head.sha = tip();
    const pull_request = {
      number: 7,
      title: 'Tidy the models',
      html_url: 'https://github.example/acme/analytics/pull/7',
      user: AUTHOR,
      base: { sha: origin.git('rev-parse', 'main'), ref: github.pull.base.ref, repo: { id: 1 } },
      head: { sha: head, ref: 'change', repo: { id: rest.isFork ? 2 : 1 } },
    };
    const payload = { action, pull_request, repository: { id: 1, default_branch: 'main' } };
    const temp = tempDir({ 'event.json': JSON.stringify(payload), output: '', summary: '' });
    const inputs = Object.entries({ 'github-token': TOKEN, ...defaults, ...rest.inputs });
    const { code, stdout, stderr } = await midwatch(['action'], {
      cwd: checkOut(head),
      env: {
        GITHUB_EVENT_NAME: event,
        GITHUB_EVENT_PATH: join(temp, 'event.json'),
        GITHUB_OUTPUT: join(temp, 'output'),
        GITHUB_STEP_SUMMARY: join(temp, 'summary'),
        GITHUB_REPOSITORY: 'acme/analytics',
        GITHUB_API_URL: github.url,
        GITHUB_SERVER_URL: github.url,
        GITHUB_RUN_ID: '99',
        RUNNER_TEMP: temp,
        ...Object.fromEntries(inputs.map(([name, value]) => [inputVariable(name), value])),
        ...rest.env,
      },
    });
    const read = (name: string) => readFileSync(join(temp, name), 'utf8');
    const entries = read('output').matchAll(/^([\w-]+)<<(.+)\n([^]*?)\n\2$/gm);
    const outputs = Object.fromEntries(Array.from(entries, ([, name = '', , value = '']) => [name, value]));
    const log = stdout + stderr;
    return {
      code,
      log,
      commands: commandsIn(log),
      outputs,
      summary: read('summary'),
      status: github.statuses.at(-1),
    };
  }
  return { github, run, tip };
}

/** The lines that a runner would obey. */
function commandsIn(log: string): string[] {
  const heard = log.replace(/^::stop-commands::(.+)\n[^]*?^::\1::$/m, '');
  return heard.split('\n').filter((line) => /^\s*::|##\[/.test(line));
}
