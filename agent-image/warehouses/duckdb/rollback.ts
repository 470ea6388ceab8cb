// The rollback notes for DuckDB, where a snapshot is a copy and DDL can be rolled back.
import type { RollbackStep } from '../../../lib/contracts/proof.js';
import {
  isStored,
  OVER_BUDGET,
  REHEARSAL_FAILED,
  rehearseRestore,
  sameColumns,
} from '../../proof/rollback-steps.js';
import { formatFileRuns, listRewritten, snapshotSchema, snapshotSteps } from '../../proof/snapshot-steps.js';
import { type Table, unlessSqlError, type Warehouse } from '../../sandbox/warehouse.js';
import { ansiName, ansiQuote, type Relation } from '../../sql/names.js';
import type { Rewrite, Rollback, RollbackContext } from '../../workspace.js';

/** So that each script fits in a pull request's description. */
const TABLES_PER_SCRIPT = 8;

export function duckdbRollback(warehouse: Warehouse): Rollback {
  return {
    restores: 'snapshot',
    restoreSteps: (context, rewrites) => restoreSteps(warehouse, context, rewrites),
    recomputeSteps: ({ path }, stale, text) => [
      {
        text: `${text} Set WAREHOUSE to the DuckDB file.`,
        command: formatFileRuns('duckdb -bail "${WAREHOUSE:?}" <', path, stale),
      },
    ],
  };
}

async function restoreSteps(
  warehouse: Warehouse,
  { runId, canRehearse }: RollbackContext,
  rewrites: Rewrite[],
): Promise<RollbackStep[]> {
  const snapshotTable = ({ database, schema, name }: Relation): Relation => ({
    database,
    schema: snapshotSchema(runId),
    name: `${schema}__${name}`,
  });
  // They fail if the snapshot exists: run again after deploying, they would replace the good rows with the bad.
  const snapshotScripts = batchScripts(rewrites, ({ was }) => {
    if (!isStored(was)) return [];
    const snapshot = snapshotTable(was);
    return [createSchema(snapshot), `create table ${ansiName(snapshot)} as from ${ansiName(was)}`];
  });
  const restoreScripts = batchScripts(rewrites, ({ was, now }) =>
    isStored(was) ? replace(now, was, ansiName(snapshotTable(was))) : [drop(now)],
  );

  async function play(): Promise<void> {
    for (const script of snapshotScripts) await warehouse.run(script);
    await warehouse.run(deployment(warehouse, rewrites), { seesCopies: true });
    for (const script of restoreScripts) await warehouse.run(script);
  }
  const passed = canRehearse && (await unlessSqlError(rehearseRestore(warehouse, rewrites, play)));
  const rehearsal = passed
    ? "Rehearsed in the sandbox: snapshot, overwrite and restore reproduced production's rows."
    : canRehearse
      ? `${REHEARSAL_FAILED}.`
      : OVER_BUDGET;

  const reshaped = listRewritten(
    rewrites,
    ({ was, now }) => isStored(was) && (now.isView || !sameColumns(was, now)),
  );
  return snapshotSteps(rewrites, {
    snapshot: snapshotScripts,
    restore: restoreScripts,
    notes: [reshaped && `It recreates ${reshaped}, without constraints or indexes.`, rehearsal],
    hasFailedRehearsal: canRehearse && !passed,
  });
}

/** Simulates the first run of the change, with the rows that the sandbox has already built. */
function deployment(warehouse: Warehouse, rewrites: Rewrite[]): string {
  return batchScripts(rewrites, ({ was, now }) => {
    if (was && now.isView) return [drop(was), `create view ${ansiName(now)} as select 1 as id`];
    return [createSchema(now), ...replace(was, now, warehouse.sqlName('candidate', now))];
  }).join('\n');
}

/** Each script is one transaction, which may write to only one database. */
function batchScripts(rewrites: Rewrite[], toStatements: (rewrite: Rewrite) => string[]): string[] {
  const batches: Rewrite[][] = [];
  for (const rewrite of rewrites) {
    const batch = batches.findLast(([first]) => first?.now.database === rewrite.now.database);
    if (batch && batch.length < TABLES_PER_SCRIPT) batch.push(rewrite);
    else batches.push([rewrite]);
  }
  return batches
    .map((batch) => batch.flatMap(toStatements))
    .filter((statements) => statements.length > 0)
    .map((statements) => ['begin', ...new Set(statements), 'commit'].map((line) => `${line};`).join('\n'));
}

/** Turns `current` into `wanted`, with the rows that `source` names. */
function replace(current: Table | undefined, wanted: Table, source: string): string[] {
  const name = ansiName(wanted);
  // Refilling keeps the table's constraints, defaults and indexes.
  if (current && !current.isView && sameColumns(current, wanted))
    return [`delete from ${name}`, `insert into ${name} from ${source}`];
  return [...(current ? [drop(current)] : []), `create table ${name} as from ${source}`];
}

const createSchema = ({ database, schema }: Relation) =>
  `create schema if not exists ${ansiQuote(database)}.${ansiQuote(schema)}`;
const drop = (table: Table) => `drop ${table.isView ? 'view' : 'table'} if exists ${ansiName(table)}`;
