import { mkdtemp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { MAX_BODY } from '../../agent-image/publish/body.js';
import { canonicalJson } from '../../lib/contracts/record/record.js';
import { errorMessage } from '../../lib/util/errors.js';
import { redactAll } from '../../lib/util/secrets.js';
import type { ActionContext, CheckResult } from './judge.js';
import { MARKER_LENGTH } from './pull-request.js';
import { reportMarkdown } from './report.js';

/** A step's summary is limited to 1 MiB, and a character takes up to three bytes. */
const MAX_SUMMARY = 340_000;

/** The summary and the outputs come first: they need no permission. */
export async function publish(context: ActionContext, result: CheckResult): Promise<void> {
  const { env, event, runner, pullRequest } = context;
  const { record, status, base, head, needs, notes } = result;
  const proof = redactAll(result.proof, env);
  const report = { proof, base, head, needs, notes, digest: record.digest, runUrl: event.runUrl };
  runner.log([...notes, `Verdict: ${status.description}`].join('\n'));
  await runner.summarise(reportMarkdown(report, MAX_SUMMARY));

  const folder = await mkdtemp(join(event.tempDir, 'midwatch-'));
  const save = (name: string, text: string) =>
    writeFile(join(folder, name), text).then(() => join(folder, name));
  await runner.setOutputs({
    verdict: proof.verdict,
    severity: proof.severity,
    state: status.state,
    approved: result.isReleased,
    'data-checked': !proof.without_data,
    digest: record.digest,
    'record-file': await save('record.json', canonicalJson(record)),
    'compat-file': proof.compat?.patch && (await save('compat.patch', proof.compat.patch)),
  });

  const url = await pullRequest.comment(
    reportMarkdown(report, MAX_BODY - MARKER_LENGTH),
    buildSlackAlert(context, proof),
  );
  await runner.setOutputs({ 'comment-url': url });
  await pullRequest.setStatus(status, url);
}

/** A Slack error does not fail the check. The next run tries again. */
function buildSlackAlert({ env, inputs, event, name, runner }: ActionContext, proof: CheckResult['proof']) {
  const { 'slack-token': token, 'slack-channel': channel } = inputs;
  if (!(token ?? channel) || (proof.severity !== 'HIGH' && proof.severity !== 'CRITICAL')) return undefined;
  return async (): Promise<boolean> => {
    try {
      if (!token || !channel) throw new Error('Set both slack-token and slack-channel.');
      const { notifySlack: tellSlack } = await import('./slack.js');
      await tellSlack({ channel, env: { ...env, SLACK_BOT_TOKEN: token } }, name, event, proof);
      return true;
    } catch (error) {
      runner.annotate('warning', `The Slack notification failed. ${errorMessage(error)}`);
      return false;
    }
  };
}
