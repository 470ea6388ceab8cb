// Finds the fewest rows of a source without which the failed node passes.
import { countWhere, queryCounts, unlessSqlError } from '../../sandbox/warehouse.js';
import type { FailureContext } from '../playbooks/playbook.js';
import type { CauseCheck } from './cause.js';
import { countFailingRows, passesWith, readingAs } from './replay.js';
import { listSuspects, type Suspect } from './suspect-rows.js';
import { findLoadedColumns } from './upstream.js';

const MAX_TRIES = 20;
/** Leaving out a larger share of a table could clear a failure by chance. */
const SMALL_SHARE = 0.05;

export const badRowsCause: CauseCheck = async (context) => {
  const { fault, error, workspace } = context;
  const { warehouse } = workspace;
  const failing = await countFailingRows(context);
  if (!failing && !error.is('bad_value')) return undefined;
  const suspects = await listSuspects(context, await findLoadedColumns(context));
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
