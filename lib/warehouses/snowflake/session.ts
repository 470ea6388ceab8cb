import { randomUUID } from 'node:crypto';
import type { Connection, FileAndStageBindStatement, RowStatement } from 'snowflake-sdk';
import { z } from 'zod';
import { errorMessage, Outage } from '../../util/errors.js';
import { recorded } from '../forms.js';
import { literal } from './names.js';

const DEFAULT_ROWS = 100_000;
const LOGIN_MS = 60_000;
const CLOSE_MS = 5000;
const MAX_SENDS = 3;
/** Snowflake's own timeout gives the better message, so it gets this long to arrive. */
const TIMEOUT_GRACE_MS = 5000;

type Statement = RowStatement | FileAndStageBindStatement;

export interface Login {
  account: string;
  url?: string;
  user: string;
  role?: string;
  /** Unencrypted PKCS #8. */
  privateKey: string;
  warehouse?: string;
  database?: string;
  schema?: string;
  /** Marks every statement in the query history. */
  tag: Record<string, string>;
  statementSeconds: number;
}

interface StatementResult {
  /** Types have their standard names, such as DECIMAL and VARCHAR, wherever Snowflake accepts those. */
  columns: { name: string; type: string }[];
  /** Values are text, so that no number loses a digit. */
  rows: (string | null)[][];
  isTruncated: boolean;
  queryId: string;
}

interface StatementOptions {
  binds?: (string | number | null)[];
  rows?: number;
  seconds?: number;
  signal?: AbortSignal;
}

/** Snowflake rejected a statement. Any other error means that it could not be reached. */
export class SnowflakeError extends Error {
  constructor(
    message: string,
    /** Six digits. */
    readonly code: string,
    readonly sqlState: string,
  ) {
    super(message);
  }
}

/** Without these, the driver calls cloud metadata addresses as it loads, and writes `snowflake.log`. */
async function loadDriver() {
  process.env.SNOWFLAKE_DISABLE_PLATFORM_DETECTION = 'true';
  process.env.SF_TELEMETRY_DISABLE_CONNECTION_SHAPE = '1';
  const { default: sdk } = await import('snowflake-sdk');
  sdk.configure({ logLevel: 'OFF' });
  return sdk;
}
let driver: ReturnType<typeof loadDriver> | undefined;

/** One login, with only its primary role active. */
export class Session {
  private constructor(
    private readonly connection: Connection,
    private readonly seconds: number,
  ) {}

  static async open(login: Login, signal?: AbortSignal): Promise<Session> {
    const { account, url, user, role, privateKey, warehouse, database, schema, statementSeconds } = login;
    const connection = (await (driver ??= loadDriver())).createConnection({
      account,
      accessUrl: url?.replace(/\/$/, ''),
      username: user,
      authenticator: 'SNOWFLAKE_JWT',
      privateKey,
      role,
      warehouse,
      database,
      schema,
      application: 'midwatch',
      representNullAsStringNull: false,
    });
    await withTimeout(LOGIN_MS, signal, (done) => connection.connect((error) => done(error, true))).catch(
      (error: unknown) => {
        signal?.throwIfAborted();
        const Problem = error instanceof Outage || isNetworkError(error) ? Outage : Error;
        throw new Problem(`Cannot log in to Snowflake account ${account} as ${user}: ${errorMessage(error)}`);
      },
    );
    const session = new Session(connection, statementSeconds);
    try {
      for (const setting of sessionSettings(login)) await session.execute(setting, { signal });
      return session;
    } catch (error) {
      await session.close();
      throw error;
    }
  }

  /** Runs one statement. */
  execute(sql: string, options: StatementOptions = {}): Promise<StatementResult> {
    return recorded(sql, () => this.send(sql, options));
  }

  private async send(sql: string, options: StatementOptions): Promise<StatementResult> {
    const { binds, rows = DEFAULT_ROWS, seconds, signal } = options;
    signal?.throwIfAborted();
    let statement: Statement | undefined;
    const limitMs = (seconds ?? this.seconds) * 1000 + TIMEOUT_GRACE_MS;
    const request = {
      // Snowflake runs a statement once for each id, however often it is sent.
      requestId: randomUUID(),
      sqlText: sql,
      binds,
      parameters: seconds ? { STATEMENT_TIMEOUT_IN_SECONDS: Math.ceil(seconds) } : undefined,
    };
    let isWanted = true;
    return withTimeout<StatementResult>(limitMs, signal, (done) => {
      const send = (sends: number) => {
        statement = this.connection.execute({
          ...request,
          rowMode: 'array',
          streamResult: true,
          fetchAsString: ['Number', 'Date', 'Boolean', 'JSON', 'Buffer'],
          complete(error, ran) {
            if (!error) readResult(ran, rows).then((result) => done(undefined, result), done);
            else if (isWanted && sends < MAX_SENDS && interruptedResponseSchema.safeParse(error).success)
              send(sends + 1);
            else done(error);
          },
        });
      };
      send(1);
    }).catch((error: unknown) => {
      isWanted = false;
      const sqlError = sqlErrorSchema.safeParse(error).data;
      if (sqlError) throw new SnowflakeError(sqlError.message, sqlError.code, sqlError.sqlState);
      statement?.cancel(() => {});
      if (!isNetworkError(error)) throw error;
      throw new Outage(`Snowflake is out of reach: ${errorMessage(error)}`, { cause: error });
    });
  }

