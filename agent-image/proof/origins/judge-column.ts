import { count } from '../../../lib/util/text.js';
import { refsOf } from '../../sql/trace.js';
import { findTable } from '../../sandbox/warehouse.js';
import type { ProofContext } from '../comparison.js';
import type { Condition, Fact } from '../evidence.js';
import { accountOf } from './value-audit.js';
import { isRebinding, type Origin, startOf } from './origins.js';
import type { LastGoodComparison, Tolerance, LastGoodChecks } from './last-good-check.js';

/** At this share of its rows, a column has changed as a whole, so its old rows can vouch for the new ones. */
const WHOLE_COLUMN = 0.9;

export const CONDITION_OF: Record<LastGoodComparison['says'], Condition> = {
  agrees: 'confirmed_repair',
  differs: 'changed_values',
  silent: 'unchecked_values',
};

/** What a new expression does to a column, in a pipeline whose old code fails. */
export async function judgeColumn(
  bench: ProofContext,
  witnesses: LastGoodChecks,
  origin: Origin,
): Promise<Fact[]> {
  const { node, column, before, after } = origin;
  const name = `${node.name}.${column}`;
  const fact = (condition: Condition, message: string, rows?: number): Fact[] => [
    { condition, node, column, rows, message },
  ];
  const reach = bench.candidate.lineage.reach(startOf(bench, origin));
  const ask = (tolerance: Tolerance) => witnesses.ask(reach, tolerance);
  if (!after) return fact('unchecked_values', `What the change does to ${name}.`);
  if (refsOf(after).length === 0 && !after.isAggregate)
    return fact('masked_values', `${name} reads no column: it is the same in every row.`);

  if (!before) {
    // Whatever reads a new column is an origin of its own. One that production had must come back as it was.
    const isRestored = findTable(bench.production, node.relation)?.columns.some(
      (old) => old.name.toLowerCase() === column,
    );
    const testimony = isRestored ? await ask('column') : undefined;
    return testimony?.says === 'differs' ? fact('changed_values', testimony.detail) : [];
  }
  if (isRebinding(origin)) {
    const { says, detail } = await ask('column');
    const isUnread =
      reach.size === 1 && bench.candidate.lineage.graph.childrenOf(node).some(({ kind }) => kind === 'model');
    const condition = says === 'silent' && isUnread ? 'accounted_change' : CONDITION_OF[says];
    return fact(
      condition,
      `${name} has the same logic over another column. ${isUnread && says === 'silent' ? 'No model reads it.' : detail}`,
    );
  }

  const columnsOf = (part: typeof after) =>
    String([...new Set(refsOf(part).map((ref) => ref.table + ref.column))].sort());
  const account = columnsOf(before) === columnsOf(after) ? await accountOf(bench, before, after) : undefined;
  if (account?.disputed === 0) return [];
  const { says, detail, hadNulls } = await ask('none');
  const unproven = says === 'differs' ? 'changed_values' : 'unchecked_values';
  if (!account) {
    if (isRebinding(origin, { ignoringCasts: true }))
      return fact(CONDITION_OF[says], `${name} has the same logic, with a cast. ${detail}`);
    return fact(unproven, `${name} has new logic, which nothing checks on new rows. ${detail}`);
  }

  const { input, values, disputed, blanked, invented, placeholders, nulls, spellings } = account;
  if (blanked > 0)
    return fact(
      'masked_values',
      `${name} is NULL for ${count(blanked, 'row')} whose input (${input}) is a real value, and no placeholder.`,
      blanked,
    );
  if (invented > 0)
    return fact(
      'masked_values',
      `${name} has a value for ${count(invented, 'row')} in which ${input} holds none.`,
      invented,
    );
  if (placeholders > 0 && nulls === 0 && !hadNulls) {
    return fact(
      'new_nulls',
      `${input} was never NULL, so its ${count(placeholders, 'placeholder')} may stand for real values that did not arrive.`,
      placeholders,
    );
  }
  if (says === 'differs')
    return fact(
      'changed_values',
      `${name} reads ${count(disputed, 'row')} in a new way. ${detail}`,
      disputed,
    );
  if (account.matchesReading) {
    const readings = [
      placeholders > 0 && `${count(placeholders, 'placeholder')} as NULL`,
      spellings.length > 0 &&
        `${count(disputed - placeholders, 'date')} as ${spellings.join(' or ')}, the only reading that fits them all`,
    ];
    return fact(
      'accounted_change',
      `${name} reads ${readings.filter(Boolean).join(', and ')}. Every other row of ${input} comes out as before.`,
      disputed,
    );
  }
  if (disputed >= WHOLE_COLUMN * values && account.oddShapes <= 1) {
    return fact(
      CONDITION_OF[says],
      `${name} converts all ${count(values, 'value')} of ${input}, and blanks none. ${detail}`,
    );
  }
  return fact(
    unproven,
    `${name} reads ${count(disputed, 'row')} of ${input} in a new way, which midwatch could not confirm. The other rows come out as before.`,
    disputed,
  );
}
