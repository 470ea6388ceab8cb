// Measures the table that production will hold after its next ordinary run.
import { count, number } from '../../../lib/util/text.js';
import { type Reach, ROWS } from '../../lineage/lineage.js';
import { keepsHistory, keepsQuery, type Node } from '../../pipelines/graph.js';
import { replaceTables } from '../../pipelines/inline.js';
import { type Table, unlessSqlError } from '../../sandbox/warehouse.js';
import { sameRelation } from '../../sql/names.js';
import type { Workspace } from '../../workspace.js';
import { isSameSql } from '../code-changes.js';
import { findColumnNature } from '../column-nature.js';
import { diffWithLastGood } from '../comparison.js';
import type { Baseline, Candidate, ProofContext } from '../context.js';
import { diff, queryDataset } from '../diff/diff.js';
import { pairColumns } from '../diff/pairing.js';
import { type Fact, uncheckedFact } from '../evidence.js';
import { isRebinding, type Origin } from '../origins/origins.js';
import { diffQueries } from '../origins/same-inputs.js';
import { decideIncremental, decideRehearsal, type Staleness } from './decide.js';
import { findFilterColumns, findFilterWords, readsItself } from './filter.js';
import { rehearse } from './rehearse.js';

export interface IncrementalResult {
  facts: Fact[];
  /** How many rows a full refresh would lose. */
  history: number;
  /** The change is to the way that the table is loaded, and not only to its query. */
  isLoadEdited: boolean;
}

/** `undefined` for a model that is rebuilt whole, as it was before. A materialized view is not: it keeps its query. */
export async function measureIncremental(
  workspace: Workspace,
  context: ProofContext,
  node: Node,
  origins: Origin[],
  reach: Reach,
): Promise<IncrementalResult | undefined> {
  const { baseline, candidate } = context;
  const old = baseline.lineage.graph.get(node.id);
  const isRepair = candidate.fixed.length > 0;
  const isRefreshed = keepsQuery(node) && old !== undefined && keepsQuery(old);
  if (node.materialization !== 'incremental' && !isRefreshed) {
    const facts = await notIncrementalFacts(context, old, node);
    return facts.length > 0 ? { facts, history: 0, isLoadEdited: true } : undefined;
  }
  const isEdited = old?.fingerprint !== node.fingerprint;
  const isLoadEdited = isEdited && !isRefreshed && changesLoad(context, old, node, origins);
  const table = candidate.find(node.relation);
  const volatile = (table?.columns ?? []).flatMap(({ name }) =>
    findColumnNature(candidate, node, name).readsClock ? name : [],
  );
  const now = await measureStaleness(context, candidate, node.id, volatile);
  // A script of several statements has no query to run from scratch.
  if (table && !node.sql && node.script && isLoadEdited)
    return {
      facts: decideRehearsal(node, await rehearse(workspace, context, node, table, volatile)),
      history: 0,
      isLoadEdited,
    };
  if (!now || !table) {
    const message = `${node.name} was not compared with a full rebuild: its query fails when run from scratch, or is over the policy's max_rows.`;
    const isChecked = !isEdited || (!node.sql && !old?.sql);
    return { facts: isChecked ? [] : [uncheckedFact(message, node)], history: 0, isLoadEdited };
  }

  const facts = decideIncremental({
    node,
    now,
    before: baseline.built.has(node.id)
      ? await measureStaleness(context, baseline, node.id, volatile)
      : undefined,
    mustBeComplete: isRepair && isLoadEdited,
    canAlter: (column) =>
      column === undefined
        ? isEdited || reach.get(node.id)?.has(ROWS) === true
        : reach.get(node.id)?.has(column.toLowerCase()) === true ||
          (isEdited && !baseline.lineage.getColumns(node).includes(column.toLowerCase())),
    rehearsal: isLoadEdited ? await rehearse(workspace, context, node, table, volatile) : undefined,
  });
  if (!isRepair && isLoadEdited && facts.length === 0) facts.push(...newFilterFacts(context, node, table));
  if (isRepair && isLoadEdited) facts.push(...(await lostHistoryFacts(context, node)));
  if (isRepair && isLoadEdited && facts.length === 0) {
    const message = `After an incremental run, ${node.name} has every row of a full rebuild and every key that production has. A second run changes nothing.`;
    facts.push({ condition: 'confirmed_repair', node, message });
  }
  return { facts, history: isRefreshed ? 0 : now.surplus, isLoadEdited };
}

/** The further runs load rows in order. A filter on other columns can pass them, and miss the rows that are not. */
function newFilterFacts({ baseline, candidate }: ProofContext, node: Node, table: Table): Fact[] {
  const [was, now] = [baseline, candidate].map(({ build, lineage }) =>
    findFilterColumns(table, build, lineage, node.id)
      .map(({ name }) => name)
      .join(', '),
  );
  const message = `${node.name} now picks new rows by ${now}, instead of ${was}. Whether it will load late or updated rows was not checked.`;
  return was && now && was !== now ? [uncheckedFact(message, node)] : [];
}

