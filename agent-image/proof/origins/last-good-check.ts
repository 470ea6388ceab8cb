import { count, number } from '../../../lib/util/text.js';
import { type Reach, ROWS } from '../../lineage/lineage.js';
import type { Node } from '../../pipelines/graph.js';
import type { DataType } from '../../sandbox/dialect.js';
import { countWhere, findTable, queryCounts } from '../../sandbox/warehouse.js';
import { againstProduction, type ProofContext } from '../comparison.js';
import type { Diff } from '../diff/diff.js';
import { pairedRows } from '../diff/pairing.js';

const MAX_REFERENCE_TABLES = 4;
/** A column that differs in more rows than this reads the clock. */
const CLOCK_SHARE = 0.95;
/** How many rows the night itself may have changed, without a sign of it in another column. */
const DRIFT = { least: 0.01, most: 0.05, wholeTable: 0.1 };
/** In a small table, one update is already more than that. */
const FEW = { rows: 2, share: 0.05 };

/** How many rows may differ: none, those of a night in one column, or those of a night in a whole table. */
export type Tolerance = 'none' | 'column' | 'table';

/** What production's last good values say of one origin. */
export interface LastGoodComparison {
  /** `silent`: there are no such values. */
  says: 'agrees' | 'differs' | 'silent';
  /** A sentence with the numbers. */
  detail: string;
  /** The column held NULLs before. */
  hadNulls: boolean;
}

export class LastGoodChecks {
  private readonly diffs = new Map<Node, Diff | undefined>();

  /** `everything` is the reach of all origins. A column outside it changes only with the night's data. */
  constructor(
    private readonly bench: ProofContext,
    private readonly everything: Reach,
  ) {}

  /** Unless the tolerance is `none`, NULLs may also be filled in, as in any night. */
  async ask(reach: Reach, tolerance: Tolerance): Promise<LastGoodComparison> {
    const { graph } = this.bench.candidate.lineage;
    const nodes = graph.nodes.filter((node) => reach.has(node.id) && this.lastGoodSideOf(node));
    for (const route of ['value', 'aggregate', 'control']) {
      const found: { node: Node; columns: string[]; diff: Diff }[] = [];
      for (const node of nodes) {
        const columns = [...(reach.get(node.id) ?? [])].flatMap(([column, by]) =>
          by === route ? [column] : [],
        );
        const diff =
          columns.length > 0 && found.length < MAX_REFERENCE_TABLES ? await this.diffOf(node) : undefined;
        if (diff?.pairing.isUnique && diff.rowsBefore > 0) found.push({ node, columns, diff });
      }
      // An incremental table keeps values that its source has since updated. A sum moves with any new row.
      const rebuilt = found.filter(({ node }) => node.materialization !== 'incremental');
      const best = (rebuilt.length > 0 ? rebuilt : found).sort(
        (a, b) => b.diff.rowsBefore - a.diff.rowsBefore,
      );
      const heard: LastGoodComparison[] = [];
      for (const { node, columns, diff } of route === 'value' ? best : best.slice(0, 1)) {
        heard.push(
          ...(await this.hear(node, diff, columns, Boolean(reach.get(node.id)?.has(ROWS)), tolerance)),
        );
      }
      const testimony =
        heard.find(({ says }) => says === 'differs') ?? heard.find(({ says }) => says === 'agrees');
      if (testimony)
        return { ...testimony, hadNulls: route === 'value' && heard.some(({ hadNulls }) => hadNulls) };
    }
    return {
      says: 'silent',
      detail: 'Production has no last good values to compare it with.',
      hadNulls: false,
    };
  }

  /** The failed run overwrote what still builds, and only Time Travel has those tables as they were. */
  private lastGoodSideOf({ id, relation }: Node): 'production' | 'earlier' | undefined {
    const { baseline, production, earlier } = this.bench;
    if (baseline.build.results.get(id)?.status === 'pass') return findTable(earlier, relation) && 'earlier';
    return findTable(production, relation)?.isView === false ? 'production' : undefined;
  }

