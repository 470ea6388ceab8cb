import { MarkdownBudget } from '../../agent-image/publish/markdown-budget.js';
import { blocks, quote } from '../../lib/util/markdown.js';
import type { Proof } from '../../lib/contracts/proof.js';
import { proofSections } from '../print-proof.js';
import { isApproved, type Need } from './approval.js';

/** From generous to so tight that anything fits. Every section survives at every size. */
const BUDGETS = [
  new MarkdownBudget(),
  new MarkdownBudget(50, 2000),
  new MarkdownBudget(25, 1000),
  new MarkdownBudget(10, 400),
  new MarkdownBudget(5, 200),
];
const TIGHTEST = new MarkdownBudget(2, 100);

export interface Report {
  proof: Proof;
  base: string;
  head: string;
  digest: string;
  needs: Need[];
  /** What the check went without. */
  notes: string[];
  runUrl: string;
}

export function reportMarkdown(report: Report, limit: number): string {
  for (const room of BUDGETS) {
    const markdown = render(report, room);
    if (markdown.length <= limit) return markdown;
  }
  return render(report, TIGHTEST);
}

/** Takes the place of an earlier verdict, which would otherwise pass for this commit's. */
export function failureMarkdown(message: string, head?: string): string {
  const room = new MarkdownBudget();
  const subject = head ? room.name(head.slice(0, 10)) : 'this change';
  return blocks(`## No verdict: midwatch could not check ${subject}`, room.codeBlock(message));
}

function render({ proof, base, head, digest, needs, notes, runUrl }: Report, room: MarkdownBudget): string {
  const [heading, headline, ...rest] = proofSections(proof, room);
  const [from, to] = [base, head].map((commit) => room.name(commit.slice(0, 10)));
  return blocks(
    heading,
    notes.length > 0 && quote(room.list(notes, (note) => room.prose(note))),
    headline,
    needs.length > 0 && approvalSection(needs, room),
    ...rest,
    '---',
    'Columns that are labelled PII are masked here. That is best effort.',
    `midwatch checked ${to} against ${from} · record \`sha256:${digest}\` · [Job](<${runUrl}>)`,
  );
}

function approvalSection(needs: Need[], room: MarkdownBudget): string {
  const waitingFirst = needs.toSorted((a, b) => Number(!!a.approval) - Number(!!b.approval));
  return blocks(
    '### Approval',
    isApproved(needs)
      ? 'This commit is approved. A new push voids that.'
      : 'The status turns green once each of these has approved this commit in a review:',
    room.list(waitingFirst, (need) => needLine(need, room)),
  );
}

function needLine({ owner, isDefault, ids, approval, refused }: Need, room: MarkdownBudget): string {
  const who =
    owner === undefined
      ? 'A default approver'
      : `${isDefault ? 'A default approver, for ' : ''}${room.name(owner)}`;
  if (approval) return `${who}: approved by ${room.name(approval.user.login)}.`;
  const state = ids.length > 0 ? 'waiting' : 'the owners file names nobody who can, the author aside';
  const reasons = room.inline(refused, ({ login, why }) => `${room.name(login)} ${why}`);
  return `${who}: ${state}.${reasons && ` ${reasons}.`}`;
}
