import type { RollbackStep } from '../../../../lib/contracts/proof.js';
import { count } from '../../../../lib/util/text.js';
import {
  formatNames,
  OVER_BUDGET,
  REHEARSAL_FAILED,
  rehearseRestore,
  scriptSteps,
  withPurpose,
} from '../../../proof/rollback-steps.js';
import type { Warehouse } from '../../../sandbox/warehouse.js';
import { ansiName, type Relation, sameRelation, shortName } from '../../../sql/names.js';
import type { Rewrite, RollbackContext } from '../../../workspace.js';
import type { SnowflakeWarehouse } from '../snowflake-warehouse.js';
import { drop, planRestore, QUERY_ID, type RestorePlan, RestoreScripts } from './restore-plan.js';

/** How long Snowflake remembers a query id. */
const STATEMENT_DAYS = 14;
const BEFORE_SWAP =
  'Use the role that owns the tables for the next scripts, and stop at the first error: COPY GRANTS copies every grant but OWNERSHIP, and SWAP needs it on both. Rows that others wrote since the clone or the restore point are undone too.';
const AFTER_SWAP =
  "Afterwards the _MIDWATCH_COPY_ tables hold the change's rows: drop them, and any _MIDWATCH_BACKUP_ ones, once you have checked the result. A restored table is a new object, so recreate its streams and resume its Automatic Clustering.";

export async function restoreSteps(
  warehouse: SnowflakeWarehouse,
  { runId, after, canRehearse }: RollbackContext,
  rewrites: Rewrite[],
): Promise<RollbackStep[]> {
  const production = await warehouse.tables('production');
  const plans = (await warehouse.tables('sandbox'))
    .filter((table) => rewrites.some(({ now }) => sameRelation(now, table)))
    .map((now) => planRestore(after, production, now));
  const scripts = new RestoreScripts(runId);
  const timeTravel = plans.filter((plan) => plan.by === 'time travel');
  const cloned = plans.filter((plan) => plan.by === 'clone');
  const created = plans.filter((plan) => plan.by === 'drop');
  const copied = plans.filter((plan) => plan.by === 'copy');
  const dynamic = plans.filter((plan) => plan.by === 'definition');

  let hasFailedRehearsal = false;
  async function describeRehearsal(some: RestorePlan[], passed: string): Promise<string> {
    if (some.length === 0) return '';
    if (!canRehearse) return OVER_BUDGET;
    if (await rehearse(warehouse, scripts, some))
      return `Rehearsed in the sandbox, on transient copies: ${passed}. Not rehearsed: ownership, grants and policies.`;
    hasFailedRehearsal = true;
    return `${REHEARSAL_FAILED}.`;
  }

  const snapshotSteps = (text: string, some: RestorePlan[]) =>
    withPurpose('prepare', scriptSteps(text, scripts.snapshot(some)));
  const reasons = grouped(cloned, ({ why }) => why).map(([why, names]) => `${names}: ${why}.`);
  const deadlines = grouped(timeTravel, ({ was }) => count(was.retentionDays, 'day')).map(
    ([days, names]) => `${days} after that write for ${names}`,
  );
  const restoring = [
    cloned.length > 0 && `If the change has run, restore ${listNames(cloned)} from the clones.`,
    created.length > 0 &&
      `If the change has run, drop ${listNames(created)}, which production does not store today.`,
    await describeRehearsal(
      [...cloned, ...created],
      "after an overwrite, these statements restored production's tables",
    ),
  ];
  const timeTravelText = [
    `If the change has run, restore ${listNames(timeTravel)} by Time Travel, with the recorded id for ${QUERY_ID}.`,
    "Without it, write at(timestamp => '<time>'::timestamp_tz) for the BEFORE clause, with a time just before that write.",
    timeTravel.some(({ was }) => was.retentionDays > STATEMENT_DAYS) &&
      `After ${STATEMENT_DAYS} days only the timestamp form works.`,
    `Deadline: ${deadlines.join('; ')}. Then only Fail-safe remains: 7 days, through Snowflake Support.`,
    await describeRehearsal(
      timeTravel,
      "after a DELETE, BEFORE and SWAP restored production's rows; the AT form was not run",
    ),
  ];
  const trial = 'Before merging, try the restore on a cloned database: its rehearsal failed.';
  const swapSteps = (text: string) => (cloned.length + timeTravel.length > 0 ? [{ text }] : []);
  return [
    ...snapshotSteps(
      `Before merging, clone ${count(cloned.length, 'table')}. Time Travel cannot be relied on. ${reasons.join(' ')}`,
      cloned,
    ),
    ...snapshotSteps(
      `When deploying, record the first write's query id and start time. That is the first write to ${listNames(timeTravel)}, or the backfill. A full refresh uses CREATE OR REPLACE and ends Time Travel. Before one, or to restore after the deadline, take these clones, and restore from them with no BEFORE clause.`,
      timeTravel,
    ),
    ...snapshotSteps(
      `Before merging, copy ${listNames(copied)}: an Iceberg or hybrid table cannot be cloned as a plain table. The copy takes credits and storage, and has none of the table's own policies or grants. Use a role that sees every row and value.`,
      copied,
    ),
    ...withPurpose('prepare', hasFailedRehearsal ? [{ text: trial }] : []),
    ...swapSteps(BEFORE_SWAP),
    ...scriptSteps(sentences(timeTravelText), scripts.restore(timeTravel)),
    ...scriptSteps(sentences(restoring), scripts.restore([...cloned, ...created])),
    ...swapSteps(AFTER_SWAP),
    ...scriptSteps(
      `If the change has run, refill ${listNames(copied)} from the copies. First undo any change to the columns or the kind of table. Stop at the first error and run ROLLBACK; a foreign key can refuse the DELETE. Rows that others wrote since the copy are undone too. Not rehearsed: the sandbox has a plain table in the place of an Iceberg or hybrid one.`,
      scripts.restore(copied),
    ),
    ...dynamicSteps(scripts, dynamic),
  ];
}

