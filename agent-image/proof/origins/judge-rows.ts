import { count, number } from '../../../lib/util/text.js';
import type { Node } from '../../pipelines/graph.js';
import { findTable, queryCounts, unlessSqlError } from '../../sandbox/warehouse.js';
import { looksLikeCopy, sameName, sameRelation, shortName } from '../../sql/names.js';
import { type ProofContext, rowsIn } from '../comparison.js';
import type { Diff } from '../diff/diff.js';
import { keyOf } from '../diff/keys.js';
import { projection } from '../diff/pairing.js';
import type { Condition, Fact } from '../evidence.js';
import { CONDITION_OF } from './judge-column.js';
import type { LastGoodChecks } from './last-good-check.js';
import { isRebinding, type Origin, startOf } from './origins.js';

/** `local` is the model's old query against its new one, on the same inputs, where the old one runs. */
export async function judgeRows(
  bench: ProofContext,
  witnesses: LastGoodChecks,
  origin: Origin,
  local: Diff | undefined,
  edited: Node[],
): Promise<Fact[]> {
  const { node, substitute } = origin;
  const fact = (condition: Condition, message: string, rows?: number): Fact[] => [
    { condition, node, rows, message },
  ];
  const { says, detail } = await witnesses.ask(
    bench.candidate.lineage.reach(startOf(bench, origin)),
    substitute ? 'table' : 'column',
  );
  if (isRebinding(origin, { ignoringCasts: true })) {
    if (substitute?.relation && looksLikeCopy(substitute.relation)) {
      return fact(
        says === 'differs' ? 'changed_values' : 'unchecked_values',
        `${node.name} now reads ${shortName(substitute.relation)}, which is named like a backup. ${detail}`,
      );
    }
    const fuller = substitute && says === 'agrees' && (await fullerTwinOf(bench, substitute));
    if (fuller)
      return fact(
        'unchecked_values',
        `Whether ${node.name} reads the live table: ${fuller} has the same columns and more rows.`,
      );
    return fact(
      CONDITION_OF[says],
      `${node.name} picks its rows by the same logic, from another ${substitute ? 'table' : 'column'}. ${detail}`,
    );
  }
  if (!local)
    return fact(
      says === 'differs' ? 'changed_values' : 'unchecked_values',
      `${node.name} picks its rows in a new way, and the old way does not run. ${detail}`,
    );

  const { added, removed, changed, pairing, rowsBefore } = local;
  const [old, now] = [projection(pairing, 'before'), projection(pairing, 'after')];
  const [distinctLost = 0] = await queryCounts(
    bench.warehouse,
    `select count(*) from (${old} except ${now})`,
  );
  if (added + changed > 0)
    return fact(
      added > 0 ? 'added_rows' : 'changed_values',
      `On the same inputs, ${node.name} gains ${count(added, 'row')}, loses ${removed} and changes ${changed}. ${detail}`,
      added + changed,
    );
  if (distinctLost > 0) {
    const kind =
      local.duplicates.before > local.duplicates.after
        ? 'are other versions of a row that stays, not exact copies'
        : 'have no copy that stays';
    return fact(
      'lost_rows',
      `${node.name} drops ${number(removed)} of ${count(rowsBefore, 'row')}, and ${number(distinctLost)} of them ${kind}. ${detail}`,
      distinctLost,
    );
  }

  const dropped = `${node.name} drops ${count(removed, 'exact copy', 'exact copies')}`;
  // Two equal rows with no id may be two real events.
  const key = await keyOf(bench.warehouse, pairing.after.from, pairing.after.columns, node.keys, {
    idsOnly: true,
  });
  if (!key)
    return fact(
      'lost_rows',
      `${dropped}, but has no id to show that they are the same thing twice.`,
      removed,
    );
  const exposed = await readerOfCopies(bench, node, edited);
  if (exposed) return fact('unchecked_values', `${dropped}, but ${exposed}.`, removed);
  if (says === 'differs') return fact('changed_values', `${dropped}. ${detail}`, removed);
  return fact('accounted_change', `${dropped}, and keeps one row for each ${key.join(', ')}.`, removed);
}

/** A backup agrees with the last good values as well as the live table does. */
async function fullerTwinOf(
  { warehouse, candidate }: ProofContext,
  chosen: Node,
): Promise<string | undefined> {
  const table = findTable(candidate.tables, chosen.relation);
  const rows = (await rowsIn(warehouse, 'sandbox', table)) ?? 0;
  for (const other of candidate.tables) {
    const isTwin = table?.columns.every(({ name }) =>
      other.columns.some((column) => sameName(column.name, name)),
    );
    const isUnused = !candidate.lineage.graph.nodes.some(({ relation }) => sameRelation(relation, other));
    if (isTwin && isUnused && ((await rowsIn(warehouse, 'sandbox', other)) ?? 0) > rows)
      return shortName(other);
  }
  return undefined;
}

/** Copies that are dropped too far downstream still reach whatever else reads them, or sums them on the way. */
async function readerOfCopies(
  { warehouse, candidate }: ProofContext,
  node: Node,
  edited: Node[],
): Promise<string | undefined> {
  const { lineage } = candidate;
  const above = lineage.graph.upstream([node]).filter((other) => other !== node);
  const sums = (model: Node) =>
    [...(lineage.traceOf(model)?.columns.values() ?? [])].some(({ isAggregate }) => isAggregate);
  for (const input of above) {
    const table = findTable(candidate.tables, input.relation);
    const readers = lineage.graph.nodes.filter(
      (other) => other.kind === 'model' && other.relation && lineage.graph.inputsOf(other).includes(input),
    );
    const reader = readers.find(
      (other) => !edited.includes(other) && (!above.includes(other) || sums(other)),
    );
    // A loader stamps each copy with its own time.
    const columns = table?.columns
      .filter(({ name }) => !name.startsWith('_'))
      .map(({ name }) => warehouse.dialect.quote(name));
    if (!table || !reader || !columns?.length) continue;
    const copies = `select 1 from ${warehouse.nameOf('sandbox', table)} group by ${columns.join(', ')} having count(*) > 1`;
    const [repeated = 0] =
      (await unlessSqlError(queryCounts(warehouse, `select count(*) from (${copies})`))) ?? [];
    if (repeated > 0) return `${reader.name} still reads the copies in ${input.name}`;
  }
  return undefined;
}
