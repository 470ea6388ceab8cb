// The comments that midwatch leaves on its pull requests. All of a report's text is untrusted.
import { randomUUID } from 'node:crypto';
import { blocks, code, prose, quote } from '../../lib/util/markdown.js';
import { pageOf } from '../../lib/contracts/run-spec.js';
import { clip, count } from '../../lib/util/text.js';
import type { EndedRun } from '../store/run.js';
import type { Pull } from '../store/pull-requests.js';

const said = (text: string | undefined, limit = 4000) => text && prose(clip(text, limit));

export function queueComment(pull: Pull, body: string): void {
  pull.comments.push({ key: randomUUID(), body });
}

function quoted(feedback: Pull['feedback'] = []): string[] {
  return feedback.map(({ author, text }) => quote(`${code(author)}: ${said(text, 200)}`));
}

function answer({ id, request, report, spent }: EndedRun, ...parts: (string | false | undefined)[]): string {
  const page = pageOf(id, request);
  const footer = `midwatch run ${code(id)}, ${count(spent.turns, 'turn')}${page ? `: <${page}>` : '.'}`;
  return blocks(...quoted(request.feedback), said(report.reply), ...parts, footer);
}

export function updatedComment(run: EndedRun, isEdited: boolean): string {
  const { verdict = 'unknown', base_commit = '', head_commit = '' } = run.report;
  const proof = `${code(head_commit.slice(0, 7))} is proven against ${code(base_commit.slice(0, 7))}, with the verdict ${code(verdict)}.`;
  return answer(
    run,
    `${isEdited ? 'The change is updated.' : 'The code is as it was.'} ${proof} The description has the new proof.`,
  );
}

export function supersededComment(run: EndedRun, willClose: boolean): string {
  return answer(
    run,
    said(run.report.root_cause),
    willClose && 'So midwatch is closing it. Reopen it if you still want it.',
  );
}

export function untouchedComment(run: EndedRun): string {
  const { title, root_cause, next_step, stopped } = run.report;
  return answer(
    run,
    `**${said(title, 300)}**`,
    said(stopped?.message ?? root_cause),
    'midwatch left the pull request as it was, so the proof in its description may be out of date.',
    said(next_step),
  );
}

export function overLimitComment(feedback: Pull['feedback'], limit: number): string {
  return blocks(
    ...quoted(feedback),
    `midwatch acts on feedback at most ${count(limit, 'time')} for one pull request (\`limits.feedback_runs\`), so it has not acted on this. Push to the branch, and it will prove your change.`,
  );
}
