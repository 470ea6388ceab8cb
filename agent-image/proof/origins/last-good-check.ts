import { count, number } from '../../../lib/util/text.js';
import { type Reach, ROWS } from '../../lineage/lineage.js';
import type { Node } from '../../pipelines/graph.js';
import type { DataType } from '../../sandbox/dialect.js';
import type { TableSet } from '../../sandbox/table-set.js';
import { countWhere, queryNamedCounts } from '../../sandbox/warehouse.js';
import { diffWithProduction } from '../comparison.js';
import type { ProofContext } from '../context.js';
import type { Diff } from '../diff/diff.js';
import { pairedRows } from '../diff/pairing.js';
import type { Condition } from '../evidence.js';
import { type Origin, traceOrigins } from './origins.js';

const MAX_REFERENCE_TABLES = 4;
/** A column that differs in more rows than this reads the clock. */
const CLOCK_SHARE = 0.95;
/** The share of rows that ordinary loads may have updated without changing any other column. */
const CHURN = { least: 0.01, most: 0.05, wholeTable: 0.1 };
/** In a small table, one update is already more than that. */
const FEW = { rows: 2, share: 0.05 };

/** How many rows may differ: none, the usual churn of one column, or that of a whole table. */
type Tolerance = 'none' | 'column' | 'table';

/** The result of comparing one origin with production's last good values. */
interface LastGoodComparison {
  /** They match, they differ, or production has none. */
  condition: 'confirmed_repair' | 'changed_values' | 'unchecked_values';
  /** A sentence with the numbers. */
  detail: string;
  /** The column held NULLs before. */
  hadNulls: boolean;
}

/** For a change that a match on the old rows cannot confirm. */
export function withoutConfirmation(condition: LastGoodComparison['condition']): Condition {
  return condition === 'confirmed_repair' ? 'unchecked_values' : condition;
}

export class LastGoodChecks {
  private readonly diffs = new Map<Node, Diff | undefined>();

  /** `allReach` is the reach of all origins. A column outside it changes only with newly loaded rows. */
  constructor(
    private readonly context: ProofContext,
    private readonly allReach: Reach,
  ) {}

  /** Unless the tolerance is `none`, NULLs may also be filled in, as any load may do. */
  async compare(origin: Origin, tolerance: Tolerance): Promise<LastGoodComparison> {
    const { lineage } = this.context.candidate;
    const reach = traceOrigins(lineage, [origin]);
    const nodes = lineage.graph.nodes.filter((node) => reach.has(node.id) && this.findLastGood(node));
    for (const route of ['value', 'aggregate', 'control']) {
      const found: { node: Node; columns: string[]; diff: Diff }[] = [];
      for (const node of nodes) {
        const columns = [...(reach.get(node.id) ?? [])].flatMap(([column, by]) =>
          by === route ? [column] : [],
        );
        const diff =
          columns.length > 0 && found.length < MAX_REFERENCE_TABLES ? await this.loadDiff(node) : undefined;
        if (diff?.pairing.isUnique && diff.rowsBefore > 0) found.push({ node, columns, diff });
      }
      // An incremental table keeps values that its source has since updated. A sum moves with any new row.
      const rebuilt = found.filter(({ node }) => node.materialization !== 'incremental');
      const best = (rebuilt.length > 0 ? rebuilt : found).sort(
        (a, b) => b.diff.rowsBefore - a.diff.rowsBefore,
      );
      const results: LastGoodComparison[] = [];
      for (const { node, columns, diff } of route === 'value' ? best : best.slice(0, 1)) {
        const selectsRows = Boolean(reach.get(node.id)?.has(ROWS));
        results.push(...(await this.compareTable(node, diff, columns, selectsRows, tolerance)));
      }
      const decisive = results.find(({ condition }) => condition === 'changed_values') ?? results[0];
      if (decisive)
        return { ...decisive, hadNulls: route === 'value' && results.some(({ hadNulls }) => hadNulls) };
    }
    const detail = 'Production has no last good values to compare it with.';
    return { condition: 'unchecked_values', detail, hadNulls: false };
  }

  /** The failed run overwrote the tables that still build, so only Time Travel has their last good values. */
  private findLastGood({ id, relation }: Node): TableSet | undefined {
    const { baseline, production, earlier } = this.context;
    if (baseline.build.results.get(id)?.status === 'pass') return earlier.find(relation) && earlier;
    return production.find(relation)?.isView === false ? production : undefined;
  }

  private async loadDiff(node: Node): Promise<Diff | undefined> {
    if (!this.diffs.has(node))
      this.diffs.set(node, await diffWithProduction(this.context, node, this.findLastGood(node)));
    return this.diffs.get(node);
  }

