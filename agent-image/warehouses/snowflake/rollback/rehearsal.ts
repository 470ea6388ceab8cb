import { rehearseRestore } from '../../../proof/rollback-steps.js';
import type { Warehouse } from '../../../sandbox/warehouse.js';
import { ansiName } from '../../../sql/names.js';
import { drop, type Scripts } from './scripts.js';
import type { Way } from './ways.js';

/** Whether these exact scripts restore production's rows. Afterwards the sandbox holds the candidate again. */
export async function rehearse(warehouse: Warehouse, scripts: Scripts, ways: Way[]): Promise<boolean> {
  return rehearseRestore(warehouse, ways, async () => {
    for (const script of scripts.snapshot(ways.filter(({ by }) => by === 'clone')))
      await warehouse.run(script);
    // One at a time, since a table has no history from before it entered the sandbox.
    for (const way of ways) {
      await warehouse.run(deployment(warehouse, way), { seesCopies: true });
      const lastQuery =
        way.by === 'time travel' ? await warehouse.query('select last_query_id()') : undefined;
      for (const script of scripts.restore([way], lastQuery?.rows[0]?.[0] ?? undefined))
        await warehouse.run(script);
    }
  });
}

/** Simulates the first run of the change. */
function deployment(warehouse: Warehouse, { by, was, now }: Way): string {
  const name = ansiName(now);
  // The sandbox keeps no history unless asked. The table is emptied, so that a restore that does nothing fails.
  if (by === 'time travel') {
    return `create or replace transient table ${name} data_retention_time_in_days = 1 as select * from ${warehouse.nameOf('production', was)};
      delete from ${name}`;
  }
  const create = now.isView
    ? `create view ${name} as select 1 as id`
    : `create transient table ${name} as select * from ${warehouse.nameOf('candidate', now)} limit 0`;
  return [...(was ? [drop(was)] : []), create].join(';\n');
}