  private async diffOf(node: Node): Promise<Diff | undefined> {
    if (!this.diffs.has(node))
      this.diffs.set(node, await againstProduction(this.bench, node, this.lastGoodSideOf(node)));
    return this.diffs.get(node);
  }

  private async hear(
    node: Node,
    diff: Diff,
    columns: string[],
    picksRows: boolean,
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
    const signs = pairs.filter(
      ([, { name }]) =>
        differing(name) < CLOCK_SHARE * shared && !this.everything.get(node.id)?.has(name.toLowerCase()),
    );
    const quiet = ['in_a', 'in_b', ...signs.map(([at]) => `not d${at}`)].join(' and ');
    const asked = pairs.filter(([, { name }]) => columns.includes(name.toLowerCase()));
    const conditions = asked.flatMap(([at]) => [
      `${quiet} and not d${at} and a${at} is not null`,
      `${quiet} and d${at} and b${at} is not null${isStrict ? '' : ` and a${at} is not null`}`,
      `${quiet} and d${at} and b${at} is null`,
      `in_a and a${at} is null`,
      `not in_a and b${at} is null`,
    ]);
    const all = [quiet, this.amongOldRows(diff), ...conditions].map(countWhere).join(', ');
    const [quietRows = 0, intruders = 0, ...counts] = await queryCounts(
      this.bench.warehouse,
      `select ${all} from ${pairedRows(pairing)}`,
    );
    const seen = Math.min(DRIFT.most, Math.max(DRIFT.least, 1 - quietRows / Math.max(1, shared)));
    const drift = Math.max(seen, Math.min(FEW.share, FEW.rows / rowsBefore));
    const differs = (detail: string): LastGoodComparison[] => [{ says: 'differs', detail, hadNulls: false }];
    const isKeyAsked = pairing.key.some((name) => columns.includes(name.toLowerCase()));
    if ((picksRows || isKeyAsked) && removed > drift * rowsBefore)
      return differs(`${node.name} lacks ${number(removed)} of production's ${count(rowsBefore, 'row')}.`);
    if (picksRows && intruders > drift * rowsBefore)
      return differs(`${node.name} gains ${count(intruders, 'old row')} that production left out.`);

    if (asked.length === 0 && picksRows) {
      const detail = `${node.name} keeps ${number(shared)} of production's ${count(rowsBefore, 'row')}, and gains only new ones.`;
      return [{ says: 'agrees', detail, hadNulls: false }];
    }
    return asked.flatMap(([, { name }], position): LastGoodComparison[] => {
      const [agreed = 0, altered = 0, nulled = 0, oldNulls = 0, newNulls = 0] = counts.slice(5 * position);
      const column = `${node.name}.${name}`;
      const among = `${count(quietRows, 'row')} that show no other change overnight`;
      if (nulled > 0) return differs(`${column} becomes NULL in ${number(nulled)} of the ${among}.`);
      if (altered > { none: 0, column: drift, table: DRIFT.wholeTable }[tolerance] * quietRows)
        return differs(`${column} differs from its last good value in ${number(altered)} of the ${among}.`);
      if (oldNulls === 0 && newNulls > 0)
        return differs(`${column} was never NULL, and is in ${count(newNulls, 'new row')}.`);
      const detail = `${column} keeps its last good value${this.lastGoodSideOf(node) === 'earlier' ? ', read by Time Travel,' : ''} in ${(quietRows - altered).toLocaleString('en-US')} of the ${among}.`;
      return agreed > 0 ? [{ says: 'agrees', detail, hadNulls: oldNulls > 0 }] : [];
    });
  }

  /** Its value comes from no column, so it cannot speak for or against the change. */
  private readsClock(node: Node, column: string): boolean {
    const pieces = this.bench.candidate.lineage.traceOf(node)?.columns.get(column.toLowerCase())?.pieces;
    return (
      pieces !== undefined && pieces.every((piece) => typeof piece === 'string') && !pieces.includes('count')
    );
  }

  /** A night's rows come after the old ones, when a counter or a date is part of the key. */
  private amongOldRows({ pairing: { dialect, pairs, key, before } }: Diff): string {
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
