// The only code of a drill that reads production's rows: once, from one read-only snapshot.
import { rm } from 'node:fs/promises';
import { z } from 'zod';
import { ansiQuote, literal, shortName } from '../../../../agent-image/sql/names.js';
import { UsageError } from '../../../../lib/util/errors.js';
import { clip, number } from '../../../../lib/util/text.js';
import {
  type Client,
  isServerError,
  queryRecord,
  queryRecords,
} from '../../../../lib/warehouses/postgres/connection.js';
import type { Login } from '../../../../lib/warehouses/postgres/location.js';
import { readCopyLimits } from '../../../../lib/warehouses/postgres/settings.js';
import { copyRows } from './copy-rows.js';
import type { Dumps } from './dumps.js';
import { localName } from './syntax.js';
import { type CatalogObject, findUsedObjects, type UsedObjects } from './used-objects.js';
import { withClient } from './with-client.js';

const MEGABYTE = 1024 * 1024;

interface Request {
  from: Login;
  to: Login;
  /** A text with the name of every table that the project uses. */
  project: string;
  searchPath: string[];
  dumps: Dumps;
  /** For the dump. */
  file: string;
  signal: AbortSignal;
}

const listNames = (objects: CatalogObject[]) => clip(objects.map(shortName).join(', '), 300);

/** Returns what it could not copy, a sentence each. */
export async function copyProduction(request: Request): Promise<string[]> {
  const { from, to, dumps, file, signal } = request;
  const { lockSeconds } = readCopyLimits();
  const { dumped, unreadable } = await withClient(from, signal, (client) =>
    readSnapshot(client, request),
  ).catch((error: unknown) => {
    if (!isServerError(error)) throw error;
    throw new UsageError(
      error.code === '55P03'
        ? `Production kept a table locked for over ${lockSeconds} s, so the drill could not copy it. Try again when the job that holds the lock has ended, or raise MIDWATCH_POSTGRES_LOCK_SECONDS.`
        : `The drill could not copy production: ${error.message}`,
    );
  });
  const errors = await dumps.restore(to, file).finally(() => rm(file));
  const { rows } = await withClient(to, signal, (client) =>
    client.query<{ name: string }>(
      'select name from unnest($1::text[]) as name where to_regclass(name) is null',
      [dumped.map(localName)],
    ),
  );
  const missing = dumped.filter((object) => rows.some(({ name }) => name === localName(object)));
  return [
    ...(unreadable.length > 0
      ? [`Not copied, because the login may not read them: ${listNames(unreadable)}.`]
      : []),
    ...(missing.length > 0
      ? [
          `The copy's server could not create ${listNames(missing)}: ${clip([...new Set(errors)].join('; '), 500)}`,
        ]
      : []),
  ];
}

async function readSnapshot(client: Client, request: Request): Promise<UsedObjects> {
  const { from, to, project, searchPath, dumps, file, signal } = request;
  const { maxBytes, lockSeconds } = readCopyLimits();
  const timeout = Math.ceil(lockSeconds * 1000);
  const begin = `begin isolation level repeatable read, read only; set local search_path = pg_catalog;
    set local lock_timeout = ${timeout}; set local statement_timeout = 0; set local idle_in_transaction_session_timeout = 0`;
  await client.query(begin);
  const used = await findUsedObjects(client, project, searchPath);
  const { dumped, asRows, excluded } = used;
  await client.query(`rollback; ${begin}`);
  // Before the snapshot: a table that production replaced after it would be copied with no rows.
  const tables = dumped.filter(({ kind }) => /^[rp]$/.test(kind));
  if (tables.length > 0)
    await client.query(`lock table ${tables.map(localName).join()} in access share mode`);
  const { id } = await queryRecord(client, z.object({ id: z.string() }), 'select pg_export_snapshot() as id');

  const sizes = await queryRecords(
    client,
    z.object({ name: z.string(), bytes: z.number() }),
    'select name::regclass::text, pg_table_size(name) as bytes from unnest($1::text[]) as name order by 2 desc',
    [dumped.map(localName)],
  );
  const toMegabytes = (bytes: number) => `${number(Math.ceil(bytes / MEGABYTE))} MB`;
  const largest = sizes.slice(0, 3).map(({ name, bytes }) => `${name} (${toMegabytes(bytes)})`);
  const overBudget = new UsageError(
    `The project's tables are over the budget of ${number(maxBytes / MEGABYTE)} MB, and a drill needs them all. The largest: ${largest.join(', ')}. Raise MIDWATCH_POSTGRES_MAX_COPY_MB, or give a --target with fewer rows.`,
  );
  if (sizes.reduce((sum, { bytes }) => sum + bytes, 0) > maxBytes) throw overBudget;
  // Compressed values and foreign tables are larger than the catalog says.
  let copied = 0;
  const onBytes = (bytes: number) => {
    if ((copied += bytes) > maxBytes) throw overBudget;
  };

  const usedSchemas = new Set(dumped.map(({ schema }) => schema));
  const patterns = excluded.map((each) =>
    usedSchemas.has(each.schema) ? localName(each) : `${ansiQuote(each.schema)}.*`,
  );
  const args = [
    `--snapshot=${id}`,
    `--lock-wait-timeout=${timeout}`,
    '--enable-row-security',
    ...[...new Set(patterns)].map((pattern) => `--exclude-table=${pattern}`),
    ...dumped
      .filter(({ isReadable }) => !isReadable)
      .map((each) => `--exclude-table-data=${localName(each)}`),
  ];
  await dumps.write(from, file, args, onBytes);
  await withClient(to, signal, async (copy) => {
    for (const object of asRows) {
      await copy.query(await defineAsTable(client, object));
      await copyRows(client, copy, localName(object), onBytes);
    }
  });
  return used;
}

/** The dump's views may need it, so it comes before the dump's types. A column of such a type is text. */
async function defineAsTable(client: Client, object: CatalogObject): Promise<string> {
  const { columns } = await queryRecord(
    client,
    z.object({ columns: z.string() }),
    `select string_agg(format('%I %s', attname, case when atttypid < 16384 then format_type(atttypid, atttypmod) else 'text' end), ', ' order by attnum) as columns
    from pg_attribute where attrelid = ${literal(localName(object))}::regclass and attnum > 0 and not attisdropped`,
  );
  return `create schema if not exists ${ansiQuote(object.schema)}; create table ${localName(object)} (${columns})`;
}
