import { count, groupDigits, number } from '../../lib/util/text.js';
import { isCertified } from '../lineage/labels.js';
import type { Graph, Node } from '../pipelines/graph.js';
import type { Dialect } from '../sandbox/dialect.js';
import { sameName, shortName } from '../sql/names.js';
import { codeTokens, toIdentifier } from '../sql/tokens.js';
import type { Comparison } from './comparison.js';
import type { ProofContext } from './context.js';
import { describeExamples } from './diff/summary.js';
import { type Condition, type Fact, uncheckedFact } from './evidence.js';
import type { Origin } from './origins/origins.js';
import { NEW_GRAIN_SHARE } from './thresholds.js';

/** The differences in one table's rows and values, for a comparison on the same inputs. */
export function valueFacts(
  { warehouse, mayShow }: Pick<ProofContext, 'warehouse' | 'mayShow'>,
  { node, diff, change }: Comparison,
): Fact[] {
  if (!diff) return [];
  const { name } = node;
  const { segment, totals = [] } = change;
  const where = segment
    ? ` ${segment.rows === segment.of ? 'All' : number(segment.rows)} of the table's ${count(segment.of, 'changed row')} have ${segment.column} = ${segment.value}.`
    : '';
  const facts: Fact[] = [];
  const add = (condition: Condition, rows: number, message: string, which: string, column?: string) => {
    const examples = () => describeExamples(warehouse, diff.pairing, which, (each) => mayShow(node, each));
    if (rows > 0) facts.push({ condition, node, column, rows, message, examples });
  };
  const { added, removed, rowsBefore } = diff;
  add(
    'lost_rows',
    removed,
    `${name} loses ${number(removed)} of its ${count(rowsBefore, 'row')}.`,
    'not in_b',
  );
  add('added_rows', added, `${name} gains ${count(added, 'row')}; it had ${number(rowsBefore)}.`, 'not in_a');
  for (const { column, rows, nulled } of diff.columns) {
    const total = totals.find((each) => each.column === column);
    const sums = total
      ? `, and its total goes from ${groupDigits(total.before)} to ${groupDigits(total.after)}`
      : '';
    const at = diff.pairing.pairs.findIndex((pair) => pair.name === column);
    const differs = `in_a and in_b and d${at}`;
    add(
      'changed_values',
      rows,
      `${name}.${column} changes in ${count(rows, 'row')}${sums}.${where}`,
      differs,
      column,
    );
    add(
      'new_nulls',
      nulled,
      `${name}.${column} becomes NULL in ${count(nulled, 'row')}.`,
      `${differs} and b${at} is null`,
      column,
    );
  }
  return facts;
}

/** An inferred key may have been unique by chance, or the change may intend a finer grain. */
export function duplicateFacts({ node, diff, change, isExact }: Comparison, isRepair: boolean): Fact[] {
  if (!diff || diff.duplicates.before > 0 || diff.duplicates.after === 0) return [];
  const rows = diff.duplicates.after;
  const key = diff.pairing.key.join(', ') || 'all of its columns';
  const share = ((100 * rows) / Math.max(1, diff.rowsBefore)).toPrecision(2);
  const message = `${node.name} was unique on ${key}, and now has ${count(rows, 'duplicate row')} (${Number(share)}%).`;
  const isNewGrain = change.added_columns.length > 0 && rows > NEW_GRAIN_SHARE * diff.rowsBefore;
  const isSure = diff.isKeyDeclared || (isExact && !isRepair && !isNewGrain && diff.added >= rows);
  return isSure ? [{ condition: 'new_duplicate_keys', node, rows, message }] : [];
}

/** Only other models read it. */
function isInternal(graph: Graph, node: Node): boolean {
  const readers = graph.getChildren(node).filter(({ kind }) => kind !== 'test');
  return readers.length > 0 && readers.every(({ kind }) => kind === 'model') && !isCertified(node);
}

export function schemaFacts(
  { parseType, grammar }: Dialect,
  before: Graph,
  after: Graph,
  { node, change }: Pick<Comparison, 'node' | 'change'>,
  { mayHaveBadInputs = false } = {},
): Fact[] {
  const { name } = node;
  const old = before.get(node.id);
  const internal = isInternal(after, node) && (!old || isInternal(before, old));
  // Its readers still build, and are compared themselves.
  if (internal && node.materialization === 'view') return [];
  // The baseline built this table from the bad input, so its schema is not a valid baseline.
  const builtFromBadInputs = internal && mayHaveBadInputs;
  const isNamed = (column: string) =>
    codeTokens(old?.sql ?? '', grammar).some((token) => sameName(toIdentifier(token) ?? '', column));
  const lost = change.removed_columns.filter(
    (column) => !builtFromBadInputs || (isNamed(column) && change.added_columns.length === 0),
  );
  const facts: Fact[] = [];
  const add = (condition: Condition, column: string, message: string) =>
    facts.push({ condition, node, column, message });
  for (const column of lost) add('lost_columns', column, `${name} loses the column ${column}.`);
  for (const column of change.added_columns)
    add('added_columns', column, `${name} gains the column ${column}.`);
  for (const { name: column, from, to } of builtFromBadInputs ? [] : change.retyped_columns) {
    const { scale } = parseType(from);
    const condition =
      scale !== undefined && scale === parseType(to).scale ? 'widened_column' : 'retyped_column';
    add(condition, column, `${name}.${column} changes from ${from} to ${to}.`);
  }
  return facts;
}

/** Two sources can hold the same rows today, and only one of them be loaded tomorrow. */
export function replacedSourceFacts({ candidate }: ProofContext, origins: Origin[]): Fact[] {
  return origins.flatMap(({ node, substitute, replaced }) => {
    if (substitute?.kind !== 'source' || replaced?.kind !== 'source' || !candidate.find(replaced.relation))
      return [];
    const [was, now] = [replaced, substitute].map(({ name, relation }) =>
      relation ? shortName(relation) : name,
    );
    const message = `${node.name} now reads ${now}, although ${was} still exists. Whether ${now} will be loaded as often was not checked.`;
    return uncheckedFact(message, node);
  });
}