function changesLoad(
  { baseline, candidate }: ProofContext,
  old: Node | undefined,
  node: Node,
  origins: Origin[],
): boolean {
  if (node.script === undefined) {
    const [was, now] = [baseline, candidate].map(({ build, lineage }) =>
      String(findFilterWords(build, lineage, node.id)),
    );
    return old?.settings !== node.settings || was !== now;
  }
  // A script that does not read its own table may be meant to append at every run.
  if (!readsItself(candidate.lineage, node) && !readsItself(baseline.lineage, old)) return false;
  const selectsOtherRows = (origin: Origin) =>
    origin.node === node && origin.column === ROWS && !isRebinding(origin);
  return candidate.fixed.length > 0
    ? origins.some(selectsOtherRows)
    : !old || !isSameSql({ ...old, sql: old.script }, { ...node, sql: node.script });
}

/** For a model that stops keeping history, starts to read its own rows, or is a snapshot. */
async function notIncrementalFacts(
  context: ProofContext,
  old: Node | undefined,
  node: Node,
): Promise<Fact[]> {
  const { baseline, candidate } = context;
  const { name } = node;
  if (!old) return [];
  if (keepsHistory(old) && old.materialization !== node.materialization) {
    const message = `${name} no longer keeps history. It loses no row today, but will hold only what its inputs do.`;
    const lost = await lostHistoryFacts(context, node);
    return lost.length > 0 ? lost : [{ condition: 'accounted_change', node, message }];
  }
  if (node.sql && readsItself(candidate.lineage, node) && !readsItself(baseline.lineage, old))
    return [
      uncheckedFact(
        `${name} now reads its own earlier rows, so whether it will follow its inputs was not checked.`,
        node,
      ),
    ];
  // A snapshot keeps its old rows, whatever its query gives now.
  if (node.materialization !== 'snapshot' || isSameSql(old, node)) return [];
  const found = await diffQueries(context, old, node, []);
  // A repair's old query may not run. Its edits are judged one by one.
  if (!found && candidate.fixed.length > 0) return [];
  if (!found)
    return [
      uncheckedFact(`The new query of the snapshot ${name} could not be compared with the old one.`, node),
    ];
  const rows = found.added + found.removed + found.changed;
  const message = `The query of the snapshot ${name} differs in ${count(rows, 'row')}, which its later versions will follow.`;
  return rows > 0 ? [{ condition: 'changed_values', node, rows, message, foundOn: 'later_load' }] : [];
}

/** Compares a side's table with the same model built from scratch, on that side's inputs. */
async function measureStaleness(
  { warehouse, budget }: ProofContext,
  side: Baseline | Candidate,
  id: string,
  ignored: string[],
): Promise<Staleness | undefined> {
  const node = side.lineage.graph.get(id);
  const table = side.find(node?.relation);
  if (!node?.sql || !table || ((await side.countRows(table)) ?? 0) > budget.max_rows) return undefined;
  // The last match wins, and a name without a schema is in the default one.
  const atHome = side.tables.filter((each) => sameRelation(each, { ...warehouse.home, name: each.name }));
  const sql = replaceTables(
    node.sql,
    [...side.tables, ...atHome].map((each) => [each, side.sqlName(each)]),
    side.lineage.grammar,
  );
  const scratch = await unlessSqlError(queryDataset(warehouse, sql));
  const found =
    scratch &&
    (await unlessSqlError(
      diff(warehouse, side.dataset(table), scratch, node.keys, [...ignored, ...(node.defaulted ?? [])]),
    ));
  if (!scratch || !found) return undefined;
  const pairs = pairColumns(table.columns, scratch.columns);
  return {
    missing: found.added,
    surplus: found.removed,
    duplicates: found.duplicates.before - found.duplicates.after,
    columns: found.columns,
    // A script's INSERT matches columns by position.
    absentColumns: (node.script === undefined ? scratch.columns : [])
      .filter((column) => !pairs.some(({ after }) => after === column))
      .map(({ name }) => name),
    retypedColumns: pairs.filter(({ before, after }) => before.type !== after.type).map(({ name }) => name),
  };
}

/** Production's rows that the candidate's table lacks. Its inputs may no longer hold them. */
async function lostHistoryFacts(context: ProofContext, node: Node): Promise<Fact[]> {
  const found = await diffWithLastGood(context, node, context.production);
  const { name } = node;
  if (!found) {
    const message = `Whether ${name} keeps its history was not checked: it could not be compared with production.`;
    return context.production.find(node.relation) ? [uncheckedFact(message, node)] : [];
  }
  const rows = found.removed - Math.max(0, found.duplicates.before - found.duplicates.after);
  const message = `${name} loses ${number(rows)} of the ${count(found.rowsBefore, 'row')} of history that production holds.`;
  return rows > 0 ? [{ condition: 'lost_rows', node, rows, message }] : [];
}
