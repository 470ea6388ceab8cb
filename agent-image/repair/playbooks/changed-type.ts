import { count } from '../../../lib/util/text.js';
import type { Node } from '../../pipelines/graph.js';
import { isPlaceholder, queryPlaceholders, withoutPlaceholders } from '../../proof/values/placeholders.js';
import type { Dialect } from '../../sandbox/dialect.js';
import { type Column, countWhere, findQueryError, findTable, queryCounts } from '../../sandbox/warehouse.js';
import { canMean, shortName } from '../../sql/names.js';
import { tablesRead } from '../../sql/statements/index.js';
import { codeTokens, splice, toIdentifier } from '../../sql/tokens.js';
import { findUpstreamReads, wrapColumnUses } from './first-read.js';
import type { FailureContext, Input, Playbook, PlaybookFix } from './playbook.js';

const MAX_INTEGER = 2 ** 31 - 1;

/** A column has a new type and the same values. A lossless cast restores the old type. */
export const changedType: Playbook = {
  name: 'changed-type',
  async attempt(context) {
    const { fault, workspace } = context;
    const { dialect } = workspace.warehouse;
    const model = fault.node;
    if (model?.kind !== 'model' || !context.error.is('type_mismatch')) return [];
    const sql = (await context.lineage()).graph.get(model.id)?.sql ?? '';
    const tryQuery = async (query: string) =>
      dialect.parseError(await findQueryError(workspace.warehouse, query));
    const error = (await tryQuery(sql)).summary;
    const named = new Set(codeTokens(sql, dialect.grammar).map(toIdentifier));
    const candidates = [];
    for (const input of context.inputTables(model)) {
      for (const column of input.table.columns.filter(({ name }) => named.has(name.toLowerCase()))) {
        const types = await queryLosslessTypes(context, input, column);
        const tryCast = (type: string) => tryQuery(withCast(dialect, sql, input, column.name, type));
        const after = types[0] ? await tryCast(types[0]) : dialect.parseError(error);
        const isText = dialect.parseType(column.type).kind === 'text';
        // With two such columns, casting one moves the error on to the other.
        const hasMoved =
          after.is('type_mismatch') && isText && after.position !== (await tryCast(column.type)).position;
        if (!after.message || hasMoved)
          candidates.push({ input, column, types, rank: Number(hasMoved) + 2 * Number(!isText) });
      }
    }
    const [best, second] = candidates.sort((a, b) => a.rank - b.rank);
    if (best && (best.rank !== second?.rank || best.rank === 1)) return buildFixes(context, model, best);
    const tried = `No single lossless cast of an input column clearly fixes ${model.name}: ${error || context.error.summary}`;
    await context.learn({ tried: [tried] });
    return [];
  },
};

function withCast(
  { quote, grammar }: Dialect,
  sql: string,
  { table }: Input,
  column: string,
  type: string,
): string {
  const splices = tablesRead(sql, grammar)
    .filter(({ parts }) => canMean(parts, table))
    .map(({ start, end, alias }) => {
      const cast = `${type.toLowerCase() === 'varchar' ? 'cast' : 'try_cast'}(${quote(column)} as ${type}) as ${quote(column)}`;
      const subquery = `(select * replace (${cast}) from ${sql.slice(start, end)})`;
      return { start, end, text: alias ? subquery : `${subquery} as ${quote(table.name)}` };
    });
  return splice(sql, splices);
}

/** The types that hold every value of the column, likeliest first. */
async function queryLosslessTypes(
  { workspace: { warehouse } }: FailureContext,
  { table }: Input,
  { name, type }: Column,
): Promise<string[]> {
  const { matchesWhole, parseType, quote } = warehouse.dialect;
  const { kind } = parseType(type);
  if (kind !== 'text') return ['exact', 'float', 'date', 'uuid'].includes(kind) ? ['varchar'] : [];
  const text = `trim(${quote(name)})`;

  const tests = [
    matchesWhole(text, '-?[0-9]{1,18}'),
    matchesWhole(text, '-?[0-9]{1,12}([.][0-9]{1,6})?'),
    matchesWhole(text, '[0-9]{4}-[0-9]{2}-[0-9]{2}'),
    // Some warehouses would also take 20240131 for seconds since 1970, and 03/04/2024 for March.
    `try_cast(${text} as timestamp) is not null and ${matchesWhole(text, '[0-9]{4}-[0-9]{2}-[0-9]{2}.*')}`,
    `try_cast(${text} as boolean) is not null`,
  ];
  const measures = [
    'count(*)',
    `max(abs(try_cast(${text} as double)))`,
    `max(length(split_part(${text}, '.', 2)))`,
    ...tests.map(countWhere),
  ];
  const [all = 0, largest = 0, scale = 0, ...passed] = await queryCounts(
    warehouse,
    `select ${measures.join(', ')} from ${warehouse.sqlName('sandbox', table)} where not ${isPlaceholder(warehouse.dialect, quote(name))}`,
  );
  const options = [
    [...(largest <= MAX_INTEGER ? ['integer'] : []), 'bigint'],
    [`decimal(18, ${scale})`, 'double'],
    ['date'],
    ['timestamp'],
    ['boolean'],
  ];
  return all > 0 ? (options.find((_, at) => passed[at] === all) ?? []) : [];
}

async function buildFixes(
  context: FailureContext,
  model: Node,
  { input, column, types }: { input: Input; column: Column; types: string[] },
): Promise<PlaybookFix[]> {
  const { warehouse } = context.workspace;
  const { dialect } = warehouse;
  const from = warehouse.sqlName('sandbox', input.table);
  const isText = dialect.parseType(column.type).kind === 'text';
  const blanks = isText ? await queryPlaceholders(warehouse, from, column.name) : [];
  const [values = 0] = await queryCounts(
    warehouse,
    `select count(${dialect.quote(column.name)}) from ${from}`,
  );
  const reads = await findUpstreamReads(context, { reader: model, input, column: column.name });
  const [top] = reads;
  const name = `\`${shortName(top.input.table)}.${top.column}\``;
  const cause = `${name} now arrives as ${isText ? 'text' : column.type}, which ${model.name} cannot use.${await context.describeOrigin(top.input)}`;

  // A production table that copied the column unchanged still has its old type.
  const lineage = await context.lineage();
  const reach = lineage.reach([{ table: top.input.node.id, column: top.column.toLowerCase() }]);
  const production = await warehouse.tables('production');
  const oldColumns = lineage.graph.nodes.flatMap((node) => {
    const old = findTable(production, node.relation)?.columns ?? [];
    return old.filter(
      (each) =>
        each.type !== column.type &&
        reach.get(node.id)?.get(each.name.toLowerCase()) === 'value' &&
        each.name.toLowerCase() === column.name.toLowerCase(),
    );
  });
  const fixes: PlaybookFix[] = [];
  for (const read of reads) {
    for (const type of new Set([...oldColumns.slice(0, 1).map((old) => old.type.toLowerCase()), ...types])) {
      const edits = await wrapColumnUses(context, read, (use, cased) => {
        const value = withoutPlaceholders(dialect, use, blanks, cased);
        return `${cased('cast')}(${value} ${cased(`as ${type}`)})`;
      });
      const evidence = [
        `All ${count(values, 'value')} of ${name} convert to ${type}${blanks.length > 0 ? ', or are placeholders' : ''}.`,
      ];
      const title = `Cast ${read.column} to ${type} in ${read.reader.name}`;
      if (edits) fixes.push({ edits, title, cause, evidence });
    }
  }
  return fixes;
}
