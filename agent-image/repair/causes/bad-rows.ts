// Finds the rows of a source without which the failed node passes: those with a NULL, an unknown id or an odd value.
import { clip, count, number } from '../../../lib/util/text.js';
import { findShowableColumns } from '../../lineage/labels.js';
import { isIdName } from '../../proof/diff/keys.js';
import { isNumber } from '../../sandbox/dialect.js';
import { countWhere, queryCounts, unlessSqlError } from '../../sandbox/warehouse.js';
import type { FailureContext } from '../playbooks/playbook.js';
import { askOwner, type Cause, type CauseCheck } from './cause.js';
import { familyOf } from './conversions.js';
import { countFailingRows, findFailedQuery, passesWith, readingAs } from './replay.js';
import { findLoadedColumns, formatColumn, type LoadedColumn } from './upstream.js';

const MAX_TRIES = 20;
/** Leaving out a larger share of a table could clear a failure by chance. */
const SMALL_SHARE = 0.05;
/** A value this many times a column's median stands out. */
const OUTLIER_RATIO = 20;

interface Suspect extends LoadedColumn {
  /** A condition on the table's rows. */
  where: string;
  /** The kind of generic test that checks for this. */
  testKind?: string;
  /** SQL for a value to try in their place, where leaving the rows out would break a join. */
  standIn?: string;
  describe(rows: number, all: number): Promise<Cause>;
}

export const badRowsCause: CauseCheck = async (context) => {
  const { fault, error, workspace } = context;
  const { warehouse } = workspace;
  const failing = await countFailingRows(context);
  if (!failing && !error.is('bad_value')) return undefined;
  const columns = await findLoadedColumns(context);
  const suspects = [
    ...columns.map((column) => withNulls(context, column)),
    ...(await listOrphans(context, columns)),
    ...(await listRejectedValues(context, columns)),
    ...columns.flatMap((column) => withOutliers(context, column)),
  ];
  const counted = [];
  for (const suspect of suspects) {
    const counting = `select ${countWhere(suspect.where)}, count(*) from ${warehouse.sqlName('sandbox', suspect.input.table)}`;
    const [rows = 0, all = 0] = (await unlessSqlError(queryCounts(warehouse, counting))) ?? [];
    const isSpecific =
      rows <= all * SMALL_SHARE ||
      rows <= (failing ?? 0) ||
      (suspect.testKind !== undefined && suspect.testKind === fault.node?.test?.kind);
    if (rows > 0 && isSpecific) counted.push({ suspect, rows, all });
  }
  for (const { suspect, rows, all } of counted.sort((a, b) => a.rows - b.rows).slice(0, MAX_TRIES)) {
    const { input, where } = suspect;
    const change = await findClearingChange(context, suspect, rows);
    if (!change) continue;
    const cause = await suspect.describe(rows, all);
    const shown = `${change}, ${fault.node?.name} passes.`;
    return {
      ...cause,
      root_cause: `${cause.root_cause} ${shown}${await context.describeOrigin(input, where)}`,
    };
  }
  return undefined;
};

async function findClearingChange(
  context: FailureContext,
  { input, column, where, standIn }: Suspect,
  rows: number,
) {
  const clears = (select: (table: string) => string) =>
    passesWith(context, [input.node], readingAs(context, input, select));
  const those = rows === 1 ? 'that row' : 'those rows';
  if (await clears((table) => `select * from ${table} where not coalesce(${where}, false)`))
    return `Without ${those}`;
  const name = context.workspace.warehouse.dialect.quote(column.name);
  const list = `* replace (case when ${where} then ${standIn} else ${name} end as ${name})`;
  return standIn && (await clears((table) => `select ${list} from ${table}`)) && `With a value in ${those}`;
}

function withOutliers(
  { workspace: { warehouse } }: FailureContext,
  { input, column }: LoadedColumn,
): Suspect[] {
  if (!isNumber(warehouse.dialect.parseType(column.type)) || isIdName(column.name)) return [];
  const size = `abs(${warehouse.dialect.quote(column.name)})`;
  const median = `(select median(${size}) from ${warehouse.sqlName('sandbox', input.table)} where ${size} > 0)`;
  const describe: Suspect['describe'] = async (rows, all) => ({
    title: `${input.node.name}.${column.name} has unusually large values`,
    root_cause: `${formatColumn(input, column.name)} is more than ${OUTLIER_RATIO} times its median in ${number(rows)} of ${count(all, 'row')}.`,
    ...askOwner(input, 'whether those values are right, or in another unit'),
  });
  return [{ input, column, where: `${size} > ${OUTLIER_RATIO} * ${median}`, describe }];
}

