// Looks for the smallest case that tells the two queries apart, and that the project's tests allow.
import { differs } from './compare.js';
import { obeys, type Rule } from './declared.js';
import { keepRelations } from './edits.js';
import { compareRows, type Experiment } from './experiment.js';
import type { Field } from './fields.js';
import { type Case, isGroup, toRows, type Variation } from './rows.js';
import { OutOfBudget, type Rows } from './runner.js';
import { findFewest, isByChance, simplify } from './shrink.js';

/** So many cases share one query. */
const BATCH = 150;
export const MAX_CASES = 6 * BATCH;
/** The aimed cases come first, and usually show a difference if there is one. */
const FIRST_BATCH = 8;
/** So many cases are checked against one test in one query. */
const TEST_BATCH = 50;
/** After so many values that both queries fail on, a column is taken to have a format that the cases do not. */
const MAX_REJECTED = 3;
/** After so many groups that differ only by the order of their ties, the other groups are taken to as well. */
const MAX_TIED_GROUPS = 2;
const MAX_EXAMPLES = 4;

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

export function search(experiment: Experiment): Promise<SearchResult> {
  return new Search(experiment).run();
}

function toBatches<T>(items: T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, at) =>
    items.slice(at * size, (at + 1) * size),
  );
}

/** The column or the input that a variation acts on. */
function targetOf(variation: Variation): unknown {
  return 'field' in variation ? variation.field : 'input' in variation ? variation.input : variation.kind;
}

class Search {
  private readonly result: SearchResult;
  private readonly pending: Case[][];
  private readonly skipped = new Set<Case>();
  /** No case that has all of one of these is tried. */
  private readonly impossible: Case[] = [];
  private readonly rejections: Field[] = [];
  private readonly retries = new Set<Case>();
  /** Each test that has ruled a case out, and the cases that have since been checked against it. */
  private readonly checked = new Map<Rule, Set<Case>>();
  private tiedGroups = 0;
  private examples = 0;

  constructor(private readonly experiment: Experiment) {
    const { fields, plan, tests } = experiment;
    const isAllowed = (each: Case) =>
      each.length === 0 || tests.length === 0 || obeys(toRows(fields, [each]), tests);
    const cases = plan.together.filter(isAllowed);
    this.pending = [
      cases.slice(0, FIRST_BATCH),
      ...toBatches(cases.slice(0, MAX_CASES), BATCH),
      ...plan.apart.map((some) => some.filter(isAllowed)),
    ];
    const untried = plan.untried + cases.slice(MAX_CASES).length;
    this.result = { isReached: false, rejected: [], untried, silenced: [] };
  }

  async run(): Promise<SearchResult> {
    await this.tryPending().catch((error: unknown) => {
      if (!(error instanceof OutOfBudget && this.result.found)) throw error;
    });
    return this.result;
  }

  private async tryPending(): Promise<void> {
    const { experiment, pending, result } = this;
    const { logic, pairs, fields } = experiment;
    const unreached = new Set(
      logic.outputs.map((name) => pairs.findIndex((pair) => pair.name.toLowerCase() === name)),
    );
    unreached.delete(-1);

    for (let next = pending.shift(); next; next = pending.shift()) {
      const batch = next.filter((each) => !this.isSkipped(each));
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
        if (first.length === 0) {
          result.error = outcome.errors.after;
          return;
        }
        this.reject(first);
      } else if (differs(outcome)) {
        pending.unshift(batch);
        const differing = await findFewest(experiment, batch);
        const found = await this.judge(differing);
        // It may be valid without the others.
        if (!found && differing.length > 1) pending.push([[...(differing.at(-1) ?? [])]]);
        if (found && found.length < (result.found?.length ?? Infinity)) result.found = found;
        // Cases that act on each other by accident make a poor example, so a few more are looked for.
        if (found && (found.length === 1 || ++this.examples === MAX_EXAMPLES)) return;
      }
    }
  }

  private isSkipped(each: Case): boolean {
    return (
      this.skipped.has(each) ||
      (this.tiedGroups >= MAX_TIED_GROUPS && isGroup(each)) ||
      this.impossible.some((part) => part.every((variation) => each.includes(variation))) ||
      each.some((variation) => variation.kind === 'edit' && this.result.rejected.includes(variation.field))
    );
  }

  /** Both queries fail on it. */
  private reject(failing: Case): void {
    this.impossible.push(failing);
    const [edit] = failing;
    if (failing.length > 1 || edit?.kind !== 'edit' || edit.isMalformed) return;
    this.rejections.push(edit.field);
    if (this.rejections.filter((field) => field === edit.field).length === MAX_REJECTED)
      this.result.rejected.push(edit.field);
  }

  /** The smallest form of cases that differ. If they are no finding, the last of them is not tried again. */
  private async judge(differing: Case[]): Promise<Case[] | undefined> {
    const { experiment } = this;
    const { fields, tests, rules } = experiment;
    const last = differing.at(-1) ?? [];
    this.skipped.add(last);
    // Most of a group's values play no part, and a test or a tie could concern just those.
    const cases = differing.some(isGroup) ? await simplify(experiment, differing) : differing;
    const rows = toRows(fields, cases);
    if (cases.flat().length > 0 && !obeys(rows, tests)) return undefined;

    const broken = await rules.findBroken(rows);
    if (broken.length > 0) {
      await this.ruleOut(cases, broken, rows);
      return undefined;
    }
    if (await isByChance(experiment, rows)) {
      this.tiedGroups += Number(differing.some(isGroup));
      return undefined;
    }
    return simplify(
      experiment,
      cases,
      async (fewer) =>
        obeys(fewer, tests) &&
        (await rules.findBroken(fewer)).length === 0 &&
        !(await isByChance(experiment, fewer)),
    );
  }

  private async ruleOut(cases: Case[], broken: Rule[], rows: Rows): Promise<void> {
    const { fields, rules } = this.experiment;
    const [[rule], last = []] = [broken, cases.at(-1)];
    if (!rule) return;
    const checked = this.checked.get(rule);
    if (!checked && (await rules.isSilenced(broken, rows))) this.result.silenced.push({ cases, rule });
    this.checked.set(rule, checked ?? new Set());
    if (cases.length === 1 && last.length > 0 && broken.some(({ isSimple }) => isSimple))
      this.impossible.push(last);
    else if (!this.retries.has(last)) {
      const retries = keepRelations(fields, last);
      for (const each of retries) this.retries.add(each);
      this.pending.unshift(...retries.map((each) => [each]));
    }
    if (!checked) return;

    // A test that rules out two cases will rule out more, and finding each of them takes many queries.
    const targets = new Set(last.map(targetOf));
    const similar = this.pending
      .flat()
      .filter(
        (each) =>
          !checked.has(each) &&
          !this.isSkipped(each) &&
          each.some((variation) => targets.has(targetOf(variation))),
      );
    for (const batch of toBatches(similar, TEST_BATCH)) {
      const breaking = await rules.findBreaking(
        rule,
        batch.map((each) => toRows(fields, [each])),
      );
      for (const [at, each] of batch.entries()) (breaking.includes(at) ? this.skipped : checked).add(each);
    }
  }
}
