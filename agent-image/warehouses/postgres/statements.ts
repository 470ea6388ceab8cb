// Runs SQL on a session of the sandbox, with errors worded as dbt-postgres words them.
import { z } from 'zod';
import { FullDisk } from '../../../lib/util/full-disk.js';
import { redact } from '../../../lib/util/secrets.js';
import { type Client, isServerError, queryRecords } from '../../../lib/warehouses/postgres/connection.js';
import {
  type Column,
  type QueryLimits,
  type QueryResult,
  type Row,
  SandboxLimit,
  SqlError,
} from '../../sandbox/warehouse.js';
import { splitStatements } from '../../sql/statements/index.js';
import { is } from '../../sql/tokens.js';

const DEFAULT_ROWS = 100_000;
const BOOLEAN = 16;
const DECLARE = 'declare answer no scroll cursor for ';
const SHOWN_LINE = 120;

/** `offset` is the length of what midwatch put before `sql`. */
export function toSqlError(error: unknown, sql = '', offset = 0): unknown {
  if (!isServerError(error)) return error;
  if (error.code === '53100') return new FullDisk("the sandbox's temporary folder");
  const { message, position, detail, hint, where } = error;
  const notes = Object.entries({ DETAIL: detail, HINT: hint, CONTEXT: where });
  const lines = [
    message,
    ...(position && sql ? pointAt(sql, Number(position) - 1 - offset) : []),
    ...notes.flatMap(([label, text]) => (text ? `${label}:  ${text}` : [])),
  ];
  return new SqlError(redact(lines.join('\n')));
}

function pointAt(sql: string, position: number): string[] {
  // The server counts characters, and not UTF-16 units.
  const before = Array.from(sql).slice(0, position).join('');
  const start = Math.max(before.lastIndexOf('\n') + 1, before.length - SHOWN_LINE / 2);
  const label = `LINE ${before.split('\n').length}: ${start > 0 && sql[start - 1] !== '\n' ? '...' : ''}`;
  const [line = ''] = sql.slice(start, start + SHOWN_LINE).split(/\r?\n/);
  return [label + line, `${' '.repeat(label.length + before.length - start)}^`];
}

/** The transaction is read-only and is rolled back, so not even a function can write. */
export async function runQuery(
  client: Client,
  sql: string,
  { rows: limit = DEFAULT_ROWS, seconds }: QueryLimits = {},
): Promise<QueryResult> {
  const [tokens, ...others] = splitStatements(sql, 'postgresql');
  if (others.length > 0 || !is(tokens?.[0], 'select', 'with', 'values', 'table', '('))
    throw new SqlError('A query must be exactly one SELECT.');
  try {
    await client.query(
      `begin read only; set local cursor_tuple_fraction = 1; set local statement_timeout = ${Math.ceil((seconds ?? 0) * 1000)}`,
    );
    // In the extended protocol, the server itself refuses a second statement.
    const declaration = { text: DECLARE + sql, queryMode: 'extended' };
    await client.query(declaration);
    const { rows, fields } = await client.query<Row>({
      text: `fetch ${Number.isFinite(limit) ? limit + 1 : 'all'} from answer`,
      rowMode: 'array',
    });
    const toValue = (text: string | null, at: number) =>
      text && fields[at]?.dataTypeID === BOOLEAN ? String(text === 't') : text;
    return {
      columns: await nameTypes(client, fields),
      rows: rows.slice(0, limit).map((row) => row.map(toValue)),
      isTruncated: rows.length > limit,
    };
  } catch (error) {
    if (isServerError(error) && error.code === '57014' && seconds)
      throw new SqlError(`The query ran for over ${seconds} seconds.`);
    throw toSqlError(error, sql, DECLARE.length);
  } finally {
    await client.query('rollback').catch(() => {});
  }
}

async function nameTypes(
  client: Client,
  fields: { name: string; dataTypeID: number; dataTypeModifier: number }[],
): Promise<Column[]> {
  await client.query('set local search_path = pg_catalog');
  return queryRecords(
    client,
    z.object({ name: z.string(), type: z.string() }),
    'select name, format_type(type, modifier) as type from unnest($1::text[], $2::oid[], $3::int[]) as f (name, type, modifier)',
    [
      fields.map(({ name }) => name),
      fields.map(({ dataTypeID }) => dataTypeID),
      fields.map(({ dataTypeModifier }) => dataTypeModifier),
    ],
  );
}

/** One statement at a time, as `psql -v ON_ERROR_STOP=1 -f` runs a file. */
export async function runScript(client: Client, script: string): Promise<void> {
  for (const tokens of splitStatements(script, 'postgresql')) {
    const [first, last] = [tokens[0], tokens.at(-1)];
    if (!first || !last) continue;
    const command = tokens.findIndex((token) => is(token, '\\'));
    if (command >= 0)
      throw new SandboxLimit(`the sandbox runs SQL, and not psql's \\${tokens[command + 1]?.text} command.`);
    // An error then gives the line of the file.
    const sql =
      script.slice(0, first.start).replace(/[^\n]/g, '') +
      script.slice(first.start, last.start + last.text.length);
    try {
      await client.query(sql);
    } catch (error) {
      // The script may have failed inside its own transaction.
      await client.query('rollback').catch(() => {});
      throw toSqlError(error, sql);
    }
  }
}
