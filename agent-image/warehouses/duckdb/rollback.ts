// The rollback notes for DuckDB, where a snapshot is a copy and DDL can be rolled back.
import { posix } from 'node:path';
import type { RollbackStep } from '../../../lib/contracts/proof.js';
import { count, shellQuote } from '../../../lib/util/text.js';
import {
  formatNames,
  isStored,
  OVER_BUDGET,
  REHEARSAL_FAILED,
  rehearseRestore,
  sameColumns,
  scriptSteps,
  withPurpose,
} from '../../proof/rollback-steps.js';
import { type Table, unlessSqlError, type Warehouse } from '../../sandbox/warehouse.js';
import { ansiName, ansiQuote, type Relation, shortName } from '../../sql/names.js';
import type { Rewrite, Rollback, RollbackContext } from '../../workspace.js';

/** So that each script fits in a pull request's description. */
const TABLES_PER_SCRIPT = 8;

export function duckdbRollback(warehouse: Warehouse): Rollback {
  return {
    restores: 'snapshot',
    restoreSteps: (context, rewrites) => restoreSteps(warehouse, context, rewrites),
    recomputeSteps({ path }, stale, text) {
      const files = new Set(stale.flatMap(({ file }) => (file ? posix.relative(path, file) : [])));
      const runs = [...files].map((file) => `duckdb -bail "\${WAREHOUSE:?}" < ${shellQuote(file)}`);
      return [{ text: `${text} Set WAREHOUSE to the DuckDB file.`, command: runs.join(' &&\n') }];
    },
  };
}

async function restoreSteps(
  warehouse: Warehouse,
  { runId, canRehearse }: RollbackContext,
  rewrites: Rewrite[],
): Promise<RollbackStep[]> {
  const snapshotTable = ({ database, schema, name }: Relation): Relation => ({
    database,
    schema: `midwatch_before_${runId.replace(/\W/g, '_')}`,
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

  const listNames = (chosen: (rewrite: Rewrite) => boolean) =>
    formatNames(rewrites.filter(chosen).map(({ now }) => shortName(now)));
  const saved = listNames(({ was }) => isStored(was));
  const created = listNames(({ was }) => !isStored(was));
  const reshaped = listNames(({ was, now }) => isStored(was) && (now.isView || !sameColumns(was, now)));
  const restoring = [
    'If the change has run, undo what it wrote.',
    created && `This drops ${created}, which production does not store today.`,
    reshaped && `It recreates ${reshaped}, without constraints or indexes.`,
    rehearsal,
  ];
  const stored = rewrites.flatMap(({ was }) => (isStored(was) ? was.name : []));
  const preparing = `Before merging, snapshot the ${stored.length === 1 ? 'table' : count(stored.length, 'table')} that it rewrites: ${formatNames(stored, 3)}. The snapshot holds ${saved}.`;
  const backup = 'Before merging, back up the whole warehouse: the restore failed its rehearsal.';
  return [
    ...withPurpose('prepare', [
      ...scriptSteps(preparing, snapshotScripts),
      ...(canRehearse && !passed ? [{ text: backup }] : []),
    ]),
    ...scriptSteps(restoring.filter(Boolean).join(' '), restoreScripts),
  ];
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
