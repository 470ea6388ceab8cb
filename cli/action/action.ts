import { Command } from 'commander';
import { githubChecks } from '../../lib/clients/github/checks.js';
import { errorMessage, UsageError } from '../../lib/util/errors.js';
import { redact } from '../../lib/util/secrets.js';
import { openCheckout } from '../../orchestrator/config/checkout.js';
import { readEvent } from './event.js';
import { exportCredentials, readInputs } from './inputs.js';
import { type ActionContext, checkPullRequest } from './judge.js';
import { publish, writeToDatahub } from './publish.js';
import { PullRequestWriter } from './pull-request.js';
import { failureMarkdown } from './report.js';
import { Runner } from './runner.js';

export function actionCommand(): Command {
  return new Command('action').action(async () => {
    // A copy, since the check removes variables from process.env.
    const env = { ...process.env };
    const runner = new Runner(env);
    let context: ActionContext | undefined;
    try {
      context = await loadContext(env, runner);
      process.exitCode = await run(context);
    } catch (error) {
      process.exitCode = error instanceof UsageError ? 2 : 1;
      await reportFailure(redact(errorMessage(error), env), runner, context);
    } finally {
      runner.close();
    }
  });
}

async function loadContext(env: NodeJS.ProcessEnv, runner: Runner): Promise<ActionContext> {
  const event = await readEvent(env);
  const inputs = readInputs(env);
  exportCredentials(inputs);
  const { root, folder } = await openCheckout(inputs.project);
  const name = inputs.name ?? (folder === '.' ? 'midwatch' : `midwatch/${folder}`);
  const github = githubChecks(event.github, inputs['github-token'], event.number);
  const pullRequest = new PullRequestWriter(github, event, runner, name, inputs['comment-author']);
  return { env, runner, event, inputs, root, name, github, pullRequest };
}

/** Returns the exit code. */
async function run(context: ActionContext): Promise<number> {
  const { runner, inputs, github, pullRequest } = context;
  const current = await github.pull();
  if (current.state === 'closed') {
    pullRequest.disableWrites();
    // A re-run of an earlier push's event would not check the commit that was merged.
    const isMerge = current.merged && context.event.action === 'closed' && !(await pullRequest.isOutdated());
    if (!isMerge || !inputs['write-back']) {
      await runner.summarise('The pull request is closed, so midwatch checked nothing.');
      return 0;
    }
    const result = await checkPullRequest(context, current.merged_at);
    await publish(context, result);
    return (await writeToDatahub(context, result, current)) ? 0 : 1;
  }

  // First, so that a withdrawn approval does not stay green while the check runs.
  await pullRequest.setStatus({ state: 'pending', description: 'Checking.' });
  const result = await checkPullRequest(context);
  await publish(context, result);
  if (inputs['write-back'] && !(await pullRequest.isOutdated())) await writeToDatahub(context, result);
  if (result.failure) runner.annotate('error', result.failure);
  return result.failure ? 1 : 0;
}

/** A missing verdict is always an error, even in advisory mode. */
async function reportFailure(message: string, runner: Runner, context?: ActionContext): Promise<void> {
  const markdown = failureMarkdown(message, context?.event.head.sha);
  runner.annotate('error', message);
  await runner.summarise(markdown);
  await Promise.allSettled([
    context?.pullRequest.setStatus({ state: 'error', description: "No verdict. See the job's summary." }),
    context?.pullRequest.comment(markdown),
  ]);
}
