// Moves one table's rows from production to a file, and from there into each database of the sandbox.
import { createReadStream, createWriteStream } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import copyStreams from 'pg-copy-streams';
import { z } from 'zod';
import { type Client, queryRecord, queryRecords } from '../../../../lib/warehouses/postgres/connection.js';
import { ansiQuote } from '../../../sql/names.js';
import { localName } from '../catalog-sql.js';
import { IS_OUTDATED } from './definitions.js';
import type { ProductionObject } from './inventory.js';
import { EXACT_TEXT, OutdatedSnapshot } from './production.js';

export class OverBudget extends Error {}

export interface SavedRows {
  file: string;
  columns: string;
  bytes: number;
  /** Row-level security applied to the login, so it may not have seen every row. */
  isFiltered: boolean;
}

/** By name. A table that is gone has no size. */
export async function measureBytes(client: Client, objects: ProductionObject[]): Promise<number> {
  const { bytes } = await queryRecord(
    client,
    z.object({ bytes: z.number() }),
    'select coalesce(sum(pg_table_size(to_regclass(name))), 0) as bytes from unnest($1::text[]) as name',
    [objects.map(localName)],
  );
  return bytes;
}

/** Absent for a materialized view that was never refreshed. */
export async function saveRows(
  client: Client,
  object: ProductionObject,
  file: string,
  maxBytes: number,
  cancel: (pid: number) => Promise<void>,
): Promise<SavedRows | undefined> {
  const name = localName(object);
  // It takes the lock, so the table cannot be replaced between the check and the copy.
  await client.query(
    `${EXACT_TEXT}; prepare midwatch_lock as select from only ${name}; deallocate midwatch_lock`,
  );
  const [table] = await queryRecords(
    client,
    z.object({
      pid: z.number(),
      isOutdated: z.boolean(),
      isFiltered: z.boolean(),
      hasData: z.boolean(),
      names: z.array(z.string()),
    }),
    `select pg_backend_pid() as pid, ${IS_OUTDATED} as "isOutdated", row_security_active(c.oid) as "isFiltered", relispopulated as "hasData", array(
      select attname from pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped and attgenerated = '' order by attnum) as names
    from pg_class as c join pg_namespace as n on n.oid = relnamespace where (nspname, relname) = ($1, $2)`,
    [object.schema, object.name],
  );
  if (!table || table.isOutdated) throw new OutdatedSnapshot();
  if (!table.hasData) return undefined;
  const columns = table.names.map(ansiQuote).join(', ');
  // Rows keep their order, which a model without ORDER BY may depend on.
  await client.query('set local synchronize_seqscans = off; set local max_parallel_workers_per_gather = 0');
  const saved = createWriteStream(file, { mode: 0o600 });
  const source = client.query(copyStreams.to(`copy (select ${columns} from only ${name}) to stdout`));
  // A view or a foreign table has no size beforehand, and a stored table may be compressed.
  let cancelled: Promise<void> | undefined;
  source.on('data', () => {
    if (saved.bytesWritten > maxBytes) cancelled ??= cancel(table.pid);
  });
  await pipeline(source, saved).catch((error: unknown) => cancelled ?? Promise.reject(error));
  await cancelled;
  if (saved.bytesWritten > maxBytes) throw new OverBudget();
  return { file, columns, bytes: saved.bytesWritten, isFiltered: table.isFiltered };
}

export async function loadRows(client: Client, table: string, { file, columns }: SavedRows): Promise<void> {
  await pipeline(
    createReadStream(file),
    client.query(copyStreams.from(`copy ${table} ${columns && `(${columns})`} from stdin`)),
  );
}