  private async compareTable(
    node: Node,
    diff: Diff,
    columns: string[],
    selectsRows: boolean,
    tolerance: Tolerance,
  ): Promise<LastGoodComparison[]> {
    const { pairing, rowsBefore, removed } = diff;
    const isStrict = tolerance === 'none';
    const shared = rowsBefore - removed;
    const differing = (name: string) => diff.columns.find(({ column }) => column === name)?.rows ?? 0;
    const pairs = [...pairing.pairs.entries()].filter(
      ([, { name }]) =>
        shared === 0 || differing(name) < CLOCK_SHARE * shared || !this.readsClock(node, name),
    );
    const unaffected = pairs.filter(
      ([, { name }]) =>
        differing(name) < CLOCK_SHARE * shared && !this.allReach.get(node.id)?.has(name.toLowerCase()),
    );
    const isOtherwiseUnchanged = ['in_a', 'in_b', ...unaffected.map(([at]) => `not d${at}`)].join(' and ');
    const checked = pairs.filter(([, { name }]) => columns.includes(name.toLowerCase()));
    const perColumn = checked.map(([at]) => ({
      agreed: countWhere(`${isOtherwiseUnchanged} and not d${at} and a${at} is not null`),
      altered: countWhere(
        `${isOtherwiseUnchanged} and d${at} and b${at} is not null${isStrict ? '' : ` and a${at} is not null`}`,
      ),
      nulled: countWhere(`${isOtherwiseUnchanged} and d${at} and b${at} is null`),
      oldNulls: countWhere(`in_a and a${at} is null`),
      newNulls: countWhere(`not in_a and b${at} is null`),
    }));
    const perTable = {
      unchangedRows: countWhere(isOtherwiseUnchanged),
      addedOldRows: countWhere(this.isAddedOldRow(diff)),
    };
    const [{ unchangedRows, addedOldRows }, ...columnCounts] = await queryNamedCounts(
      this.context.warehouse,
      pairedRows(pairing),
      [perTable, ...perColumn],
    );
    const seen = Math.min(CHURN.most, Math.max(CHURN.least, 1 - unchangedRows / Math.max(1, shared)));
    const churn = Math.max(seen, Math.min(FEW.share, FEW.rows / rowsBefore));
    const differs = (detail: string): LastGoodComparison[] => [
      { condition: 'changed_values', detail, hadNulls: false },
    ];
    const isKeyChecked = pairing.key.some((name) => columns.includes(name.toLowerCase()));
    if ((selectsRows || isKeyChecked) && removed > churn * rowsBefore)
      return differs(
        `${node.name} is missing ${number(removed)} of production's ${count(rowsBefore, 'row')}.`,
      );
    if (selectsRows && addedOldRows > churn * rowsBefore)
      return differs(`${node.name} gains ${count(addedOldRows, 'old row')} that production left out.`);

    if (checked.length === 0 && selectsRows) {
      const detail = `${node.name} keeps ${number(shared)} of production's ${count(rowsBefore, 'row')}, and gains only new ones.`;
      return [{ condition: 'confirmed_repair', detail, hadNulls: false }];
    }
    return columnCounts.flatMap<LastGoodComparison>(({ agreed, altered, nulled, oldNulls, newNulls }, at) => {
      const column = `${node.name}.${checked[at]?.[1].name}`;
      const among = count(unchangedRows, 'otherwise unchanged row');
      if (nulled > 0) return differs(`${column} becomes NULL in ${number(nulled)} of ${among}.`);
      if (altered > { none: 0, column: churn, table: CHURN.wholeTable }[tolerance] * unchangedRows)
        return differs(`${column} differs from its last good value in ${number(altered)} of ${among}.`);
      if (oldNulls === 0 && newNulls > 0)
        return differs(`${column} was never NULL, but is NULL in ${count(newNulls, 'new row')}.`);
      const detail = `${column} keeps its last good value${this.findLastGood(node)?.side === 'earlier' ? ', read by Time Travel,' : ''} in ${number(unchangedRows - altered)} of ${among}.`;
      return agreed > 0 ? [{ condition: 'confirmed_repair', detail, hadNulls: oldNulls > 0 }] : [];
    });
  }

  /** Its value comes from no column, so it is no evidence for or against the change. */
  private readsClock(node: Node, column: string): boolean {
    const pieces = this.context.candidate.lineage.getTrace(node)?.columns.get(column.toLowerCase())?.pieces;
    return (
      pieces !== undefined && pieces.every((piece) => typeof piece === 'string') && !pieces.includes('count')
    );
  }

  /** SQL for an added row that is not newly loaded. New rows sort last when the key has a counter or a date. */
  private isAddedOldRow({ pairing: { dialect, pairs, key, before } }: Diff): string {
    const isOrdered = ({ kind, scale }: DataType) =>
      kind === 'date' || kind === 'timestamp' || (key.length === 1 && scale === 0);
    const at = pairs.findIndex(
      (pair) =>
        key.includes(pair.name) &&
        isOrdered(dialect.parseType(pair.before.type)) &&
        pair.before.type === pair.after.type,
    );
    return at < 0
      ? 'false'
      : `not in_a and b${at} < (select max(${dialect.quote(pairs[at]?.name ?? '')}) from ${before.from})`;
  }
}
