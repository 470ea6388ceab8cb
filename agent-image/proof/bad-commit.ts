// The repair of a slip in a commit is judged against the project without that commit.
import { count } from '../../lib/util/text.js';
import { isFailedAssertion } from '../pipelines/pipeline.js';
import type { ParsedError } from '../sandbox/errors.js';
import { findTable } from '../sandbox/warehouse.js';
import type { Workspace } from '../workspace.js';
import type { Baseline } from './baseline.js';
import { describeCommit } from './breaking-commit.js';
import { againstProduction, type ProofContext } from './comparison.js';
import type { Fact } from './evidence.js';
import { guardFacts } from './guard-facts.js';
import type { Measurement } from './measure.js';
import { droppedFrom, type SmallRepair } from './small-repair.js';

/** Upstream deletes a few rows in any night. */
const TOLERATED_LOSS = 0.01;

/** A changed source breaks the commit that first read it, however old, and undoing that is no repair. */
export function mayBeBadCommit(error: ParsedError, repair: SmallRepair | undefined): boolean {
  return repair !== undefined || !(error.missingColumn || error.is('missing_table', 'bad_value'));
}

/** `bench` has the reverted baseline. `onBase` is the same candidate against the broken one. */
export async function badCommitFacts(
  workspace: Workspace,
  bench: ProofContext,
  base: Baseline,
  measured: Measurement,
  onBase: Measurement,
  repair: SmallRepair | undefined,
): Promise<Fact[]> {
  const { baseline, candidate } = bench;
  const { breaking } = baseline;
  if (!breaking) return measured.facts;
  const commit = describeCommit(breaking);
  if (repair === 'syntax') {
    const isDifference = ({ condition }: Fact) =>
      /^(lost_|added_rows|changed_values|new_nulls|retyped)/.test(condition);
    return measured.facts.map((fact) =>
      isDifference(fact)
        ? { ...fact, condition: 'accounted_change', message: `As ${commit} meant: ${fact.message}` }
        : fact,
    );
  }

  const facts = [...measured.facts, ...onBase.facts.filter(({ condition }) => condition === 'lost_columns')];
  for (const { node, change } of repair ? [] : measured.comparisons) {
    const isNew = !baseline.lineage.graph.get(node.id);
    const unseen = isNew ? [node.name] : change.added_columns.map((column) => `${node.name}.${column}`);
    if (unseen.length > 0)
      facts.push({
        condition: 'unchecked_values',
        node,
        message: `The values in ${unseen.join(', ')}: they are new, and the patch does more than mend a typo.`,
      });
  }
  for (const { node } of measured.comparisons.filter((each) =>
    findTable(bench.production, each.node.relation),
  )) {
    const isLastGood = base.build.results.get(node.id)?.status !== 'pass' && node.materialization === 'table';
    const {
      removed = 0,
      rowsBefore = 0,
      pairing,
    } = (isLastGood && (await againstProduction(bench, node))) || {};
    if (pairing?.isUnique && removed > TOLERATED_LOSS * rowsBefore) {
      facts.push({
        condition: 'lost_rows',
        node,
        rows: removed,
        message: `${node.name} lacks ${count(removed, 'row')} that production holds.`,
      });
    }
  }
  if (repair) return facts;

  if (base.build.graph.nodes.length === 0)
    facts.push(...guardFacts(baseline.build.graph, candidate.build.graph, candidate.lineage));
  const isYaml = (file: string) => /\.(ya?ml|md)$/i.test(file);
  const differing = await workspace.repository.changedFiles(baseline.revision, candidate.revision);
  const patched = await workspace.repository.changedFiles(workspace.base, candidate.revision);
  for (const file of base.build.fatal
    ? patched.filter((each) => isYaml(each) && differing.includes(each))
    : []) {
    facts.push({
      condition: 'edited_test',
      message: `The base does not parse, so the tests in ${file} cannot be compared with what they were.`,
    });
  }
  // The old numbers are back, but only the author can say whether the commit's purpose may go with its slip.
  for (const file of patched.filter((each) => breaking.files.includes(each))) {
    const [before = '', after = ''] = await Promise.all(
      [workspace.base, candidate.revision].map((revision) => workspace.repository.read(revision, file)),
    );
    const dropped = isYaml(file) ? [] : droppedFrom(before, after);
    const isDocumented = breaking.files.some(isYaml) && !differing.includes(file);
    if (dropped.length === 0 && !isDocumented) continue;
    const what = dropped.length > 0 ? dropped.slice(0, 5).join(', ') : 'its change';
    facts.push({
      condition: 'unchecked_values',
      message: `Whether ${file} can do without ${what}, which ${commit} meant to bring.`,
    });
  }
  // When a commit builds, the test may be what is wrong. Only new duplicates or NULLs are never meant.
  const isPlainHarm = candidate.fixed.every(({ node }) => /^(unique|not_null)/.test(node?.test?.kind ?? ''));
  if (candidate.fixed.every(isFailedAssertion) && (!isPlainHarm || breaking.files.some(isYaml))) {
    facts.push({
      condition: 'changed_values',
      message: `The patch undoes ${commit}, which may have been deliberate.`,
    });
  }
  return facts;
}
