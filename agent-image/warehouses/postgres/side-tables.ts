// PostgreSQL cannot join across databases. So a query that compares sides gets the others' tables as temporary ones.
import { createHash } from 'node:crypto';
import { pipeline } from 'node:stream/promises';
import copyStreams from 'pg-copy-streams';
import { z } from 'zod';
import { type Client, queryRecords } from '../../../lib/warehouses/postgres/connection.js';
import { MAX_NAME_BYTES } from '../../../lib/warehouses/postgres/sql-text.js';
import type { Side } from '../../sandbox/warehouse.js';
import { ansiQuote, type Relation } from '../../sql/names.js';
import { localName } from './catalog-sql.js';
import { databaseName } from './databases.js';

/** Another side's relation, as a query names it. */
export interface SideTable {
  side: Exclude<Side, 'sandbox'>;
  relation: Relation;
  /** Valid in no database, so a model cannot read it. */
  name: string;
  /** Its temporary copy in the sandbox. */
  copy: string;
}

export function toSideTable(side: SideTable['side'], relation: Relation): SideTable {
  const hash = createHash('sha256')
    .update(`${side} ${localName(relation)}`)
    .digest('hex')
    .slice(0, 16);
  const readable = `${relation.schema}.${relation.name}`;
  const fits = Buffer.byteLength(readable) <= MAX_NAME_BYTES && !relation.schema.includes('.');
  return {
    side,
    relation,
    name: `${databaseName(side)}.${ansiQuote(fits ? readable : hash)}`,
    copy: `pg_temp.side_${hash}`,
  };
}

/** A view is evaluated in its own database, with production's settings, as the sandbox's is. */
export async function importTable(from: Client, to: Client, { relation, copy }: SideTable): Promise<void> {
  const name = localName(relation);
  const transfer = async (columns: string[], format: string) => {
    try {
      await from.query('begin read only');
      await to.query(`begin; drop table if exists ${copy}; create table ${copy} (${columns.join(', ')})`);
      const source = from.query(copyStreams.to(`copy (select * from ${name}) to stdout (format ${format})`));
      const target = to.query(copyStreams.from(`copy ${copy} from stdin (format ${format}, freeze)`));
      await pipeline(source, target).catch(async (error: unknown) => {
        // A COPY that nobody reads would hold its session for ever. The next query opens a new one, once this has ended.
        await from.end();
        throw error;
      });
      // A small sample is enough to plan a join.
      await to.query(`set local default_statistics_target = 10; analyze ${copy}; commit`);
    } finally {
      await Promise.allSettled([from, to].map((client) => client.query('rollback')));
    }
  };
  await from.query('begin; set local search_path = pg_catalog');
  const columns = await queryRecords(
    from,
    z.object({ name: z.string(), type: z.string(), isBuiltIn: z.boolean() }),
    `select attname as name, atttypid < 16384 as "isBuiltIn", format_type(atttypid, atttypmod) ||
      case when attcollation in (0, 100) then '' else ' collate ' || attcollation::regcollation end as type
    from pg_attribute where attrelid = $1::regclass and attnum > 0 and not attisdropped order by attnum`,
    [name],
  ).finally(() => from.query('rollback'));
  // The binary form of an array or a row holds type ids, which differ between databases for a user's own types.
  const format = columns.every(({ isBuiltIn }) => isBuiltIn) ? 'binary' : 'text';
  await transfer(
    columns.map((column) => `${ansiQuote(column.name)} ${column.type}`),
    format,
  );
}
