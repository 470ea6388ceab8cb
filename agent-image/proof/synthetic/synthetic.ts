// Finds the changes that alter nothing today, and do alter a row that may arrive later.
import type { Synthetic } from '../../../lib/contracts/proof.js';
import { withoutLiterals } from '../../../lib/row-values.js';
import { clip } from '../../../lib/util/text.js';
import { keepsQuery, type Node } from '../../pipelines/graph.js';
import { SqlError } from '../../sandbox/warehouse.js';

import type { ProofContext } from '../context.js';
import { type Fact, type MeasuredChange, uncheckedFact } from '../evidence.js';
import { formatNames } from '../rollback-steps.js';
import { isPossibleGroup, needsComputedValue } from './boundaries.js';
import { canInline } from './compose.js';
import { describeDifference } from './describe-difference.js';
import { describeCases, describeInput } from './describe-input.js';
import { buildExample, type Example } from './example.js';
import { type Experiment, prepareExperiment } from './experiment.js';
import { Experiments, MAX_QUERIES_PER_MODEL } from './experiments.js';
import { describeRepair } from './repair-notes.js';
import type { Case } from './rows.js';
import { OutOfBudget } from './runner.js';
import { search, type SearchResult } from './search.js';
import { findRepairSubjects, findSubjects, type Subject } from './subjects.js';
import { writeUnitTest } from './unit-test.js';
import { findUntestedCondition } from './untested-conditions.js';

const MAX_NAMED = 5;

export interface SyntheticResult extends Synthetic {
  facts: Fact[];
}

/** The sandbox must hold the candidate. */
export async function trySyntheticRows(
  context: ProofContext,
  measured: MeasuredChange,
): Promise<SyntheticResult> {
  const { workspace, effects, isRepair } = measured;
  const experiments = new Experiments(workspace, context);
  const result: SyntheticResult = { facts: [], notes: [], unit_tests: [] };
  const beyondBudget = new Set<string>();
  for (const effect of effects) {
    const { node } = effect;
    // Its new query differs on today's rows already, although a refresh does not show that.
    if (keepsQuery(node) && measured.facts.some((fact) => fact.node === node && fact.foundOn && fact.rows))
      continue;
    const { subjects, unsupported } = isRepair
      ? findRepairSubjects(context, measured.before, effect)
      : findSubjects(context, effect);
    if (unsupported === 'python') result.facts.push(gap(node, 'it is a Python model'));
    if (unsupported === 'statements')
      result.facts.push(unchecked(node, 'its script changes more than its queries'));
    for (const subject of subjects) {
      await trySubject(experiments, subject, result).catch((error: unknown) => {
        if (!(error instanceof OutOfBudget)) throw error;
        beyondBudget.add(node.name);
      });
    }
  }
  if (beyondBudget.size > 0) {
    const message = `What ${formatNames([...beyondBudget], MAX_NAMED)} would do with later rows was not fully checked: the budget of queries on synthetic rows ran out (max_synthetic_queries, and ${MAX_QUERIES_PER_MODEL} for each model).`;
    result.facts.push({ condition: 'unseen_inputs', message });
  }
  if (isRepair) result.notes.push(...(await describeRepair(workspace, context, measured)));
  return result;
}

function unchecked(node: Node, why: string): Fact {
  return uncheckedFact(`What ${node.name} does with later rows was not checked: ${why}.`, node);
}

function gap(node: Node, why: string): Fact {
  return {
    condition: 'unseen_inputs',
    node,
    message: `What ${node.name} does with later rows was not fully checked: ${why}.`,
  };
}

