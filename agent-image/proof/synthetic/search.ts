// Looks for the smallest case that tells the two queries apart, and that the project's tests allow.
import { keepRelations } from './cases.js';
import { compareApart, compareOn, countRows, differs, type Outcome, type Tally } from './compare.js';
import type { SideName } from './compose.js';
import { obeys, type Rule } from './declared.js';
import type { Experiment } from './experiment.js';
import type { Field } from './fields.js';
import { type Case, toRows } from './rows.js';
import type { Rows } from './runner.js';

/** So many cases share one query. */
const BATCH = 150;
const MAX_BATCHES = 6;
/** The aimed cases come first, so the first few are tried before the rest are halved. */
const FIRST_GUESS = 4;
/** After so many values that both queries fail on, a column is taken to have a format that the cases do not. */
const MAX_REJECTED = 3;

export interface SearchResult {
  /** Usually one case. It is several if their rows act on each other. */
  found?: Case[];
  /** What both queries fail with on rows without variations. */
  error?: string;
  /** Some row came out, with a value in each changed column. */
  isReached: boolean;
  /** The columns in which too few values could be tried. */
  rejected: Field[];
  untried: number;
  /** Cases that a test fails on with the old code, and passes with the new. */
  silenced: { cases: Case[]; rule: Rule }[];
}

/** Which side fails is found only for a single case: in a batch, either may fail on any row. */
export async function compareRows(
  experiment: Experiment,
  rows: Rows,
  { isExact = false, isSmall = true } = {},
) {
  const { runner, pairs, subject } = experiment;
  const queries = isExact ? experiment.queries : experiment.lowered;
  const first = await compareOn(runner, queries, pairs, rows);
  const outcome = first.isErrorShared && isSmall ? await compareApart(runner, queries, pairs, rows) : first;
  if (subject.repaired !== undefined) return onlyLostRows(outcome);
  // Loading a row that was left out before does no harm.
  const withoutAdded = (row: Tally) => ({ ...row, after: Math.min(row.before, row.after) });
  return subject.isIncrement ? { ...outcome, rows: outcome.rows.map(withoutAdded) } : outcome;
}

function onlyLostRows(outcome: Outcome): Outcome {
  const { before, after } = countRows(outcome);
  const error = outcome.errors.before ?? outcome.errors.after;
  if (error) return { ...outcome, rows: [], errors: { before: error, after: error } };
  return { ...outcome, rows: [{ cells: [], before, after: Math.min(before, after) }] };
}

