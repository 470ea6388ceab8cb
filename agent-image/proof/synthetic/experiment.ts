// The old and the new query of one model, ready to run on synthetic rows.
import type { Node } from '../../pipelines/graph.js';
import { SqlError } from '../../sandbox/warehouse.js';
import { sameName } from '../../sql/names.js';
import { codeTokens } from '../../sql/tokens.js';
import { type Pair, pairColumns } from '../diff/pairing.js';
import { type Plan, planCases, planRepairCases } from './cases.js';
import { compareApart, compareOn, countRows, type Outcome, type Tally } from './compare.js';
import { type Composed, type Composer, type Input, onBothSides, type Sides } from './compose.js';
import { type Logic, readLogic } from './conditions.js';
import { DeclaredRules, type GenericTest, listGenericTests } from './declared.js';
import { type Field, loadFields } from './fields.js';
import { findRowCounts, lowerRowCounts, type RowCount } from './row-counts.js';
import { toRows } from './rows.js';
import type { Rows, Runner } from './runner.js';
import type { Subject } from './subjects.js';

export interface Setup {
  runner: Runner;
  composer: Composer;
  mayShow: (input: Input, column: string) => boolean;
}

export interface Experiment extends Setup {
  subject: Subject;
  inlines: (node: Node) => boolean;
  queries: Sides<Composed>;
  /** The same, with `counts` lowered. */
  lowered: Sides<Composed>;
  counts: RowCount[];
  /** The outputs that are compared. */
  pairs: Pair[];
  logic: Logic;
  fields: Field[];
  plan: Plan;
  tests: GenericTest[];
  rules: DeclaredRules;
}

/** The models that `inlines` are computed from the synthetic rows. Any other table that is read gets such rows. */
export async function prepareExperiment(
  setup: Setup,
  subject: Subject,
  inlines: (node: Node) => boolean,
): Promise<Experiment | SqlError> {
  const { runner, composer, mayShow } = setup;
  const { dialect } = runner;
  const queries = composeBoth(composer, subject, inlines);
  const all = [...new Set([...queries.after.inputs, ...queries.before.inputs])];
  for (const input of all) {
    const error = await runner.describe(input);
    if (error) return error;
  }
  const pairs = await findPairs(runner, subject, queries);
  if (pairs instanceof SqlError) return pairs;

  const whole = onBothSides((side) => {
    const {
      ctes,
      queries: [query = ''],
    } = queries[side];
    return ctes.length > 0 ? `with ${ctes.join(',\n')}\nselect * from (\n${query}\n) as model` : query;
  });
  const logic = readLogic(whole, all, dialect.grammar, subject.ignored);
  const counts = findRowCounts(logic.conditions);
  const lower = (sql: string) => lowerRowCounts(sql, counts, dialect.grammar);
  const lowered = onBothSides((side) => ({
    ...queries[side],
    ctes: queries[side].ctes.map(lower),
    queries: queries[side].queries.map(lower),
  }));

  const inputs = all.filter((input) => !runner.isFixed(input));
  const tests = listGenericTests(composer).filter(({ table }) =>
    inputs.some(({ node }) => node && node.id === table),
  );
  const testSql = composer.versions.after.graph.nodes
    .map(({ kind, sql }) => (kind === 'test' ? sql : ''))
    .join();
  const fields = await loadFields(runner, inputs, logic, tests, { mayShow, testSql });
  const models = [subject.node, ...queries.before.inlined, ...queries.after.inlined];
  const rules = new DeclaredRules(runner, composer, inputs, models, toRows(fields, [[]]));
  const plan =
    subject.repaired === undefined
      ? planCases(fields, logic, counts)
      : planRepairCases(fields, logic, counts, codeTokens(subject.repaired, dialect.grammar));
  return { ...setup, subject, inlines, queries, lowered, counts, pairs, logic, fields, plan, tests, rules };
}

/** The new side goes first, so that a table which both read is described as the change leaves it. */
export function composeBoth(
  composer: Composer,
  { queries }: Subject,
  inlines: (node: Node) => boolean,
): Sides<Composed> {
  const after = composer.compose('after', [queries.after], inlines);
  return { after, before: composer.compose('before', [queries.before], inlines) };
}

async function findPairs(runner: Runner, { columns, ignored }: Subject, queries: Sides<Composed>) {
  const describe = async (composed: Composed) => {
    const result = await runner.run(
      [composed],
      new Map(),
      `select * from (\n${composed.queries.join()}\n) as model limit 0`,
    );
    return result instanceof SqlError ? result : result.columns;
  };
  const before = columns?.before ?? (await describe(queries.before));
  if (before instanceof SqlError) return before;
  const after = columns?.after ?? (await describe(queries.after));
  if (after instanceof SqlError) return after;
  return pairColumns(before, after).filter(({ name }) => !ignored.some((other) => sameName(other, name)));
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
