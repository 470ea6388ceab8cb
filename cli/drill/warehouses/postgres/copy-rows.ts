import { pipeline } from 'node:stream/promises';
import copyStreams from 'pg-copy-streams';
import type { Client } from '../../../../lib/warehouses/postgres/connection.js';

/** Replaces a table's rows with those of the same name in another database. `onBytes` may throw, to stop it. */
export async function copyRows(
  from: Client,
  to: Client,
  table: string,
  onBytes?: (bytes: number) => void,
): Promise<void> {
  for (const client of [from, to])
    await client.query('set datestyle = iso; set intervalstyle = postgres; set extra_float_digits = 3');
  // Rows keep their order only in the transaction that emptied the table. Otherwise short ones fill earlier pages.
  await to.query(`begin; truncate ${table}`);
  await pipeline(
    from.query(copyStreams.to(`copy (select * from ${table}) to stdout`)),
    countBytes(onBytes),
    to.query(copyStreams.from(`copy ${table} from stdin`)),
  );
  await to.query(`commit; analyze ${table}`);
}

/** A step of a stream's pipeline. */
export function countBytes(onBytes?: (bytes: number) => void) {
  return async function* (chunks: AsyncIterable<Buffer>) {
    for await (const chunk of chunks) {
      onBytes?.(chunk.length);
      yield chunk;
    }
  };
}
