// What a reviewer should know about a repair's new logic, which today's rows can confirm only in part.
import { SqlError } from '../../sandbox/warehouse.js';
import { sameName } from '../../sql/names.js';
import type { Ref } from '../../sql/trace.js';
import type { Workspace } from '../../workspace.js';
import { isSameSql } from '../code-changes.js';
import type { ProofContext } from '../context.js';
import { pairColumns } from '../diff/pairing.js';
import type { Effect, MeasuredChange } from '../evidence.js';
import { isRebinding } from '../origins/origins.js';
import { findChangedColumns } from './conditions.js';
import { formatCell } from './describe-input.js';
import { compareRows, type Experiment, prepareExperiment } from './experiment.js';
import { Experiments } from './experiments.js';
import type { Field } from './fields.js';
import { describeUnusedBranches } from './new-branches.js';
import { type Case, setTo, toRows } from './rows.js';
import { OutOfBudget } from './runner.js';

const UNEXPECTED = 'xyz';
const MAX_COLUMNS = 4;

export async function describeRepair(
  workspace: Workspace,
  context: ProofContext,
  measured: MeasuredChange,
): Promise<string[]> {
  // Only the new code is run, since the old may not.
  const experiments = new Experiments(workspace, context, context.candidate);
  const notes: string[] = [];
  for (const effect of measured.effects) {
    await describeModel(experiments, measured, effect, notes).catch((error: unknown) => {
      if (!(error instanceof OutOfBudget)) throw error;
      notes.push(
        `The new logic of ${effect.node.name} was not tried on other rows: the budget of queries ran out.`,
      );
    });
  }
  return [...new Set(notes)];
}

async function describeModel(
  experiments: Experiments,
  { before, origins }: MeasuredChange,
  { node, change }: Effect,
  notes: string[],
) {
  const { candidate, budget } = experiments.context;
  const old = before.graph.get(node.id);
  const columns = candidate.find(node.relation)?.columns;
  if (!node.sql || !columns || (old && isSameSql(old, node))) return;
  const subject = { node, queries: { before: node.sql, after: node.sql }, ignored: change.unstable ?? [] };
  const setup = experiments.setUp(subject);
  const pairs = pairColumns(columns, columns).filter(({ name }) => !subject.ignored.includes(name));
  if ((change.rows_after ?? 0) <= budget.max_rows && node.frame === undefined)
    notes.push(...(await describeUnusedBranches(setup.runner, old?.sql ?? old?.template ?? '', node, pairs)));

  const isText = ({ table, column }: Ref) =>
    candidate
      .find(candidate.lineage.graph.get(table)?.relation)
      ?.columns.some(
        ({ name, type }) => sameName(name, column) && setup.runner.dialect.parseType(type).kind === 'text',
      );
  const edited = origins.filter((origin) => origin.node === node && origin.before && !isRebinding(origin));
  const reads = edited.flatMap(({ before: was, after, column: output }) =>
    findChangedColumns(was?.pieces ?? [], after?.pieces ?? [])
      .filter(isText)
      .map((ref) => ({ ...ref, output })),
  );
  if (reads.length === 0) return;
  const experiment = await prepareExperiment(setup, subject, () => false);
  if (experiment instanceof SqlError) {
    notes.push(`Whether an unexpected value fails ${node.name} was not checked.`);
    return;
  }
  const { fields } = experiment;
  const outputs = new Map(
    reads.flatMap(({ table, column, output }) =>
      fields
        .filter(({ input, name }) => input.node?.id === table && sameName(name, column))
        .map((field) => [field, output] as const),
    ),
  );

  for (const [field, output] of [...outputs].slice(0, MAX_COLUMNS))
    notes.push(
      `An unexpected value in ${field.input.name}.${field.name}, such as '${UNEXPECTED}', ${await tryUnexpected(experiment, field, output)}.`,
    );
}

async function tryUnexpected(experiment: Experiment, field: Field, output: string): Promise<string> {
  const { fields, plan, rules, pairs, subject, runner, queries } = experiment;
  const { name } = subject.node;
  const passing: Case = plan.passing.filter((edit) => edit.field.mayBeFiltered);
  const usual = await compareRows(experiment, toRows(fields, [passing]), { isSmall: false });
  if (usual.rows.length === 0) return `was not tried: no synthetic row gets through ${name}`;

  const rows = toRows(fields, [[...passing, setTo(field, UNEXPECTED)]]);
  const outcome = await compareRows(experiment, rows, { isSmall: false });
  if (outcome.isErrorShared) return `still fails loudly: ${name} raises an error`;
  const [broken] = await rules.findBroken(rows);
  if (broken) return `still fails loudly: ${broken.name} fails`;
  if (await rules.raisesError(rows))
    return `still fails loudly: a model or test downstream of ${name} raises an error`;

  const at = pairs.findIndex((pair) => sameName(pair.name, output));
  const cell = outcome.rows[0]?.cells[at];
  // Any other value may come from a real row.
  const isInCode =
    cell === null ||
    cell === UNEXPECTED ||
    (cell !== undefined && queries.after.queries.join().includes(cell));
  const isText = runner.dialect.parseType(pairs[at]?.after.type ?? '').kind === 'text';
  const effect =
    outcome.rows.length === 0
      ? 'its row is dropped'
      : isInCode
        ? `${output} becomes ${formatCell(cell, isText)}`
        : 'its row is kept';
  return `does not fail loudly: ${effect}, and no test of ${name}, its inputs or its nearest readers fails`;
}
