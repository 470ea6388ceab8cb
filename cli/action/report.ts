import { MarkdownBudget } from '../../agent-image/publish/markdown-budget.js';
import type { Proof } from '../../lib/contracts/proof.js';
import { blocks, quote } from '../../lib/util/markdown.js';
import { proofSections } from '../shared/print-proof.js';
import { isApproved, type RequiredApproval } from './approval.js';

/** Tried in order until the report fits. Every section is kept at every size. */
const BUDGETS = [
  new MarkdownBudget(),
  new MarkdownBudget(50, 2000),
  new MarkdownBudget(25, 1000),
  new MarkdownBudget(10, 400),
  new MarkdownBudget(5, 200),
];
const TIGHTEST = new MarkdownBudget(2, 100);

interface CheckReport {
  proof: Proof;
  base: string;
  head: string;
  digest: string;
  needs: RequiredApproval[];
  /** What the check had to skip. */
  notes: string[];
  runUrl: string;
}

export function reportMarkdown(report: CheckReport, limit: number): string {
  for (const budget of BUDGETS) {
    const markdown = render(report, budget);
    if (markdown.length <= limit) return markdown;
  }
  return render(report, TIGHTEST);
}

/** Replaces an earlier verdict, which would otherwise be mistaken for this commit's. */
export function failureMarkdown(message: string, head?: string): string {
  const budget = new MarkdownBudget();
  const subject = head ? budget.name(head.slice(0, 10)) : 'this change';
  return blocks(`## No verdict: midwatch could not check ${subject}`, budget.codeBlock(message));
}

function render(report: CheckReport, budget: MarkdownBudget): string {
  const { proof, base, head, digest, needs, notes, runUrl } = report;
  const [heading, headline, ...rest] = proofSections(proof, budget);
  const [from, to] = [base, head].map((commit) => budget.name(commit.slice(0, 10)));
  return blocks(
    heading,
    notes.length > 0 && quote(budget.list(notes, (note) => budget.prose(note))),
    headline,
    needs.length > 0 && approvalSection(needs, budget),
    ...rest,
    '---',
    'Columns labelled as PII are masked here, on a best-effort basis.',
    `midwatch checked ${to} against ${from} · record \`sha256:${digest}\` · [Job](<${runUrl}>)`,
  );
}

function approvalSection(needs: RequiredApproval[], budget: MarkdownBudget): string {
  const waitingFirst = needs.toSorted((a, b) => Number(!!a.approval) - Number(!!b.approval));
  return blocks(
    '### Approval',
    isApproved(needs)
      ? 'This commit is approved. A new push needs a new approval.'
      : 'The status turns green once each of these has approved this commit in a review:',
    budget.list(waitingFirst, (need) => approvalLine(need, budget)),
  );
}

function approvalLine(need: RequiredApproval, budget: MarkdownBudget): string {
  const { owner, isDefault, ids, approval, uncounted } = need;
  const prefix = isDefault ? 'A default approver, for ' : '';
  const who = owner === undefined ? 'A default approver' : prefix + budget.name(owner);
  if (approval) return `${who}: approved by ${budget.name(approval.user.login)}.`;
  const state = ids.length > 0 ? 'waiting' : 'the owners file lists no approver other than the author';
  const reasons = budget.inline(uncounted, ({ login, why }) => `${budget.name(login)} ${why}`);
  return `${who}: ${state}.${reasons && ` ${reasons}.`}`;
}