function withNulls({ workspace: { warehouse } }: FailureContext, { input, column }: LoadedColumn): Suspect {
  const name = warehouse.dialect.quote(column.name);
  return {
    input,
    column,
    where: `${name} is null`,
    standIn: `(select max(${name}) from ${warehouse.sqlName('sandbox', input.table)})`,
    testKind: 'not_null',
    describe: async (rows, all) => ({
      title: `${input.node.name}.${column.name} has missing values`,
      root_cause: `${formatColumn(input, column.name)} is NULL in ${number(rows)} of ${count(all, 'row')}.`,
      ...askOwner(
        input,
        'to supply the missing values, or to say what they mean. A default or a filter would pass the build but hide them',
      ),
    }),
  };
}

/** A column refers to another table's id if that is unique, and has most of its values. */
async function listOrphans(context: FailureContext, columns: LoadedColumn[]): Promise<Suspect[]> {
  const { warehouse } = context.workspace;
  const { dialect } = warehouse;
  const isTested = context.fault.node?.test?.kind === 'relationships';
  const suspects: Suspect[] = [];
  for (const parent of columns) {
    const { table } = parent.input;
    const id = dialect.quote(parent.column.name);
    const ids = `select ${id} from ${warehouse.sqlName('sandbox', table)} where ${id} is not null`;
    const isKey = isIdName(parent.column.name) || parent.column === table.columns[0];
    const [repeats] = isKey
      ? await queryCounts(warehouse, `select count(*) - count(distinct ${id}) from (${ids})`)
      : [];
    for (const child of repeats === 0 ? columns : []) {
      const { input, column } = child;
      const isAlike = familyOf(dialect, column.type) === familyOf(dialect, parent.column.type);
      if (input.node.id === parent.input.node.id || !isAlike) continue;
      const value = dialect.quote(column.name);
      const from = warehouse.sqlName('sandbox', input.table);
      const where = `${value} not in (${ids})`;
      const counting = `select count(${value}), ${countWhere(where)}, count(distinct case when ${where} then ${value} end) from ${from}`;
      const [values = 0, orphans = 0, keys = 0] =
        (await unlessSqlError(queryCounts(warehouse, counting))) ?? [];
      if (orphans === 0 || (orphans > values / 2 && !(isTested && columns.length === 2))) continue;
      const { owner } = parent.input.node;
      suspects.push({
        ...child,
        where: `${value} is not null and ${where}`,
        testKind: 'relationships',
        describe: async (rows) => ({
          title: `${input.node.name} references rows missing from ${parent.input.node.name}`,
          root_cause: `${formatColumn(input, column.name)} has ${count(rows, 'orphan row')}: ${count(keys, 'id')}${await listExamples(context, child, where)} missing from ${formatColumn(parent.input)}${owner && owner !== input.node.owner ? `, a table of ${owner}` : ''}.`,
          ...askOwner(
            parent.input,
            'to load the missing rows, or to explain them. Filtering the orphans or loosening the test would hide real records',
          ),
        }),
      });
    }
  }
  return suspects;
}

/** The values that an `accepted_values` test reports, in each column that may hold them. */
async function listRejectedValues(context: FailureContext, columns: LoadedColumn[]): Promise<Suspect[]> {
  const test = await findFailedQuery(context);
  if (test?.test?.kind !== 'accepted_values') return [];
  const asText = (value: string) => `lower(trim(cast(${value} as varchar)))`;
  return columns.map((loaded) => {
    const { input, column } = loaded;
    const where = `${asText(context.workspace.warehouse.dialect.quote(column.name))} in (select ${asText('value_field')} from (${test.sql}\n))`;
    return {
      ...loaded,
      where,
      testKind: 'accepted_values',
      describe: async (rows) => ({
        title: `${input.node.name}.${column.name} has a value that is not accepted`,
        root_cause: `${formatColumn(input, column.name)} has values${await listExamples(context, loaded, where)} that the test does not accept, in ${count(rows, 'row')}.`,
        ...askOwner(
          input,
          'what they mean. Before you accept a new value, check each model that filters or branches on the column',
        ),
      }),
    };
  });
}

/** As in ", such as 4, 7,". Empty for a column whose values may not be shown. */
async function listExamples(context: FailureContext, { input, column }: LoadedColumn, where: string) {
  const { workspace } = context;
  const { warehouse } = workspace;
  if (!findShowableColumns(workspace, await context.lineage())(input.node, column.name)) return '';
  const sampling = `select distinct ${warehouse.dialect.quote(column.name)} from ${warehouse.sqlName('sandbox', input.table)} where ${where} order by 1`;
  const { rows } = await warehouse.query(sampling, { rows: 3 });
  return `, such as ${rows.map(([value]) => clip(value ?? '', 40)).join(', ')},`;
}
