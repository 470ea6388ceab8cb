import { blocks, plainLine, prose, quote } from '../../lib/util/markdown.js';
import type { Diagnosis, Proposal } from '../../lib/contracts/run-report.js';
import { describeCost, type Saving } from '../../lib/contracts/scan.js';
import { clip, count } from '../../lib/util/text.js';
import {
  blastRadius,
  headline,
  notChecked,
  rollback,
  stepList,
  tablesAffected,
  testResults,
  verdictHeading,
} from './proof-sections.js';
import { MarkdownBudget } from './markdown-budget.js';

/** GitHub refuses a longer body. */
export const MAX_BODY = 65_536;
const MAX_TITLE = 200;
const MAX_SUMMARY = 400;

/** From generous to so tight that anything fits. Every section survives at every size. */
const SIZES = [
  { room: new MarkdownBudget(), diff: 60_000 },
  { room: new MarkdownBudget(50, 2000), diff: 45_000 },
  { room: new MarkdownBudget(25, 1000), diff: 25_000 },
  { room: new MarkdownBudget(10, 400), diff: 10_000 },
];
const TIGHTEST = { room: new MarkdownBudget(3, 150), diff: 4000 };

export interface Fix extends Pick<Proposal, 'diagnosis' | 'proof' | 'spent' | 'base_commit'> {
  runId: string;
  /** The run's page. */
  url?: string;
  /** Of the run's record. */
  digest?: string;
  diff: string;
  /** Limits that the dispatcher knows of, shown with what the proof did not check. */
  caveats: string[];
  seconds: number;
}

export function titleOf({ title }: Diagnosis): string {
  return clip(plainLine(title), MAX_TITLE) || 'Fix the failing pipeline';
}

/** The body for a fix whose commit is on a branch, so that a cut loses nothing. */
export function pullRequestBody(fix: Fix): string {
  for (const { room, diff } of SIZES) {
    const body = render(fix, room, diff);
    if (body.length <= MAX_BODY) return body;
  }
  return render(fix, TIGHTEST.room, TIGHTEST.diff);
}

/** The body for a fix that is on no branch: its diff is then the only copy. */
export function bodyWithWholeDiff(fix: Fix): string {
  return render(fix, new MarkdownBudget(), Infinity);
}

function render(fix: Fix, room: MarkdownBudget, diffLimit: number): string {
  const { diagnosis } = fix;
  const proof = { ...fix.proof, unchecked: [...new Set([...fix.proof.unchecked, ...fix.caveats])] };
  const author = diagnosis.found_by ? room.name(diagnosis.found_by) : 'the repair';
  const grounds = rootCause(diagnosis, room);
  return `${blocks(
    verdictHeading(proof),
    `In the words of ${author}:`,
    quote(blocks(`**${prose(titleOf(diagnosis))}**`, prose(clip(diagnosis.root_cause, MAX_SUMMARY)))),
    headline(proof),
    pipelineRun(diagnosis, room),
    '### Root cause',
    grounds ? `In the words of ${author}, which have no part in the verdict:` : 'As quoted at the top.',
    grounds && quote(grounds),
    '### Change',
    room.codeBlock(fix.diff, 'diff', diffLimit),
    testResults(proof, room),
    tablesAffected(proof, room),
    blastRadius(proof, room),
    rollback(proof, room),
    notChecked(proof, room),
    '---',
    'Columns that are labelled PII are masked here. That is best effort.',
    footer(fix, author, room),
    fix.digest && `Proof digest: \`${fix.digest}\``,
  )}\n`;
}

/** Why there is a pull request. */
function pipelineRun(diagnosis: Diagnosis, room: MarkdownBudget): string {
  if (diagnosis.recovery)
    return blocks('### Besides merging this revert', stepList(diagnosis.recovery, room));
  return diagnosis.saving ? cost(diagnosis.saving, room) : symptom(diagnosis, room);
}

function symptom({ symptom }: Diagnosis, room: MarkdownBudget): string {
  if (!symptom) return blocks('### Symptom', 'No error was recorded.');
  const file = symptom.file ? ` in ${room.name(symptom.file)}` : '';
  return blocks('### Symptom', `${room.name(symptom.node)}${file} failed:`, room.codeBlock(symptom.error));
}

function cost(saving: Saving, room: MarkdownBudget): string {
  const { model, seconds_before, seconds_after, runs, is_within_noise } = saving;
  const time = (seconds: number) => `${Number(seconds.toPrecision(3))} s`;
  const result = is_within_noise
    ? 'The saving is within noise.'
    : `That is ${Math.round(100 * (1 - seconds_after / seconds_before))}% less time.`;
  return blocks(
    '### Cost',
    `In the sandbox, ${room.name(model)} takes ${time(seconds_before)} before and ${time(seconds_after)} after, each the median of ${runs} runs. ${result}`,
    saving.cost?.unit === 'credits' && `In production: ${room.prose(describeCost(saving.cost))}.`,
  );
}

function rootCause({ root_cause, evidence, tried, next_step }: Diagnosis, room: MarkdownBudget): string {
  const labelled = (label: string, items: string[]) =>
    items.length > 0 &&
    blocks(
      label,
      room.list(items, (item) => room.prose(item)),
    );
  return blocks(
    // A short cause is already whole at the top.
    ...clip(root_cause.length > MAX_SUMMARY ? root_cause : '', room.characters)
      .split(/\n\s*\n/)
      .map(prose),
    labelled('Evidence:', evidence),
    labelled('Tried:', tried),
    next_step && `Next: ${room.prose(next_step)}`,
  );
}

function footer(
  { runId, url, base_commit, spent, seconds }: Fix,
  author: string,
  room: MarkdownBudget,
): string {
  const whole = Math.max(1, Math.round(seconds));
  return [
    `Found by ${author}`,
    count(spent.turns, 'turn'),
    spent.cost_usd > 0 && spent.cost_usd < 0.01 ? 'under 0.01 USD' : `${spent.cost_usd.toFixed(2)} USD`,
    whole < 60 ? `${whole} s` : `${Math.floor(whole / 60)} min ${whole % 60} s`,
    `midwatch run ${room.name(runId)} on ${room.name(base_commit.slice(0, 10))}`,
    ...(url ? [`[Timeline and transcript](<${url}>)`] : []),
  ].join(' · ');
}
