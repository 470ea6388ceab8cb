// Makes an input that tells two queries apart as small as it can be.
import { differs, type Outcome } from './compare.js';
import type { SideName } from './compose.js';
import { compareRows, type Experiment } from './experiment.js';
import { type Case, toRows } from './rows.js';
import { OutOfBudget, type Rows } from './runner.js';

/** The fewest cases of a batch that still differ. Each round finds the last one that is needed. */
export async function findFewest(experiment: Experiment, batch: Case[]): Promise<Case[]> {
  const stillDiffers = async (cases: Case[]) =>
    differs(await compareRows(experiment, toRows(experiment.fields, cases), { isSmall: false }));
  let [rest, needed]: [Case[], Case[]] = [batch, []];
  while (rest.length > 0) {
    let [low, high] = [1, rest.length];
    while (low < high) {
      const size = (low + high) >> 1;
      if (await stillDiffers([...rest.slice(0, size), ...needed])) high = size;
      else low = size + 1;
    }
    [rest, needed] = [rest.slice(0, high - 1), [...rest.slice(high - 1, high), ...needed]];
    if (rest.length > 0 && (await stillDiffers(needed))) break;
  }
  return needed;
}

/** Drops each variation and each copy that the difference does not need, as long as the rows stay `isValid`. */
export async function simplify(
  experiment: Experiment,
  found: Case[],
  isValid = (_rows: Rows) => Promise.resolve(true),
): Promise<Case[]> {
  let cases = found;
  async function adopt(fewer: Case[]): Promise<boolean> {
    const rows = toRows(experiment.fields, fewer);
    const stands = differs(await compareRows(experiment, rows)) && (await isValid(rows));
    if (stands) cases = fewer;
    return stands;
  }
  try {
    for (const variation of found.flat().length > 1 ? new Set(found.flat()) : []) {
      const isDropped = (other: Case[number]) =>
        other === variation ||
        (variation.kind === 'row' && other.kind === 'cell' && other.row === variation.row);
      if (!cases.flat().includes(variation)) continue;
      await adopt(
        cases.map((each) => (each.includes(variation) ? each.filter((other) => !isDropped(other)) : each)),
      );
    }
    for (const variation of cases.flat().filter((each) => each.kind === 'copies')) {
      const whole = cases;
      for (let [low, high] = [2, variation.count]; low < high;) {
        const count = (low + high) >> 1;
        const fewer = whole.map((each) =>
          each.map((other) => (other === variation ? { ...variation, count } : other)),
        );
        if (await adopt(fewer)) high = count;
        else low = count + 1;
      }
    }
  } catch (error) {
    // A larger example is better than none.
    if (!(error instanceof OutOfBudget)) throw error;
  }
  return cases;
}

/** The new query gives only what the old one may give too, depending on the order of tied rows. */
export async function isByChance(experiment: Experiment, rows: Rows): Promise<boolean> {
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
