// The comments that midwatch leaves on its pull requests. All of a report's text is untrusted.
import { randomUUID } from 'node:crypto';
import { runPageUrl } from '../../lib/contracts/run-spec.js';
import { blocks, code, prose, quote } from '../../lib/util/markdown.js';
import { clip, count } from '../../lib/util/text.js';
import type { PullRequest } from '../store/pull-requests.js';
import type { EndedRun } from '../store/run.js';

const clipped = (text: string | undefined, limit = 4000) => text && prose(clip(text, limit));

export function queueComment(pr: PullRequest, body: string): void {
  pr.comments.push({ key: randomUUID(), body });
}

function quoteFeedback(feedback: PullRequest['feedback'] = []): string[] {
  return feedback.map(({ author, text }) => quote(`${code(author)}: ${clipped(text, 200)}`));
}

function formatReply(run: EndedRun, ...parts: (string | false | undefined)[]): string {
  const { id, request, report, spent } = run;
  const page = runPageUrl(id, request);
  const footer = `midwatch run ${code(id)}, ${count(spent.turns, 'turn')}${page ? `: <${page}>` : '.'}`;
  return blocks(...quoteFeedback(request.feedback), clipped(report.reply), ...parts, footer);
}

export function updatedComment(run: EndedRun, isEdited: boolean): string {
  const { verdict = 'unknown', base_commit = '', head_commit = '' } = run.report;
  const proof = `${code(head_commit.slice(0, 7))} is proven against ${code(base_commit.slice(0, 7))}, with the verdict ${code(verdict)}.`;
  const change = isEdited ? 'The change is updated.' : 'The code is unchanged.';
  return formatReply(run, `${change} ${proof} The description has the new proof.`);
}

export function supersededComment(run: EndedRun, willClose: boolean): string {
  const closing = willClose && 'So midwatch is closing it. Reopen it if you still want it.';
  return formatReply(run, clipped(run.report.root_cause), closing);
}

export function untouchedComment(run: EndedRun): string {
  const { title, root_cause, next_step, stopped } = run.report;
  return formatReply(
    run,
    `**${clipped(title, 300)}**`,
    clipped(stopped?.message ?? root_cause),
    'midwatch left the pull request as it was, so the proof in its description may be out of date.',
    clipped(next_step),
  );
}

export function overLimitComment(feedback: PullRequest['feedback'], limit: number): string {
  return blocks(
    ...quoteFeedback(feedback),
    `midwatch acts on feedback at most ${count(limit, 'time')} for one pull request (\`limits.feedback_runs\`), so it has not acted on this. Push to the branch, and it will prove your change.`,
  );
}
