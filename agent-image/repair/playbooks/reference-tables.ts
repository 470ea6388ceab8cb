import type { Graph, Node } from '../../pipelines/graph.js';
import { findUniqueKey } from '../../proof/diff/keys.js';
import { type Column, findTable, type Row, unlessSqlError, type Warehouse } from '../../sandbox/warehouse.js';
import { canMean, tablesRead } from '../../sql/names.js';
import { splice } from '../../sql/tokens.js';
import { trace } from '../../sql/trace.js';

const SAMPLE_ROWS = 2000;
const MAX_REFERENCE_TABLES = 5;

/** A table that production built before the failure, so it has the last good values. */
export interface ReferenceTable {
  name: string;
  columns: string[];
  lastGood: Row[];
  /** Aggregate columns, which also change with rows loaded since the last successful run. */
  aggregates: string[];
  /** The same rows as the compiled project would build them after `rewrite`. `undefined` if it would fail. */
  rebuild(rewrite: (sql: string) => string): Promise<(Row | undefined)[] | undefined>;
}

/** The nearest stored tables at or downstream of a failed model. `graph` is compiled. */
export async function findReferenceTables(
  warehouse: Warehouse,
  graph: Graph,
  failed: Node,
): Promise<ReferenceTable[]> {
  const production = await warehouse.tables('production');
  const below = graph.downstream([failed]);
  const references: ReferenceTable[] = [];
  const frontier = new Set(below.slice(0, 1));
  for (const node of frontier) {
    if (references.length === MAX_REFERENCE_TABLES) break;
    const table = findTable(production, node.relation);
    const stored = table && !table.isView && node.sql ? warehouse.sqlName('production', table) : undefined;
    const key = stored && table && (await findUniqueKey(warehouse, stored, table.columns, node.keys));
    if (stored && table && key) {
      const between = graph
        .upstream([node])
        .filter((other) => below.includes(other) && other.kind === 'model' && other.relation);
      references.push(await loadReferenceTable(warehouse, { between, stored, key, columns: table.columns }));
    } else {
      for (const child of graph.getChildren(node)) frontier.add(child);
    }
  }
  return references;
}

interface ReferenceSpec {
  /** The models from the failed one to the reference table, in order. */
  between: Node[];
  stored: string;
  key: string[];
  columns: Column[];
}

async function loadReferenceTable(
  warehouse: Warehouse,
  { between, stored, key, columns }: ReferenceSpec,
): Promise<ReferenceTable> {
  const { coerced, parseType, quote } = warehouse.dialect;
  const keyList = key.map(quote).join(', ');
  const sample = `select * from ${stored} order by hash(${keyList}), ${keyList} limit ${SAMPLE_ROWS}`;
  const rowKey = (row: Row) => JSON.stringify(row.filter((_, at) => key.includes(columns[at]?.name ?? '')));
  // The order of a sum changes a float's last digits.
  const rounded = (row: Row) =>
    row.map((cell, at) =>
      cell && parseType(columns[at]?.type ?? '').kind === 'float' ? Number(cell).toPrecision(9) : cell,
    );
  const lastGood = (await warehouse.query(sample)).rows.map(rounded);
  const cast = ({ name, type }: Column) => coerced(`rebuilt.${quote(name)}`, type);
  const joined = columns
    .filter(({ name }) => key.includes(name))
    .map((column) => `${cast(column)} is not distinct from good.${quote(column.name)}`);

  const traced = trace(inlineModels(between, String), () => undefined)?.columns;

  return {
    aggregates: columns.flatMap(({ name }) => (traced?.get(name.toLowerCase())?.isAggregate ? name : [])),
    name: between.at(-1)?.name ?? '',
    columns: columns.map(({ name }) => name),
    lastGood,
    async rebuild(rewrite) {
      const result = await unlessSqlError(
        warehouse.query(`select ${columns.map(cast).join(', ')} from (${inlineModels(between, rewrite)}) as rebuilt
          join (${sample}) as good on ${joined.join(' and ')}`),
      );
      if (!result) return undefined;
      const byKey = new Map<string, Row | undefined>();
      for (const row of result.rows.map(rounded))
        byKey.set(rowKey(row), byKey.has(rowKey(row)) ? undefined : row);
      return lastGood.map((row) => byKey.get(rowKey(row)));
    },
  };
}

/** Inlines a chain of models into one query, so that trying a fix writes nothing and starts no dbt. */
function inlineModels(models: Node[], rewrite: (sql: string) => string): string {
  const ctes = models.map(({ sql = '' }, position) => {
    const text = rewrite(sql);
    const splices = tablesRead(text).flatMap(({ parts, last, alias, start, end }) => {
      const at = models
        .slice(0, position)
        .findLastIndex(({ relation }) => relation && canMean(parts, relation));
      return at < 0 ? [] : [{ start, end, text: `midwatch_${at}${alias ? '' : ` as ${last}`}` }];
    });
    return `midwatch_${position} as (\n${splice(text, splices)}\n)`;
  });
  return `with ${ctes.join(', ')} select * from midwatch_${models.length - 1}`;
}
