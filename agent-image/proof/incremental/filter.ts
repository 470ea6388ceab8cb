// How a model picks the rows that it loads.
import type { Lineage } from '../../lineage/lineage.js';
import type { Node } from '../../pipelines/graph.js';
import type { Build } from '../../pipelines/pipeline.js';
import { type Dialect, isNumber, isTime } from '../../sandbox/dialect.js';
import type { Column, Table } from '../../sandbox/warehouse.js';
import { canMean } from '../../sql/names.js';
import { tablesRead } from '../../sql/statements/index.js';
import { codeTokens, toIdentifier } from '../../sql/tokens.js';
import { directRefs } from '../../sql/trace.js';
import { isIdName } from '../diff/keys.js';

/** The words of the SQL that a build ran which the query for the whole table lacks, or has fewer times. */
export function findFilterWords({ graph }: Build, lineage: Lineage, id: string): string[] {
  const [ran = [], whole = []] = [graph, lineage.graph].map((each) =>
    codeTokens(each.get(id)?.sql ?? '', lineage.grammar).map((token) => toIdentifier(token) ?? token.text),
  );
  return ran.filter((word) => {
    const at = whole.indexOf(word);
    if (at >= 0) whole.splice(at, 1);
    return at < 0;
  });
}

/** Whether the query for the whole table, or else the script, reads that table. An input of the same name is not it. */
export function readsItself({ graph, grammar }: Lineage, node: Node | undefined): boolean {
  const isMeant = (parts: string[], { relation }: Node) => relation && canMean(parts, relation);
  return (
    node !== undefined &&
    tablesRead(node.sql ?? node.script ?? '', grammar).some(
      ({ parts }) =>
        isMeant(parts, node) &&
        !graph.getInputs(node).some((input) => input.kind === 'model' && isMeant(parts, input)),
    )
  );
}

/** The table's columns that its filter for new rows names. */
export function findFilterColumns({ columns }: Table, build: Build, lineage: Lineage, id: string): Column[] {
  const node = lineage.graph.get(id);
  const rows =
    node?.sql && lineage.trace(node.sql, lineage.resolver([...lineage.graph.getInputs(node), node]))?.rows;
  const own = (rows ? directRefs(rows) : []).flatMap(({ table, column }) => (table === id ? column : []));
  const words = [...findFilterWords(build, lineage, id), ...own];
  return columns.filter(({ name }) => words.includes(name.toLowerCase()));
}

/** The column by which rows are new: one that the filter names, else any. A time is likelier than a number. */
export function findWatermark(
  { parseType }: Dialect,
  table: Table,
  build: Build,
  lineage: Lineage,
  id: string,
): Column | undefined {
  const { columns } = table;
  const named = findFilterColumns(table, build, lineage, id);
  const ranked = [
    ...columns.filter(({ type }) => isTime(parseType(type))),
    ...columns.filter(({ name }) => isIdName(name)),
    ...columns.filter(({ type }) => isNumber(parseType(type))),
  ];
  return ranked.find((column) => named.includes(column)) ?? ranked[0];
}
