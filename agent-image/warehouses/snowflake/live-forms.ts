// Snowflake's own part of `doctor --live`: copying from production, what dbt and tasks send, and Time Travel.
import { expectResult, type Form } from '../../../lib/warehouses/forms.js';
import { queryFailedStatement } from '../../../lib/warehouses/snowflake/failed-statement.js';
import { exactName } from '../../../lib/warehouses/snowflake/names.js';
import { sandboxPrefix } from '../../../lib/warehouses/snowflake/sandboxes.js';
import { ORDER_COUNT, ORDERS, type SeedProduction } from '../../live/scratch.js';
import { countTableRows } from '../../sandbox/table-set.js';
import { ansiName, type Relation } from '../../sql/names.js';
import { Copies } from './copies.js';
import { SandboxSchemas, SchemaLayer } from './layers.js';
import { RestoreScripts } from './rollback/restore-plan.js';
import { rehearse } from './rollback/steps.js';
import type { SnowflakeWarehouse } from './snowflake-warehouse.js';
import { queryTaskFailure, RECENT_QUERIES } from './task-history.js';

interface LiveSetup {
  sandboxDatabase: string;
  deadline: number;
  signal: AbortSignal;
}

export function snowflakeForms(
  warehouse: SnowflakeWarehouse,
  setup: LiveSetup,
  seed: SeedProduction,
): Form[] {
  const { session, home } = warehouse;
  const { sandboxDatabase, deadline, signal } = setup;
  const execute = (sql: string) => session.execute(sql, { signal });
  const scratch = (name: string) => ({ ...home, name: `MIDWATCH_DOCTOR_${name}` });

  /** A schema of the sandbox database plays production, and is copied as a run would copy it. */
  async function withSource(work: (copies: Copies, table: Relation) => Promise<void>): Promise<void> {
    const schemas = new SandboxSchemas(sandboxDatabase, sandboxPrefix(deadline), execute);
    // Its own prefix, since the names of a run's schemas are translated back to production's.
    const source = { database: sandboxDatabase, schema: `${sandboxPrefix(deadline)}DOCTOR`, name: 'T' };
    const schema = exactName(source.database, source.schema);
    try {
      await execute(`create transient schema ${schema}`);
      await execute(
        `create transient table ${ansiName(source)} data_retention_time_in_days = 1 as select 1 as n`,
      );
      await work(new Copies(session, schemas, signal), source);
    } finally {
      // Without the signal, so that they run after Ctrl-C too.
      await session
        .execute(`drop schema if exists ${schema}`)
        .finally(() => schemas.drop(undefined, (sql) => session.execute(sql)));
    }
  }

  async function expectCopy(copies: Copies, relation: Relation, time?: string): Promise<void> {
    const copy = await copies.locate(new SchemaLayer(undefined, time), relation, true);
    expectResult(copy && (await execute(`select n from ${ansiName(copy)}`)).rows, [['1']]);
  }

  /** As dbt sends it: one statement at a time, rewritten. */
  async function asDbt(...statements: string[]) {
    const results = [];
    for (const statement of statements) results.push(await execute(await warehouse.rewrite(statement)));
    return results.at(-1)?.rows ?? [];
  }

  const isUnavailable = (error: string) => /'SNOWFLAKE\b.* does not exist|Unsupported feature/i.test(error);
  return [
    {
      name: "clone production's table, and redefine its view",
      isUnavailable,
      run: () =>
        withSource(async (copies, table) => {
          const view = { ...table, name: 'V' };
          await execute(`create view ${ansiName(view)} as select n from ${ansiName(table)}`);
          await expectCopy(copies, view);
          // A name that is no table or view is looked for among the streams.
          expectResult(await copies.locate(new SchemaLayer(), { ...table, name: 'S' }, true), undefined);
        }),
    },
    {
      name: 'clone a table as it was before the failed run',
      isUnavailable,
      run: () =>
        withSource(async (copies, table) => {
          const { rows } = await execute('select date_part(epoch_millisecond, current_timestamp())');
          await execute(`delete from ${ansiName(table)}`);
          await expectCopy(copies, table, new Date(Number(rows[0]?.[0])).toISOString());
        }),
    },
    {
      name: "dbt's listing, temporary view and MERGE",
      async run() {
        await seed();
        const [table, staged] = [ansiName(scratch('MODEL')), ansiName(scratch('MODEL__DBT_TMP'))];
        const listed = await asDbt(
          `create or replace transient table ${table} as (select id from ${ORDERS} where id < 5)`,
          `create or replace temporary view ${staged} as (select id from ${ORDERS})`,
          `describe table ${staged}`,
          `merge into ${table} as t using ${staged} as s on s.id = t.id when not matched then insert (id) values (s.id)`,
          `drop view if exists ${staged} cascade`,
          `show grants on table ${table}`,
          `show objects in ${exactName(home.database, home.schema)} limit 10000`,
        );
        expectResult(listed.filter((row) => row.includes(scratch('MODEL').name)).length, 1);
        expectResult(await countTableRows(warehouse, 'sandbox', scratch('MODEL')), ORDER_COUNT);
      },
    },
    {
      name: 'a dynamic table and a stream, as plain tables',
      async run() {
        await seed();
        const [dynamic, stream] = [scratch('DYNAMIC'), scratch('STREAM')];
        await warehouse.run(`create dynamic table ${ansiName(dynamic)} target_lag = downstream warehouse = w as select id from ${ORDERS};
          create stream ${ansiName(stream)} on table ${ORDERS}`);
        expectResult(await countTableRows(warehouse, 'sandbox', dynamic), ORDER_COUNT);
        expectResult(await countTableRows(warehouse, 'sandbox', stream), 0);
      },
    },
    {
      name: 'define a function, and call it from a view',
      async run() {
        await seed();
        const [twice, view] = [ansiName(scratch('TWICE')), scratch('DOUBLED')];
        await warehouse.run(`create function ${twice}(n int) returns int as 'n * 2';
          create view ${ansiName(view)} as select id from ${ORDERS} where ${twice}(id) = 2`);
        expectResult(await countTableRows(warehouse, 'sandbox', view), 1);
      },
    },
    {
      name: "read a task's failure",
      isUnavailable,
      async run() {
        await queryTaskFailure(session, [ansiName(scratch('TASK'))], signal);
        await queryFailedStatement(session, RECENT_QUERIES, { query_id: '', error: '' }, signal);
      },
    },
    {
      name: 'restore by Time Travel and SWAP',
      async run() {
        await seed();
        const table = (await warehouse.tables('production')).find(
          ({ name }) => name === ORDERS.toUpperCase(),
        );
        const plans = table ? [{ by: 'time travel', was: table, now: table } as const] : [];
        if (!table || !(await rehearse(warehouse, new RestoreScripts('doctor'), plans)))
          throw new Error('The rollback did not restore the rows.');
      },
    },
  ];
}