async function trySubject(
  experiments: Experiments,
  subject: Subject,
  result: SyntheticResult,
): Promise<void> {
  const { node } = subject;
  const { boundaries, context } = experiments;
  const isRepair = subject.repaired !== undefined;
  const setup = experiments.setUp(subject);
  const near = await prepareExperiment(setup, subject, boundaries.nearest(subject));
  const notRun = (error: string) => {
    const { summary } = context.warehouse.dialect.parseError(withoutLiterals(error));
    return unchecked(node, `its query fails on synthetic rows (${clip(summary, 200)})`);
  };
  // The code that a repair replaces often does not run, and each of its edits is judged on today's rows anyway.
  if (near instanceof SqlError) {
    if (!isRepair) result.facts.push(notRun(near.message));
    return;
  }
  if (near.fields.length === 0 || near.pairs.length === 0) return;

  const first = await search(near);
  const { experiment, searched } = (first.found &&
    (await searchFromSources(experiments, near, first.found))) || { experiment: near, searched: first };
  for (const { cases, rule } of isRepair ? [] : searched.silenced)
    result.notes.push(
      `Given ${describeCases(experiment, cases)}, ${rule.name} fails before this change, and passes after it.`,
    );
  if (searched.found) return report(experiments, await buildExample(experiment, searched.found), result);
  // The parser and today's rows agree that nothing changed.
  if (near.logic.isSame || isRepair) return;
  if (first.error) result.facts.push(notRun(first.error));
  else if (!first.isReached && !first.found)
    result.facts.push(unchecked(node, 'no synthetic row reached its changed code'));
  else {
    const gaps = listGaps(experiment, searched);
    const untested = gaps.length === 0 && (await findUntestedCondition(near));
    result.facts.push(
      ...(untested
        ? [unchecked(node, `midwatch found no value that changes the outcome of \`${untested}\``)]
        : gaps),
    );
  }
}

/** The models upstream may never give the rows that were found. `undefined` if those rows stand as they are. */
async function searchFromSources(experiments: Experiments, near: Experiment, found: Case[]) {
  const { subject, fields } = near;
  const inlines = experiments.boundaries.furthest(subject);
  if (!fields.some(({ input: { node } }) => node && canInline(node) && inlines(node))) return undefined;
  try {
    const experiment = await prepareExperiment(near, subject, inlines);
    if (experiment instanceof SqlError) return undefined;
    const searched = await search(experiment);
    const isConclusive = searched.isReached && !searched.error && listGaps(experiment, searched).length === 0;
    const isRuledOut =
      isConclusive &&
      !needsComputedValue(experiments.context.candidate.lineage, found) &&
      !isPossibleGroup(found, experiment.queries.after.inlined);
    return searched.found || isRuledOut ? { experiment, searched } : undefined;
  } catch (error) {
    if (error instanceof OutOfBudget) return undefined;
    throw error;
  }
}

function listGaps({ subject: { node }, plan }: Experiment, { rejected, untried }: SearchResult): Fact[] {
  const unvaried = plan.changed.filter((field) => field.domain.kind === 'opaque' || rejected.includes(field));
  const names = formatNames(
    unvaried.map(({ input, name }) => `${input.name}.${name}`),
    MAX_NAMED,
  );
  return [
    ...(unvaried.length > 0 ? [gap(node, `midwatch cannot make up other values for ${names}`)] : []),
    ...(untried > 0 ? [gap(node, `it needs more synthetic rows than the budget allows`)] : []),
  ];
}

async function report(experiments: Experiments, example: Example, result: SyntheticResult): Promise<void> {
  const {
    subject: { node },
    pairs,
    queries,
    runner,
  } = example.experiment;
  const { baseline, candidate } = experiments.context;

  // Only a table that kept its real rows can put a real value into the result.
  const hasRealRows = [...queries.before.inputs, ...queries.after.inputs].some(runner.isFixed);
  const { condition, columns, text } = describeDifference(
    example,
    (column) => !hasRealRows || experiments.mayShow({ node }, column),
  );
  const column = pairs[columns[0] ?? -1]?.name;
  const message = `${node.name} will differ on rows that today's data does not have. Given ${describeInput(example)}, ${text}.`;
  result.facts.push({ condition, node, column, message, foundOn: 'synthetic_rows' });
  const yaml = await writeUnitTest(example, columns, {
    before: baseline.lineage,
    after: candidate.lineage,
  });
  if (yaml) result.unit_tests.push({ model: node.name, yaml });
}
