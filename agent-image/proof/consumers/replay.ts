import type { Replay, ReplayResult } from '../../../lib/contracts/proof.js';
import { type Catalog, type SavedQuery, tableNamed } from '../../lineage/reads.js';
import type { Node } from '../../pipelines/graph.js';
import { type Side, SqlError, type Warehouse } from '../../sandbox/warehouse.js';
import { type Relation, tablesRead } from '../../sql/names.js';
import { splice } from '../../sql/tokens.js';

const LIMITS = { rows: 1, seconds: 10 };

type StandIn = (table: Node) => Relation | undefined;

export interface Stage {
  warehouse: Warehouse;
  catalog: Catalog;
  hasBase: boolean;
  /** The `base` side was built whole, from the same inputs as the sandbox. */
  isComparable: boolean;
  /** What has been replayed on it. */
  replayed: { query: SavedQuery; replay: Replay }[];
}

export async function replayOf(stage: Stage, consumer: string, query: SavedQuery): Promise<Replay> {
  const run = (side: Side) => resultOf(stage.warehouse, onSide(stage, side, query));
  const production = await run('production');
  const base = stage.hasBase ? await run('base') : undefined;
  const candidate = await run('sandbox');

  async function outcomeOf(): Promise<Replay['outcome']> {
    const earlier = stage.isComparable ? [base] : [base, production];
    const didRun = earlier.some((result) => result?.status === 'ran');
    if (candidate.status === 'timed_out') return 'timed_out';
    if (candidate.status === 'failed') return didRun ? 'broken' : 'still_fails';
    if ((base ?? production).status === 'failed') return 'restored';
    if (!stage.isComparable || base?.status !== 'ran') return 'runs';
    if (areSame(base, candidate)) return 'same';
    // A query that reads the clock, or draws a sample, differs even from itself.
    return areSame(base, await run('base')) ? 'changed' : 'runs';
  }
  const told = (result: ReplayResult) => (query.isObserved ? withoutColumnNames(result) : result);
  const replay: Replay = {
    consumer,
    query: query.name,
    production: told(production),
    base: base && told(base),
    candidate: told(candidate),
    outcome: await outcomeOf(),
  };
  stage.replayed.push({ query, replay });
  return replay;
}

/** The query in the sandbox, reading a stand-in for each table that has one. */
export async function replayInstead(
  stage: Stage,
  query: SavedQuery,
  standInFor: StandIn,
): Promise<ReplayResult> {
  const result = await resultOf(stage.warehouse, onSide(stage, 'sandbox', query, standInFor));
  return query.isObserved ? withoutColumnNames(result) : result;
}

/** A column with no alias is named after its expression, literals and all. */
function withoutColumnNames(result: ReplayResult): ReplayResult {
  if (result.status !== 'ran') return result;
  return { ...result, columns: result.columns.map(({ type }, at) => ({ name: `column ${at + 1}`, type })) };
}

export const areSame = (a: ReplayResult, b: ReplayResult) => JSON.stringify(a) === JSON.stringify(b);

function onSide(
  { warehouse, catalog }: Stage,
  side: Side,
  { sql, isObserved }: SavedQuery,
  standInFor?: StandIn,
): string {
  const splices = tablesRead(sql).flatMap(({ parts, last, alias, start, end }) => {
    const [database = '', schema = '', name] = parts;
    // An outside view must read this side's tables too.
    const outside = isObserved && name ? { database, schema, name } : undefined;
    const node = tableNamed(catalog, parts)?.node;
    const relation = (node && standInFor?.(node)) ?? node?.relation ?? outside;
    const naming = alias ? '' : ` as ${last}`;
    return relation ? [{ start, end, text: warehouse.nameOf(side, relation) + naming }] : [];
  });
  return splice(sql, splices);
}

/** The warehouse does the hashing, so no row leaves it. A sum ignores order, and still counts duplicates. */
async function resultOf(warehouse: Warehouse, sql: string): Promise<ReplayResult> {
  const { parseType, quote, significant } = warehouse.dialect;
  const from = `(\n${sql}\n) as saved`;
  try {
    const { columns } = await warehouse.query(`select * from ${from} limit 0`, LIMITS);
    // The order of a sum changes a float's last digits.
    const cells = columns.map(({ name, type }) =>
      parseType(type).kind === 'float' ? significant(quote(name), 9) : quote(name),
    );
    const row = warehouse.dialect.rowHash(cells);
    const { rows } = await warehouse.query(`select count(*), coalesce(sum(${row}), 0) from ${from}`, LIMITS);
    const [count, sum] = rows[0] ?? [];
    const hash = BigInt.asUintN(64, BigInt(sum ?? 0)).toString(16);
    return { status: 'ran', columns, rows: Number(count), hash: hash.padStart(16, '0') };
  } catch (error) {
    if (!(error instanceof SqlError)) throw error;
    return { status: error.message.startsWith('The query ran for over') ? 'timed_out' : 'failed' };
  }
}
