import type { Diagnosis, Proposal } from '../../lib/contracts/run-report.js';
import { describeCost, isRecorded, describeSaving, type Saving } from '../../lib/contracts/scan.js';
import { proofActionPassage } from '../../lib/summary/proof.js';
import { clipWords, textPassage } from '../../lib/summary/word-budget.js';
import { blocks, fold, plainLine, prose, quote } from '../../lib/util/markdown.js';
import { clip, count, number } from '../../lib/util/text.js';
import { firstScreen, preparationScripts, type Section } from './first-screen.js';
import { MarkdownBudget } from './markdown-budget.js';
import { proofDetail, stepList } from './proof-sections.js';

/** GitHub's limit for a pull request's body. */
export const MAX_BODY = 65_536;
const MAX_TITLE = 200;
/** A short diff follows the root cause, a longer one ends the first screen, and the longest is folded. */
const DIFF_LINES = { short: 25, open: 70 };
const LINE_WIDTH = 160;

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
  const { recovery, saving, next_step } = diagnosis;
  const proof = { ...fix.proof, unchecked: [...new Set([...fix.proof.unchecked, ...fix.caveats])] };
  const author = diagnosis.found_by ? budget.name(diagnosis.found_by) : 'midwatch';
  const height = measureHeight(fix.diff);
  const diff = budget.codeBlock(fix.diff, 'diff', diffLimit);
  const [isShort, isFolded] = [height <= DIFF_LINES.short, height > DIFF_LINES.open];
  const isOpen = !isFolded && fix.diff.length <= diffLimit;
  const reason = `${recovery || saving ? 'Reason' : 'Root cause'}, by ${clipWords(diagnosis.found_by ?? 'midwatch', 2)}`;
  const opening: Section[] = [
    { ...textPassage(reason, diagnosis.root_cause), isQuoted: true },
    isOpen
      ? { label: 'Change', after: isShort ? diff : undefined }
      : { label: 'Change', lead: describeDiff(fix.diff), isEssential: true, after: fold('Diff', diff) },
    { label: 'Saving', lead: saving && describeSaving(saving), isEssential: true },
  ];
  const later = recovery && 'Then follow the recovery steps.';
  const closing: Section[] = [
    {
      ...proofActionPassage(proof, { later }),
      after: preparationScripts(proof, budget),
    },
    { ...textPassage('Also', next_step), isQuoted: true, after: isOpen && !isShort ? diff : undefined },
  ];
  return `${blocks(
    firstScreen(proof, opening, closing),
    recovery && fold('Recovery steps besides this revert', stepList(recovery, budget)),
    saving && cost(saving, budget),
    fold(
      'Root cause and evidence',
      !recovery && !saving && symptom(diagnosis, budget),
      `Diagnosis by ${author} (does not affect the verdict):`,
      quote(rootCause(diagnosis, budget)),
    ),
    proofDetail(proof, budget),
    fold(
      'About this run',
      'Measured on a copy of the data. Columns labelled PII are masked (best effort).',
      footer(fix, author, budget),
      fix.digest && `Proof digest: \`${fix.digest}\``,
    ),
  )}\n`;
}

/** In lines on a screen, where a long one wraps. */
function measureHeight(text: string): number {
  const lines = text.trimEnd().split('\n');
  return lines.reduce((height, line) => height + Math.max(1, Math.ceil(line.length / LINE_WIDTH)), 0);
}

function describeDiff(diff: string): string {
  const lines = (pattern: RegExp) => diff.match(pattern)?.length ?? 0;
  const [added, removed] = [lines(/^\+(?!\+\+ )/gm), lines(/^-(?!-- (a\/|"a\/|\/dev\/null))/gm)];
  return `${count(lines(/^diff --git /gm) || 1, 'file')}, +${number(added)} −${number(removed)} lines.`;
}

function symptom({ symptom }: Diagnosis, budget: MarkdownBudget): string {
  if (!symptom) return 'No error was recorded.';
  const file = symptom.file ? ` in ${budget.name(symptom.file)}` : '';
  return blocks(`Symptom: ${budget.name(symptom.node)}${file} failed.`, budget.codeBlock(symptom.error));
}

function cost(saving: Saving, budget: MarkdownBudget): string {
  return fold(
    'Cost',
    `For ${budget.name(saving.model)}, the median of ${saving.runs} runs each: ${describeSaving(saving)}`,
    isRecorded(saving.cost) && `In production: ${budget.prose(describeCost(saving.cost))}.`,
  );
}

function rootCause(diagnosis: Diagnosis, budget: MarkdownBudget): string {
  const { root_cause, evidence, tried, next_step } = diagnosis;
  const labelled = (label: string, items: string[]) =>
    items.length > 0 && blocks(label, budget.list(items, budget.prose));
  return blocks(
    `**${prose(pullRequestTitle(diagnosis))}**`,
    ...clip(root_cause, budget.characters)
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
