import { Command } from 'commander';
import { TOKEN_VARIABLE as DATAHUB_TOKEN } from '../../lib/contracts/datahub-settings.js';
import { messageOf, UsageError } from '../../lib/util/errors.js';
import { githubChecks } from '../../lib/clients/github/checks.js';
import { redact } from '../../lib/util/secrets.js';
import { REPAIR_KEY } from '../../lib/warehouses/snowflake/access.js';
import { openCheckout } from '../../orchestrator/config/checkout.js';
import { readEvent } from './event.js';
import { readInputs } from './inputs.js';
import { type Context, judge } from './judge.js';
import { PullRequest } from './pull-request.js';
import { publish } from './publish.js';
import { failureMarkdown } from './report.js';
import { Runner } from './runner.js';
import { tellDatahub } from './write-back.js';

export function actionCommand(): Command {
  return new Command('action').action(async () => {
    // A copy, since the check narrows the process's own.
    const env = { ...process.env };
    const runner = new Runner(env);
    let context: Context | undefined;
    try {
      context = await contextOf(env, runner);
      process.exitCode = await run(context);
    } catch (error) {
      process.exitCode = error instanceof UsageError ? 2 : 1;
      await reportFailure(redact(messageOf(error), env), runner, context);
    } finally {
      runner.close();
    }
  });
}

async function contextOf(env: NodeJS.ProcessEnv, runner: Runner): Promise<Context> {
  const event = await readEvent(env);
  const inputs = readInputs(env);
  if (inputs['snowflake-key']) process.env[REPAIR_KEY] = inputs['snowflake-key'];
  if (inputs['datahub-token']) process.env[DATAHUB_TOKEN] = inputs['datahub-token'];
  const { root, folder } = await openCheckout(inputs.project);
  const name = inputs.name ?? (folder === '.' ? 'midwatch' : `midwatch/${folder}`);
  const forge = githubChecks(event.github, inputs['github-token'], event.number);
  const pull = new PullRequest(forge, event, runner, { name, author: inputs['comment-author'] });
  return { env, runner, event, inputs, root, name, forge, pull };
}

/** Returns the exit code. */
async function run(context: Context): Promise<number> {
  const { runner, inputs, forge, pull } = context;
  const now = await forge.pull();
  if (now.state === 'closed') {
    pull.leaveAlone();
    // An event for an earlier push, run again, did not judge what was merged.
    const isMerge = now.merged && context.event.action === 'closed' && !(await pull.isOutdated());
    if (!isMerge || !inputs['write-back']) {
      await runner.summarise('The pull request is closed, so midwatch checked nothing.');
      return 0;
    }
    const judged = await judge(context, now.merged_at);
    await publish(context, judged);
    return (await tellDatahub(context, judged, now)) ? 0 : 1;
  }

  // First, so that a withdrawn approval does not stay green while the check runs.
  await pull.setStatus({ state: 'pending', description: 'Checking.' });
  const judged = await judge(context);
  await publish(context, judged);
  if (inputs['write-back'] && !(await pull.isOutdated())) await tellDatahub(context, judged);
  if (judged.failure) runner.annotate('error', judged.failure);
  return judged.failure ? 1 : 0;
}

/** No verdict is never a pass, even when advisory. */
async function reportFailure(message: string, runner: Runner, context?: Context): Promise<void> {
  const markdown = failureMarkdown(message, context?.event.head.sha);
  runner.annotate('error', message);
  await runner.summarise(markdown);
  await Promise.allSettled([
    context?.pull.setStatus({ state: 'error', description: "No verdict. See the job's summary." }),
    context?.pull.comment(markdown),
  ]);
}
