// The fix for a bad commit is compared with the project without that commit.
import { count } from '../../lib/util/text.js';
import type { Node } from '../pipelines/graph.js';
import { isFailedAssertion } from '../pipelines/pipeline.js';
import type { ParsedError } from '../sandbox/errors.js';
import { describeCommit } from './breaking-commit.js';
import { diffWithLastGood } from './comparison.js';
import type { Baseline, ProofContext } from './context.js';
import type { Condition, Fact, MeasuredChange } from './evidence.js';
import { projectFacts } from './project-facts.js';
import { findDroppedNames, type SmallRepair } from './small-repair.js';
import { TOLERATED_LOSS } from './thresholds.js';

/** A changed source breaks the commit that first read it, however old. Reverting that commit is not a fix. */
export function mayBeBadCommit(error: ParsedError, repair: SmallRepair | undefined): boolean {
  return repair !== undefined || !(error.missingColumn || error.is('missing_table', 'bad_value'));
}

/** `measured` is against the context's reverted baseline. `onBase` is the same candidate against the broken `base`. */
export async function badCommitFacts(
  context: ProofContext,
  base: Baseline,
  measured: MeasuredChange,
  onBase: MeasuredChange,
  repair: SmallRepair | undefined,
): Promise<Fact[]> {
  const { baseline, candidate } = context;
  const { workspace } = measured;
  const { breaking } = baseline;
  if (!breaking) return measured.facts;
  const commit = describeCommit(breaking);
  if (repair === 'syntax') {
    const isDifference = ({ condition }: Fact) =>
      /^(lost_|added_rows|changed_values|new_nulls|retyped)/.test(condition);
    return measured.facts.map((fact) =>
      isDifference(fact)
        ? { ...fact, condition: 'accounted_change', message: `As intended by ${commit}: ${fact.message}` }
        : fact,
    );
  }

  const facts = [...measured.facts, ...onBase.facts.filter(({ condition }) => condition === 'lost_columns')];
  const add = (condition: Condition, message: string, node?: Node, rows?: number) =>
    facts.push({ condition, message, node, rows });
  for (const { node, change } of repair ? [] : measured.effects) {
    const isNew = !baseline.lineage.graph.get(node.id);
    const added = isNew ? [node.name] : change.added_columns.map((column) => `${node.name}.${column}`);
    const message = `Values in ${added.join(', ')} were not checked: they are new, and the patch does more than fix a typo.`;
    if (added.length > 0) add('unchecked_values', message, node);
  }
  for (const { node } of measured.effects) {
    const isLastGood = base.build.results.get(node.id)?.status !== 'pass' && node.materialization === 'table';
    const diff = isLastGood ? await diffWithLastGood(context, node, context.production) : undefined;
    if (diff?.pairing.isUnique && diff.removed > TOLERATED_LOSS * diff.rowsBefore) {
      const message = `${node.name} is missing ${count(diff.removed, 'row')} that production has.`;
      add('lost_rows', message, node, diff.removed);
    }
  }
  if (repair) return facts;

  if (base.build.graph.nodes.length === 0)
    facts.push(...projectFacts(baseline.build.graph, candidate.build.graph, candidate.lineage));
  const isYaml = (file: string) => /\.(ya?ml|md)$/i.test(file);
  const differing = await workspace.repository.changedFiles(baseline.revision, candidate.revision);
  const patched = candidate.changedFiles;
  for (const file of patched.filter((each) => base.build.fatal && isYaml(each) && differing.includes(each)))
    add(
      'edited_test',
      `The base does not parse, so the tests in ${file} cannot be compared with the old ones.`,
    );
  for (const file of patched.filter((each) => baseline.overwritten?.includes(each)))
    add(
      'unchecked_values',
      `${file} was edited again after ${commit}, in the same place. Whether the patch keeps those edits was not checked.`,
    );
  // Reverting also removes the intended change, so the author must confirm.
  for (const file of patched.filter((each) => breaking.files.includes(each))) {
    const [before = '', after = ''] = await Promise.all(
      [workspace.base, candidate.revision].map((revision) => workspace.repository.read(revision, file)),
    );
    const dropped = isYaml(file) ? [] : findDroppedNames(before, after, workspace.warehouse.dialect.grammar);
    const isDocumented = breaking.files.some(isYaml) && !differing.includes(file);
    if (dropped.length === 0 && !isDocumented) continue;
    const what = dropped.length > 0 ? dropped.slice(0, 5).join(', ') : 'the edit';
    add('unchecked_values', `${file} loses ${what}, added by ${commit}. Ask its author if it is needed.`);
  }
  // When a commit builds, the test may be what is wrong. Only new duplicates and NULLs are never intended.
  const isClearlyWrong = candidate.fixed.every(({ node }) =>
    /^(unique|not_null)/.test(node?.test?.kind ?? ''),
  );
  if (candidate.fixed.every(isFailedAssertion) && (!isClearlyWrong || breaking.files.some(isYaml)))
    add('changed_values', `The patch undoes ${commit}, which may have been deliberate.`);
  return facts;
}
