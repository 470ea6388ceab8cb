import type { TableChange } from '../../lib/contracts/proof.js';
import type { Node } from '../pipelines/graph.js';
import { rowsIn, stored } from '../sandbox/table-set.js';
import { sameName } from '../sql/names.js';
import {
  type Column,
  findTable,
  type Table,
  unlessSqlError,
  type Warehouse,
} from '../sandbox/warehouse.js';
import type { Baseline } from './baseline.js';
import type { Candidate } from './candidate.js';
import { datasetOf, type Diff, diff, isSame } from './diff/diff.js';
import { pairsOf } from './diff/pairing.js';
import { segmentOf, totalsOf } from './diff/summary.js';

/** What every part of a measurement works from. */
export interface ProofContext {
  warehouse: Warehouse;
  baseline: Baseline;
  candidate: Candidate;
  production: Table[];
  earlier: Table[];
  /** Whether a table is small enough for the policy's budget. */
  fits: (rows: number) => boolean;
  mayShow: (node: Node, column: string) => boolean;
}

export interface Comparison {
  node: Node;
  change: TableChange;
  /** Both sides were built from the same inputs, so every difference is the change's. */
  isExact: boolean;
  diff?: Diff;
}

export { rowsIn, stored };

/** Production's table against the candidate's. An incremental one is rebuilt, since its old rows agree by default. */
export async function againstProduction(
  bench: ProofContext,
  node: Node,
  side: 'production' | 'earlier' = 'production',
): Promise<Diff | undefined> {
  const { warehouse, candidate, fits } = bench;
  const [before, after] = [findTable(bench[side], node.relation), findTable(candidate.tables, node.relation)];
  if (!before || before.isView || !after || !fits((await rowsIn(warehouse, side, before)) ?? 0))
    return undefined;
  const rebuilt =
    node.materialization === 'incremental' &&
    node.sql &&
    (await unlessSqlError(datasetOf(warehouse, node.sql)));
  return unlessSqlError(
    diff(
      warehouse,
      stored(warehouse, side, before),
      rebuilt || stored(warehouse, 'sandbox', after),
      node.keys,
    ),
  );
}

/** Compares one table with the best baseline that there is for it. */
export async function compare(bench: ProofContext, node: Node, unstable: string[] = []): Promise<Comparison> {
  const { warehouse, baseline, candidate, fits } = bench;
  const [before, after] = [
    findTable(baseline.tables, node.relation),
    findTable(candidate.tables, node.relation),
  ];
  const [rows_before, rows_after] = [
    await rowsIn(warehouse, baseline.side, before),
    await rowsIn(warehouse, 'sandbox', after),
  ];
  const isFresh =
    baseline.fresh.has(node.id) && before && after && fits(Math.max(rows_before ?? 0, rows_after ?? 0));
  // A view can be built and still fail when it is read.
  const exact = isFresh
    ? await unlessSqlError(
        diff(
          warehouse,
          stored(warehouse, baseline.side, before),
          stored(warehouse, 'sandbox', after),
          node.keys,
          unstable,
        ),
      )
    : undefined;
  const found = exact ?? (await againstProduction(bench, node));

  const [old, now] = [before?.columns ?? [], after?.columns ?? []];
  const missing = (from: Column[], others: Column[]) =>
    from.map(({ name }) => name).filter((name) => !others.some((other) => sameName(other.name, name)));
  const change: TableChange = {
    name: node.name,
    relation: node.relation,
    materialization: node.materialization ?? 'table',
    rows_before,
    rows_after,
    added_columns: before ? missing(now, old) : [],
    removed_columns: missing(old, now),
    retyped_columns: pairsOf(old, now).flatMap(({ name, before: from, after: to }) =>
      from.type === to.type ? [] : [{ name, from: from.type, to: to.type }],
    ),
    unstable: unstable.length > 0 ? unstable : undefined,
  };
  if (found) Object.assign(change, await described(bench, node, found, exact ? baseline.side : 'production'));
  return { node, change, isExact: exact !== undefined, diff: found };
}

async function described(
  { warehouse, mayShow }: ProofContext,
  node: Node,
  found: Diff,
  baseline: TableChange['baseline'],
): Promise<Partial<TableChange>> {
  const { added, removed, changed, columns, duplicates, pairing, rowsBefore } = found;
  const { key } = pairing;
  const isChanged = !isSame(found);
  return {
    baseline,
    rows: { added, removed, changed },
    shared: { key, rows: rowsBefore - removed, changed: columns },
    duplicates: duplicates.before + duplicates.after > 0 ? { key, ...duplicates } : undefined,
    totals: isChanged
      ? (await totalsOf(warehouse, found))?.filter(({ column }) => mayShow(node, column))
      : undefined,
    // Against older data, it would only find the night's rows.
    segment:
      isChanged && baseline !== 'production'
        ? await segmentOf(warehouse, found, (column) => mayShow(node, column))
        : undefined,
  };
}
