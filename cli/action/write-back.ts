import { MarkdownBudget } from '../../agent-image/publish/markdown-budget.js';
import { writeBack } from '../../lib/clients/datahub/write-back.js';
import type { CurrentPullRequest } from '../../lib/clients/github/checks.js';
import { resolveDatahubSettings } from '../../lib/contracts/datahub-settings.js';
import { blocks } from '../../lib/util/markdown.js';
import { loadConfig } from '../../orchestrator/config/config.js';
import type { ActionContext, CheckResult } from './judge.js';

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
