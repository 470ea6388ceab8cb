// A test passes on the rows that the last good run had. This finds how the new ones differ from those.
import { count, number } from '../../../lib/util/text.js';
import { isIdName } from '../../proof/diff/keys.js';
import { isNumber } from '../../sandbox/dialect.js';
import { countWhere, queryCounts, queryNamedCounts, unlessSqlError } from '../../sandbox/warehouse.js';
import { type FailureContext, findLoadTime, type Input } from '../playbooks/playbook.js';
import { askOwner, type CauseCheck } from './cause.js';
import { combineRewrites, countFailingRows, passesWith, readingAs } from './replay.js';
import { listOrphans } from './suspect-rows.js';
import {
  findLastGoodCopies,
  findLoadedColumns,
  findLoadedTables,
  formatColumn,
  type LoadedColumn,
} from './upstream.js';

/** A smaller change in a column's average is ordinary. */
const MIN_RATIO = 5;

interface NewRows {
  input: Input;
  where: string;
  rows: number;
  /** Completes "the rows …". */
  label: string;
}

export const newRowsCause: CauseCheck = async (context) => {
  if (!(await countFailingRows(context))) return undefined;
  const columns = await findLoadedColumns(context);
  const loads: NewRows[] = [];
  for (const input of findLoadedTables(context)) {
    const found = await findNewRows(context, input);
    if (found) loads.push(found);
  }
  const rewrites = loads.map(({ input, where }) =>
    readingAs(context, input, (table) => `select * from ${table} where not coalesce(${where}, false)`),
  );
  const without = combineRewrites(rewrites);
  const tables = loads.map(({ input }) => input.node);
  if (loads.length === 0 || !(await passesWith(context, tables, without))) return undefined;

  const changes = [];
  for (const load of loads) {
    for (const column of columns.filter(({ input }) => input.node.id === load.input.node.id)) {
      const change = await describeChange(context, column, load);
      if (change) changes.push({ load, change });
    }
  }
  const orphans = changes.length === 0 ? await explainByOrphans(context, columns, loads) : undefined;
  if (orphans) return orphans;

  // Rows that fail against another table's may be right, and that table wrong or late.
  const readsOneTable = new Set(columns.map(({ input }) => input.node.id)).size === 1;
  const suspects = new Set(changes.map(({ load }) => load));
  const [load, other] =
    suspects.size > 0
      ? suspects
      : loads.filter(({ input }) => readsOneTable && input.node.id === columns[0]?.input.node.id);
  const name = context.fault.node?.name;
  if (!load || other) {
    const sizes = loads.map(({ input, rows }) => `${number(rows)} in ${formatColumn(input)}`);
    await context.learn({
      evidence: [
        `${name} passes without the newest rows: ${sizes.join(', ')}.`,
        ...changes.map(({ change }) => change),
      ],
    });
    return undefined;
  }
  const { input, rows, where, label } = load;
  const read = columns.map(({ column }) => `\`${column.name}\``).join(', ');
  const how = changes.length > 0 ? changes.map(({ change }) => change).join(' ') : `It reads their ${read}.`;
  return {
    title: `New rows of ${input.node.name} fail ${name}`,
    root_cause: `${formatColumn(input)} has ${count(rows, 'row')} ${label}, and ${name} passes without the new rows. ${how}${await context.describeOrigin(input, where)}`,
    ...askOwner(input, 'whether the new values are right. If they are, the models or the test must change'),
  };
};

/** Ids that only new rows lack a match for. */
async function explainByOrphans(context: FailureContext, columns: LoadedColumn[], loads: NewRows[]) {
  const { warehouse } = context.workspace;
  for (const orphans of await listOrphans(context, columns)) {
    const { input, where } = orphans;
    const load = loads.find((each) => each.input.node.id === input.node.id);
    if (!load) continue;
    const counting = `select count(*), ${countWhere(load.where)} from ${warehouse.sqlName('sandbox', input.table)} where ${where}`;
    const [rows = 0, newRows] = await queryCounts(warehouse, counting);
    if (rows !== newRows) continue;
    const cause = await orphans.describe(rows, load.rows);
    const shown = `They are all new, and ${context.fault.node?.name} passes without the new rows.`;
    return {
      ...cause,
      root_cause: `${cause.root_cause} ${shown}${await context.describeOrigin(input, where)}`,
    };
  }
  return undefined;
}

/** By a key that a last good table holds, or else by load time. Absent if that is not known, or there are none. */
async function findNewRows(context: FailureContext, input: Input): Promise<NewRows | undefined> {
  const { warehouse } = context.workspace;
  const { dialect } = warehouse;
  const { node, table } = input;
  const from = warehouse.sqlName('sandbox', table);
  const lineage = await context.lineage();
  const byKey = table.columns
    .filter(({ name }, at) => at === 0 || isIdName(name))
    .flatMap(({ name }) =>
      findLastGoodCopies(context, lineage, { table: node.id, column: name.toLowerCase() }).map((copy) => {
        const [key, old] = [name, copy.column.name].map(dialect.quote);
        const where = `${key} not in (select ${old} from ${copy.from} where ${old} is not null)`;
        return {
          where,
          label: `that the last good ${copy.node.name} does not have`,
          distinct: `count(distinct ${key})`,
        };
      }),
    );
  const stamp = findLoadTime(dialect, table);
  const day = stamp && `cast(${dialect.quote(stamp.name)} as date)`;
  const byTime = day
    ? [
        {
          where: `${day} = (select max(${day}) from ${from})`,
          label: 'from its latest day of loads',
          distinct: 'count(*)',
        },
      ]
    : [];
  for (const ways of [byKey, byTime]) {
    const found: NewRows[] = [];
    for (const { where, label, distinct } of ways) {
      const counting = `select ${countWhere(where)}, count(*), ${distinct} from ${from}`;
      const [rows = 0, all = 0, keys] = (await unlessSqlError(queryCounts(warehouse, counting))) ?? [];
      if (keys === all && rows <= all / 2) found.push({ input, where, rows, label });
    }
    // A model may filter out old rows too, so the table that lacks the fewest is the best guide.
    const [best] = found.sort((a, b) => a.rows - b.rows);
    if (best) return best.rows > 0 ? best : undefined;
  }
  return undefined;
}

async function describeChange(
  { workspace: { warehouse } }: FailureContext,
  { input, column }: LoadedColumn,
  { where }: NewRows,
) {
  const { quote, parseType } = warehouse.dialect;
  const isMeasure = isNumber(parseType(column.type)) && !isIdName(column.name);
  const measures = (isNew: string) => ({
    nulls: countWhere(`${isNew} and v is null`),
    average: isMeasure ? `avg(case when ${isNew} then abs(v) end)` : '0',
  });
  const rows = `(select ${quote(column.name)} as v, coalesce(${where}, false) as is_new from ${warehouse.sqlName('sandbox', input.table)})`;
  const [now, before] = await queryNamedCounts(warehouse, rows, [measures('is_new'), measures('not is_new')]);
  const name = formatColumn(input, column.name);
  if (now.nulls > 0 && before.nulls === 0)
    return `${name} is NULL in ${count(now.nulls, 'new row')}, and in no earlier one.`;
  const ratio = Math.max(now.average / before.average, before.average / now.average);
  if (!Number.isFinite(ratio) || ratio < MIN_RATIO) return undefined;
  return `On average, ${name} is ${number(Number(ratio.toPrecision(2)))} times ${now.average > before.average ? 'larger' : 'smaller'} in the new rows than in earlier ones.`;
}
