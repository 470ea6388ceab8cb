// Runs the snapshot on a copy of production, and the restore on what the change's build left.
import { isStored, rehearseRestore } from '../../../proof/rollback-steps.js';
import { loadTables, resetSandbox } from '../../../sandbox/table-set.js';
import { SqlError, unlessSqlError } from '../../../sandbox/warehouse.js';
import { ansiQuote, literal } from '../../../sql/names.js';
import type { Rewrite } from '../../../workspace.js';
import { localName } from '../catalog-sql.js';
import type { PostgresWarehouse } from '../postgres-warehouse.js';
import { compareWithProduction, isDerived, type RestorePlan } from './plan.js';
import type { RollbackScripts } from './scripts.js';

export interface Rehearsal {
  passed: boolean;
  /** What the sandbox lacks, if that is why it failed. */
  limit?: string;
}

export async function rehearse(
  warehouse: PostgresWarehouse,
  plan: RestorePlan,
  scripts: RollbackScripts,
  rewrites: Rewrite[],
): Promise<Rehearsal> {
  const derived = plan.recreated.filter(isDerived);
  let limit: string | undefined;

  async function play(): Promise<void> {
    // The saved definitions name these only when they run.
    for (const view of derived.filter(({ kind }) => kind === 'materialized'))
      await warehouse.prepare(`table ${localName(view)}`);
    // A table that was not copied says so here. The snapshot turns off the policy that gives the reason.
    for (const table of scripts.saved) await warehouse.query(`select from ${localName(table)} limit 1`);
    for (const script of scripts.snapshot()) await warehouse.run(script);
    const carrying = await carrySnapshot(warehouse, scripts);
    await resetSandbox(warehouse, await loadTables(warehouse, 'candidate'));
    await warehouse.run(carrying, { seesCopies: true });
    if (plan.recreated.length > 0) await warehouse.run(OPEN_TO_OTHER_OWNERS);
    // The sandbox does not copy them.
    for (const name of new Set(scripts.publications.map((each) => each.name)))
      await warehouse.run(`create publication ${ansiQuote(name)}`);
    for (const script of scripts.restore()) await warehouse.run(script);
    const { altered } = await compareWithProduction(warehouse);
    if (
      [...plan.recreated, ...plan.filled, ...scripts.foreignKeys].some((each) => altered.has(localName(each)))
    )
      throw new SqlError("The restore did not reproduce production's definitions.");
  }
  const noteLimit = (error: unknown) => {
    if (error instanceof SqlError) limit = warehouse.findLimit(error.message);
    throw error;
  };
  // A view is checked by its definition, and a materialized one gets today's rows.
  const tables = rewrites.filter(
    ({ was }) => !was || (isStored(was) && !derived.some((view) => localName(view) === localName(was))),
  );
  const passed = await unlessSqlError(rehearseRestore(warehouse, tables, () => play().catch(noteLimit)));
  return { passed: passed ?? false, limit };
}

/** The sandbox's other roles have no privileges, and an owner needs some. */
const OPEN_TO_OTHER_OWNERS = `
  alter default privileges grant select on tables to public;
  do $$ declare s name; begin
    for s in select nspname from pg_namespace where pg_get_userbyid(nspowner) = current_user loop
      execute format('grant usage, create on schema %1$I to public; grant select on all tables in schema %1$I to public', s);
    end loop;
  end $$`;

/** A script that gives another side the snapshot that the sandbox holds now. */
async function carrySnapshot(warehouse: PostgresWarehouse, scripts: RollbackScripts): Promise<string> {
  const { definitionsTable, derived, saved, schema } = scripts;
  const { rows = [] } = derived.length > 0 ? await warehouse.query(`table ${definitionsTable}`) : {};
  const { database } = warehouse.home;
  return [
    `create schema ${ansiQuote(schema)}`,
    ...saved.map(
      (table) =>
        `create table ${scripts.copyOf(table)} as table ${warehouse.sqlName('production', { ...table, database })}`,
    ),
    `create table ${definitionsTable} (step int, statement text)`,
    ...rows.map(([step, sql]) => `insert into ${definitionsTable} values (${step}, ${literal(sql ?? '')})`),
  ].join(';\n');
}