  /** Each row by its columns' names, in lower case. */
  async records<T>(sql: string, schema: z.ZodType<T>, options?: StatementOptions): Promise<T[]> {
    const { columns, rows, isTruncated } = await this.execute(sql, options);
    if (isTruncated && !options?.rows)
      throw new Error(`Snowflake returned over ${DEFAULT_ROWS} rows for: ${sql}`);
    return rows.map((row) =>
      schema.parse(Object.fromEntries(columns.map(({ name }, at) => [name.toLowerCase(), row[at]]))),
    );
  }

  async close(): Promise<void> {
    await withTimeout(CLOSE_MS, undefined, (done) =>
      this.connection.destroy(() => done(undefined, true)),
    ).catch(() => {});
  }
}

/** What each session runs first, whichever program opened it. */
export function sessionSettings({ tag, statementSeconds }: Login): string[] {
  const queryTag = literal(JSON.stringify({ app: 'midwatch', ...tag }));
  return [
    'use secondary roles none',
    `alter session set query_tag = ${queryTag} statement_timeout_in_seconds = ${statementSeconds} abort_detached_query = true`,
  ];
}

const sqlErrorSchema = z.object({
  name: z.literal('OperationFailedError'),
  message: z.string(),
  code: z.coerce.string().transform((code) => code.padStart(6, '0')),
  sqlState: z.string(),
});

/** A response that stopped part-way. It is the one network error that the driver does not retry. */
const interruptedResponseSchema = z.object({
  name: z.literal('NetworkError'),
  cause: z.object({ response: z.object({ status: z.literal(200) }) }),
});

/** The driver has used up its own retries. */
function isNetworkError(error: unknown): boolean {
  return error instanceof Error && /^(Network|RequestFailed)Error$/.test(error.name);
}

async function readResult(statement: Statement, limit: number): Promise<StatementResult> {
  const columns = (statement.getColumns() ?? []).map((column) => ({
    name: column.getName(),
    type: typeName(column.getType(), column.getPrecision(), column.getScale()),
  }));
  const total = statement.getNumRows();
  const rows: StatementResult['rows'] = [];
  const wanted = Math.min(total, limit);
  if (wanted > 0) {
    for await (const row of statement.streamRows({ start: 0, end: wanted - 1 }) as AsyncIterable<unknown[]>)
      rows.push(row.map((cell, at) => formatCell(cell, columns[at]?.type)));
  }
  return { columns, rows, isTruncated: total > limit, queryId: statement.getQueryId() };
}

function formatCell(cell: unknown, type: string | undefined): string | null {
  if (cell === null || cell === undefined) return null;
  const text = typeof cell === 'string' ? cell : JSON.stringify(cell);
  return type === 'BOOLEAN' ? text.toLowerCase() : text;
}

/** From the name that a result or INFORMATION_SCHEMA gives. A text's length is left out. */
export function typeName(name: string, precision: unknown, scale: unknown): string {
  const type = name.toUpperCase();
  if (type === 'FIXED' || type === 'NUMBER') return `DECIMAL(${Number(precision)},${Number(scale)})`;
  return { REAL: 'DOUBLE', FLOAT: 'DOUBLE', TEXT: 'VARCHAR' }[type] ?? type;
}

/** The driver retries a dead connection for minutes, and takes no signal. */
function withTimeout<T>(
  limitMs: number,
  signal: AbortSignal | undefined,
  work: (done: (error: unknown, value?: T) => void) => void,
): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = () => done(signal?.reason);
    const timer = setTimeout(
      () => done(new Outage(`Snowflake did not answer within ${Math.round(limitMs / 1000)} seconds.`)),
      limitMs,
    );
    function done(error: unknown, value?: T): void {
      clearTimeout(timer);
      signal?.removeEventListener('abort', abort);
      if (value === undefined || error) reject(error);
      else resolve(value);
    }
    signal?.addEventListener('abort', abort);
    try {
      work(done);
    } catch (error) {
      done(error);
    }
  });
}
