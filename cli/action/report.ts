import { checkMarkdown } from '../../agent-image/publish/check-report.js';
import type { Section } from '../../agent-image/publish/first-screen.js';
import { MarkdownBudget } from '../../agent-image/publish/markdown-budget.js';
import type { Proof } from '../../lib/contracts/proof.js';
import { listPassage } from '../../lib/summary/word-budget.js';
import { blocks, fold } from '../../lib/util/markdown.js';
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
  const [from, to] = [base, head].map((commit) => budget.name(commit.slice(0, 10)));
  const opening = [{ ...listPassage('Note', notes), isQuoted: true }];
  return blocks(
    checkMarkdown(proof, budget, {
      opening,
      closing: needs.length > 0 ? [approvalSection(needs, budget)] : [],
    }),
    fold(
      'About this check',
      budget.list(notes, budget.prose),
      'Columns labelled as PII are masked here, on a best-effort basis.',
      `midwatch checked ${to} against ${from} · record \`sha256:${digest}\` · [Job](<${runUrl}>)`,
    ),
  );
}

function approvalSection(needs: RequiredApproval[], budget: MarkdownBudget): Section {
  const waitingFirst = needs.toSorted((a, b) => Number(!!a.approval) - Number(!!b.approval));
  const waiting = needs.flatMap(({ owner, approval }) => (approval ? [] : (owner ?? 'a default approver')));
  return {
    label: 'Approval',
    lead: isApproved(needs)
      ? 'This commit is approved. A new push needs a new approval.'
      : `Waiting for ${waiting.join(', ')}.`,
    after: fold(
      'Approvers',
      'The status turns green once each of these has approved this commit in a review:',
      budget.list(waitingFirst, (need) => approvalLine(need, budget)),
    ),
  };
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
