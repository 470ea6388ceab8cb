import type { Diagnosis, Proposal } from '../../lib/contracts/run-report.js';
import { describeCost, type Saving } from '../../lib/contracts/scan.js';
import { blocks, plainLine, prose, quote } from '../../lib/util/markdown.js';
import { clip, count } from '../../lib/util/text.js';
import { MarkdownBudget } from './markdown-budget.js';
import {
  blastRadius,
  headline,
  notChecked,
  rollback,
  stepList,
  syntheticRows,
  tablesAffected,
  testResults,
  verdictHeading,
} from './proof-sections.js';

/** GitHub's limit for a pull request's body. */
export const MAX_BODY = 65_536;
const MAX_TITLE = 200;
const MAX_SUMMARY = 400;

/** Tried in order until the body fits. Anything fits in `TIGHTEST`, and no section is ever dropped. */
const SIZES = [
  { budget: new MarkdownBudget(), diff: 60_000 },
  { budget: new MarkdownBudget(50, 2000), diff: 45_000 },
  { budget: new MarkdownBudget(25, 1000), diff: 25_000 },
  { budget: new MarkdownBudget(10, 400), diff: 10_000 },
];
const TIGHTEST = { budget: new MarkdownBudget(3, 150), diff: 4000 };

export interface PullRequestContent extends Pick<Proposal, 'diagnosis' | 'proof' | 'spent' | 'base_commit'> {
  runId: string;
  /** The run's page. */
  url?: string;
  /** The digest of the run's record. */
  digest?: string;
  diff: string;
  /** Limitations from the dispatcher, listed under "Not checked". */
  caveats: string[];
  seconds: number;
}

export function pullRequestTitle({ title }: Diagnosis): string {
  return clip(plainLine(title), MAX_TITLE) || 'Fix the failing pipeline';
}

/** For a fix that is on a branch, so its diff can safely be truncated. */
export function pullRequestBody(fix: PullRequestContent): string {
  for (const { budget, diff } of SIZES) {
    const body = render(fix, budget, diff);
    if (body.length <= MAX_BODY) return body;
  }
  return render(fix, TIGHTEST.budget, TIGHTEST.diff);
}

/** For a fix that is not on a branch: the diff in the body is the only copy. */
export function bodyWithWholeDiff(fix: PullRequestContent): string {
  return render(fix, new MarkdownBudget(), Infinity);
}

function render(fix: PullRequestContent, budget: MarkdownBudget, diffLimit: number): string {
  const { diagnosis } = fix;
  const proof = { ...fix.proof, unchecked: [...new Set([...fix.proof.unchecked, ...fix.caveats])] };
  const author = diagnosis.found_by ? budget.name(diagnosis.found_by) : 'midwatch';
  const title = prose(pullRequestTitle(diagnosis));
  const details = rootCause(diagnosis, budget);
  return `${blocks(
    verdictHeading(proof),
    `Summary by ${author}:`,
    quote(blocks(`**${title}**`, prose(clip(diagnosis.root_cause, MAX_SUMMARY)))),
    headline(proof),
    motivation(diagnosis, budget),
    '### Root cause',
    details ? `Diagnosis by ${author} (does not affect the verdict):` : 'See the summary above.',
    details && quote(details),
    '### Change',
    budget.codeBlock(fix.diff, 'diff', diffLimit),
    testResults(proof, budget),
    tablesAffected(proof, budget),
    syntheticRows(proof, budget),
    blastRadius(proof, budget),
    rollback(proof, budget),
    notChecked(proof, budget),
    '---',
    'Columns labelled PII are masked (best effort).',
    footer(fix, author, budget),
    fix.digest && `Proof digest: \`${fix.digest}\``,
  )}\n`;
}

/** The section that says why the pull request was opened. */
function motivation(diagnosis: Diagnosis, budget: MarkdownBudget): string {
  if (diagnosis.recovery)
    return blocks('### Recovery steps besides this revert', stepList(diagnosis.recovery, budget));
  return diagnosis.saving ? cost(diagnosis.saving, budget) : symptom(diagnosis, budget);
}

function symptom({ symptom }: Diagnosis, budget: MarkdownBudget): string {
  if (!symptom) return blocks('### Symptom', 'No error was recorded.');
  const file = symptom.file ? ` in ${budget.name(symptom.file)}` : '';
  const failed = `${budget.name(symptom.node)}${file} failed:`;
  return blocks('### Symptom', failed, budget.codeBlock(symptom.error));
}

function cost(saving: Saving, budget: MarkdownBudget): string {
  const { model, seconds_before, seconds_after, runs, is_within_noise } = saving;
  const time = (seconds: number) => `${Number(seconds.toPrecision(3))} s`;
  const result = is_within_noise
    ? 'The saving is within noise.'
    : `That is ${Math.round(100 * (1 - seconds_after / seconds_before))}% less time.`;
  return blocks(
    '### Cost',
    `In the sandbox, ${budget.name(model)} takes ${time(seconds_before)} before and ${time(seconds_after)} after (median of ${runs} runs each). ${result}`,
    saving.cost?.unit === 'credits' && `In production: ${budget.prose(describeCost(saving.cost))}.`,
  );
}

function rootCause({ root_cause, evidence, tried, next_step }: Diagnosis, budget: MarkdownBudget): string {
  const labelled = (label: string, items: string[]) =>
    items.length > 0 && blocks(label, budget.list(items, budget.prose));
  return blocks(
    // A short root cause is already in the summary.
    ...clip(root_cause.length > MAX_SUMMARY ? root_cause : '', budget.characters)
      .split(/\n\s*\n/)
      .map(prose),
    labelled('Evidence:', evidence),
    labelled('Tried:', tried),
    next_step && `Next: ${budget.prose(next_step)}`,
  );
}

function footer(fix: PullRequestContent, author: string, budget: MarkdownBudget): string {
  const { runId, url, base_commit, spent, seconds } = fix;
  const elapsed = Math.max(1, Math.round(seconds));
  return [
    `Found by ${author}`,
    count(spent.turns, 'turn'),
    spent.cost_usd > 0 && spent.cost_usd < 0.01 ? 'under 0.01 USD' : `${spent.cost_usd.toFixed(2)} USD`,
    elapsed < 60 ? `${elapsed} s` : `${Math.floor(elapsed / 60)} min ${elapsed % 60} s`,
    `midwatch run ${budget.name(runId)} on ${budget.name(base_commit.slice(0, 10))}`,
    ...(url ? [`[Timeline and transcript](<${url}>)`] : []),
  ].join(' · ');
}
