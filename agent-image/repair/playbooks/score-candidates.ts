import { number } from '../../../lib/util/text.js';
import type { Row } from '../../sandbox/warehouse.js';
import type { ReferenceTable } from './reference-tables.js';

type Rewrite = (sql: string) => string;
type Rows = (Row | undefined)[];

export interface Score {
  label: string;
  /** 1 when it restores every last good value; 0 when it does no better than a constant. */
  agreement: number;
  /** The columns compared and their matching row counts, as text. */
  detail: string;
}

/** One column of a reference table, under each rewrite. */
interface ColumnTest {
  name: string;
  isAggregate: boolean;
  rows: number;
  /** How many of them a constant would get right. */
  chance: number;
  /** The number of matching rows, by label. */
  agreed: Map<string, number>;
}

const MIN_AGREEMENT = 0.9;
const MARGIN = 0.02;
/** Fewer values than this can agree by chance. */
const MIN_EVIDENCE = 3;
/** A column that matches on a smaller share of rows depends on the current time, and is ignored. */
const STABLE_SHARE = 0.05;

/**
 * Scores rewrites of the compiled SQL by how well they restore production's last good values, best first.
 * `control` nulls the expression under test, which reveals the columns that depend on it. With `isPartial`
 * another fault is still in the SQL, so a column that no rewrite restores is ignored.
 */
export async function scoreCandidates(
  references: ReferenceTable[],
  control: Rewrite,
  rewrites: Map<string, Rewrite>,
  { isPartial = false } = {},
): Promise<Score[]> {
  const tests: ColumnTest[] = [];
  for (const reference of references) {
    const { lastGood, columns, name } = reference;
    const blank = (await reference.rebuild(control)) ?? [];
    const rebuilt = new Map<string, Rows>();
    for (const [label, rewrite] of rewrites) {
      const rows = await reference.rebuild(rewrite);
      if (rows) rebuilt.set(label, rows);
    }
    const all = lastGood.map((_, row) => row);
    const agreeing = (rows: Rows, column: number, among: number[]) =>
      among.filter((row) => rows[row]?.[column] === lastGood[row]?.[column]);
    const depends = (column: number) =>
      [...rebuilt.values()].some((rows) => all.some((row) => rows[row]?.[column] !== blank[row]?.[column]));
    // Skips rows whose other columns changed since the last successful run: they need not match.
    const unchanged = [...columns.keys()]
      .filter((column) => !depends(column) && agreeing(blank, column, all).length > STABLE_SHARE * all.length)
      .reduce((rows, column) => agreeing(blank, column, rows), all);

    for (const column of [...columns.keys()].filter(depends)) {
      const chance = Math.max(
        agreeing(blank, column, unchanged).length,
        countMostCommon(unchanged.map((row) => lastGood[row]?.[column])),
      );
      if (
        isPartial &&
        [...rebuilt.values()].every((rows) => agreeing(rows, column, unchanged).length <= chance)
      )
        continue;
      tests.push({
        name: `${name}.${columns[column]}`,
        isAggregate: reference.aggregates.includes(columns[column] ?? ''),
        rows: unchanged.length,
        chance,
        agreed: new Map(
          [...rebuilt].map(([label, rows]) => [label, agreeing(rows, column, unchanged).length]),
        ),
      });
    }
  }
  // Aggregates also change with newly loaded rows, so they count only if other evidence is too weak.
  const byRow = tests.filter(({ isAggregate }) => !isAggregate);
  const counted = countInformativeRows(byRow) < MIN_EVIDENCE ? tests : byRow;
  if (countInformativeRows(counted) < MIN_EVIDENCE) return [];
  return [...rewrites.keys()]
    .map((label) => computeScore(label, counted))
    .sort((a, b) => b.agreement - a.agreement);
}

function countInformativeRows(tests: ColumnTest[]): number {
  return tests.reduce((sum, { rows, chance }) => sum + rows - chance, 0);
}

function computeScore(label: string, tests: ColumnTest[]): Score {
  const matches = ({ agreed }: ColumnTest) => agreed.get(label) ?? 0;
  const gained = tests.reduce((sum, test) => sum + Math.max(0, matches(test) - test.chance), 0);
  const details = tests.map(
    (test) => `${test.name} in ${number(matches(test))} of ${number(test.rows)} rows`,
  );
  return {
    label,
    agreement: gained / countInformativeRows(tests),
    detail: details.slice(0, 2).join(' and '),
  };
}

/** The best score, if it is high and no other is as good. */
export function clearWinner([best, second]: Score[]): Score | undefined {
  return best && best.agreement >= MIN_AGREEMENT && best.agreement - (second?.agreement ?? 0) >= MARGIN
    ? best
    : undefined;
}

function countMostCommon(values: unknown[]): number {
  const counts = new Map<unknown, number>();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  return Math.max(0, ...counts.values());
}