export async function search(experiment: Experiment): Promise<SearchResult> {
  const { fields, plan, tests, rules } = experiment;
  const isAllowed = (each: Case) =>
    each.length === 0 || tests.length === 0 || obeys(toRows(fields, [each]), tests);
  const together = plan.together.filter(isAllowed);
  const batches = Array.from({ length: Math.ceil(together.length / BATCH) }, (_, at) =>
    together.slice(at * BATCH, (at + 1) * BATCH),
  );
  const pending = [...batches.slice(0, MAX_BATCHES), ...plan.apart.map((cases) => cases.filter(isAllowed))];
  const result: SearchResult = {
    isReached: false,
    rejected: [],
    untried: batches.slice(MAX_BATCHES).flat().length,
    silenced: [],
  };

  const [skipped, impossible, rejections, related] = [
    new Set<Case>(),
    [] as Case[],
    [] as Field[],
    new Set<Case>(),
  ];
  const isSkipped = (each: Case) =>
    skipped.has(each) ||
    impossible.some((part) => part.every((variation) => each.includes(variation))) ||
    each.some((variation) => variation.kind === 'edit' && result.rejected.includes(variation.field));
  const unreached = new Set(
    experiment.logic.outputs.map((name) =>
      experiment.pairs.findIndex((pair) => pair.name.toLowerCase() === name),
    ),
  );
  unreached.delete(-1);

  for (let next = pending.shift(); next; next = pending.shift()) {
    const batch = next.filter((each) => !isSkipped(each));
    const [first] = batch;
    if (!first) continue;
    const outcome = await compareRows(experiment, toRows(fields, batch), { isSmall: batch.length === 1 });
    for (const { cells } of outcome.rows)
      for (const at of unreached) if (cells[at] !== null) unreached.delete(at);
    result.isReached ||= outcome.rows.length > 0 && unreached.size === 0;

    if (outcome.isErrorShared) {
      const half = first.length === 0 ? 1 : batch.length >> 1;
      pending.unshift(batch.slice(0, half), batch.slice(half));
    } else if (outcome.errors.before && outcome.errors.after) {
      if (first.length === 0) return { ...result, error: outcome.errors.after };
      impossible.push(first);
      const edit = first.length === 1 ? first.find((each) => each.kind === 'edit') : undefined;
      if (edit) rejections.push(edit.field);
      if (edit && rejections.filter((field) => field === edit.field).length === MAX_REJECTED)
        result.rejected.push(edit.field);
    } else if (differs(outcome)) {
      const found = await findFewest(experiment, batch);
      const rows = toRows(fields, found);
      const isPossible = obeys(rows, tests) || found.flat().length === 0;
      const broken = isPossible ? await rules.findBroken(rows) : [];
      if (isPossible && broken.length === 0 && !(await isByChance(experiment, rows)))
        return { ...result, found: await simplify(experiment, found) };

      const last = found.at(-1) ?? first;
      const [rule] = broken;
      if (
        rule &&
        !result.silenced.some((each) => each.rule === rule) &&
        (await rules.isSilenced(broken, rows))
      )
        result.silenced.push({ cases: found, rule });
      skipped.add(last);
      if (found.length === 1 && last.length > 0 && broken.some(({ isSimple }) => isSimple))
        impossible.push(last);
      const retries =
        rule && !impossible.includes(last) && !related.has(last) ? keepRelations(fields, last) : [];
      for (const each of retries) related.add(each);
      pending.unshift(...retries.map((each) => [each]), batch);
    }
  }
  return result;
}

/** The fewest cases of a batch that still differ. Each round finds the last one that is needed. */
async function findFewest(experiment: Experiment, batch: Case[]): Promise<Case[]> {
  const stillDiffers = async (cases: Case[]) =>
    differs(await compareRows(experiment, toRows(experiment.fields, cases), { isSmall: false }));
  let [rest, needed]: [Case[], Case[]] = [batch, []];
  while (rest.length > 0) {
    let [low, high] = [1, rest.length];
    while (low < high) {
      const size = low === 1 && high > 2 * FIRST_GUESS ? FIRST_GUESS : (low + high) >> 1;
      if (await stillDiffers([...rest.slice(0, size), ...needed])) high = size;
      else low = size + 1;
    }
    [rest, needed] = [rest.slice(0, high - 1), [...rest.slice(high - 1, high), ...needed]];
    if (rest.length > 0 && (await stillDiffers(needed))) break;
  }
  return needed;
}

/** Drops each variation that the difference does not need. */
async function simplify(experiment: Experiment, found: Case[]): Promise<Case[]> {
  const { fields, tests, rules } = experiment;
  let cases = found;
  for (const variation of found.flat().length > 1 ? new Set(found.flat()) : []) {
    const fewer = cases.map((each) => each.filter((other) => other !== variation));
    const rows = toRows(fields, fewer);
    const stands =
      obeys(rows, tests) &&
      differs(await compareRows(experiment, rows)) &&
      (await rules.findBroken(rows)).length === 0 &&
      !(await isByChance(experiment, rows));
    if (stands) cases = fewer;
  }
  return cases;
}

/** The new query gives only what the old one may give too, depending on the order of tied rows. */
async function isByChance(experiment: Experiment, rows: Rows): Promise<boolean> {
  if ([...rows.values()].every(({ length }) => length < 2)) return false;
  const reversed: Rows = new Map([...rows].map(([input, own]) => [input, own.toReversed()]));
  const outcomes = [await compareRows(experiment, rows), await compareRows(experiment, reversed)];
  const resultOf = (side: SideName) => (outcome: Outcome) =>
    outcome.errors[side] === undefined
      ? String(
          outcome.rows.flatMap((row) => (row[side] > 0 ? JSON.stringify([row[side], row.cells]) : [])).sort(),
        )
      : undefined;
  return outcomes.map(resultOf('after')).every((result) => outcomes.map(resultOf('before')).includes(result));
}