/** A full refresh is CREATE OR REPLACE, which ends Time Travel. */
export function beforeFullRefresh(
  warehouse: Pick<SnowflakeWarehouse, 'canClone'>,
  tables: Relation[],
): string {
  const backups = tables.map((table) => {
    const how = warehouse.canClone(table) ? 'clone' : 'as select * from';
    return `create transient table ${ansiName({ ...table, name: `${table.name}__BEFORE_REFRESH` })} ${how} ${ansiName(table)};`;
  });
  const what = tables.every((table) => warehouse.canClone(table)) ? 'clone' : 'copy';
  return `Time Travel cannot undo it, so first take a ${what}: ${backups.join(' ')}`;
}

function dynamicSteps(scripts: RestoreScripts, plans: RestorePlan[]): RollbackStep[] {
  if (plans.length === 0) return [];
  const replaced = plans.filter(({ now }) => !now.isDynamic);
  return [
    ...scriptSteps(
      `If the change has run, drop ${listNames(replaced)}, so that the dynamic table can be recreated. Not rehearsed.`,
      scripts.restore(replaced),
    ),
    {
      text: `A dynamic table's rows come from its query, so redeploy the old definition of ${listNames(plans)}, as below. Not rehearsed: the sandbox builds a plain table in its place.`,
    },
  ];
}

const listNames = (plans: RestorePlan[]) => formatNames(plans.map(({ now }) => shortName(now)));
const sentences = (parts: (string | false)[]) => parts.filter(Boolean).join(' ');

/** Each label, with the tables that have it. */
function grouped<T extends RestorePlan>(plans: T[], toLabel: (plan: T) => string): [string, string][] {
  const labels = [...new Set(plans.map(toLabel))];
  return labels.map((label) => [label, listNames(plans.filter((plan) => toLabel(plan) === label))]);
}

/** Whether these exact scripts restore production's rows. Afterwards the sandbox holds the candidate again. */
export function rehearse(
  warehouse: Warehouse,
  scripts: RestoreScripts,
  plans: RestorePlan[],
): Promise<boolean> {
  return rehearseRestore(warehouse, plans, async () => {
    for (const script of scripts.snapshot(plans.filter(({ by }) => by === 'clone')))
      await warehouse.run(script);
    // One at a time, since a table has no history from before it entered the sandbox.
    for (const plan of plans) {
      await warehouse.run(deployment(warehouse, plan), { seesCopies: true });
      const lastQuery =
        plan.by === 'time travel' ? await warehouse.query('select last_query_id()') : undefined;
      for (const script of scripts.restore([plan], lastQuery?.rows[0]?.[0] ?? undefined))
        await warehouse.run(script);
    }
  });
}

/** Simulates the first run of the change. */
function deployment(warehouse: Warehouse, { by, was, now }: RestorePlan): string {
  const name = ansiName(now);
  // The sandbox keeps no history unless asked. The table is emptied, so that a restore that does nothing fails.
  if (by === 'time travel') {
    return `create or replace transient table ${name} data_retention_time_in_days = 1 as select * from ${warehouse.sqlName('production', was)};
      delete from ${name}`;
  }
  const create = now.isView
    ? `create view ${name} as select 1 as id`
    : `create transient table ${name} as select * from ${warehouse.sqlName('candidate', now)} limit 0`;
  return [...(was ? [drop(was)] : []), create].join(';\n');
}
