import { mkdtemp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { MAX_BODY } from '../../agent-image/publish/body.js';
import { MarkdownBudget } from '../../agent-image/publish/markdown-budget.js';
import { writeBack } from '../../lib/clients/datahub/write-back.js';
import type { CurrentPullRequest } from '../../lib/clients/github/checks.js';
import { resolveDatahubSettings } from '../../lib/contracts/datahub-settings.js';
import { canonicalJson } from '../../lib/contracts/record/record.js';
import { errorMessage } from '../../lib/util/errors.js';
import { blocks } from '../../lib/util/markdown.js';
import { redactAll } from '../../lib/util/secrets.js';
import { loadConfig } from '../../orchestrator/config/config.js';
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

  const markdown = reportMarkdown(report, MAX_BODY - MARKER_LENGTH);
  const url = await pullRequest.comment(markdown, buildSlackAlert(context, proof));
  await runner.setOutputs({ 'comment-url': url });
  await pullRequest.setStatus(status, url);
}

/** A Slack error does not fail the check. The next run tries again. */
function buildSlackAlert(context: ActionContext, proof: CheckResult['proof']) {
  const { 'slack-token': token, 'slack-channel': channel } = context.inputs;
  if (!(token ?? channel) || (proof.severity !== 'HIGH' && proof.severity !== 'CRITICAL')) return undefined;
  return async (): Promise<boolean> => {
    try {
      if (!token || !channel) throw new Error('Set both slack-token and slack-channel.');
      const { notifySlack } = await import('./slack.js');
      await notifySlack(context, proof, channel, token);
      return true;
    } catch (error) {
      context.runner.annotate('warning', `The Slack notification failed. ${errorMessage(error)}`);
      return false;
    }
  };
}

/** Proposes contracts; with `merged`, also records the decision. Returns whether every record was written. */
export async function writeToDatahub(
  { event, inputs, runner }: ActionContext,
  result: CheckResult,
  merged?: CurrentPullRequest,
) {
  // A fork has no token, and must not write to the catalog without one.
  if (event.isFork) return true;
  const settings = resolveDatahubSettings((await loadConfig(inputs.config)).datahub);
  if (!settings) {
    runner.annotate('warning', 'write-back is true, but there is no DataHub URL. Set DATAHUB_GMS_URL.');
    return false;
  }
  const approvers = result.needs.flatMap(({ approval }) =>
    approval && result.isReleased ? `${approval.user.login} (${approval.user.id})` : [],
  );
  const { ok, records } = await writeBack({
    settings: { ...settings, write_back: true },
    proof: result.proof,
    merge: merged && {
      pull_request_url: event.html_url,
      commit: merged.merge_commit_sha ?? result.head,
      approver: [...new Set(approvers)].join(', ') || undefined,
      proof_digest: result.record.digest,
    },
  });
  const budget = new MarkdownBudget(20, 300);
  const list = budget.list(records, ({ message }) => budget.prose(message));
  await runner.summarise(`\n${blocks('### DataHub', list || 'There was nothing to write.')}`);
  if (!ok) runner.annotate('warning', "Some records were not written to DataHub. See the job's summary.");
  return ok;
}
