// Which DuckDB runs a pipeline's SQL: a dbt project's own, or for a SQL folder one of the two that midwatch ships.
import { spawn } from 'node:child_process';
import { createReadStream } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { z } from 'zod';
import type { DbtInstallation } from '../../../lib/dbt/installation.js';
import { UsageError } from '../../../lib/util/errors.js';
import { SYSTEM_VARIABLES } from '../../../lib/util/git.js';
import { packageRoot } from '../../../lib/util/paths.js';
import { pickVariables } from '../../../lib/util/secrets.js';
import { inTurns } from '../../../lib/util/turns.js';
import { isAtLeastVersion } from '../../../lib/util/versions.js';
import { type Engine, IN_MEMORY, queryRows, withConnection } from './engine.js';
import { DEFAULT_ROWS, DuckdbSession, toStatementError } from './session.js';

const HERE = 'agent-image/warehouses/duckdb';

/** The DuckDB that is installed with dbt. SQL names files from `cwd`, by default this process's. */
export async function startDbtEngine(
  { python, engines }: DbtInstallation,
  signal: AbortSignal,
  cwd?: string,
): Promise<Engine> {
  const { duckdb } = engines;
  if (!duckdb) throw new UsageError(`${python} runs dbt but has no DuckDB. Install dbt-duckdb there.`);
  if (!isAtLeastVersion(duckdb, '1.1'))
    throw new UsageError(
      `${python} runs dbt with DuckDB ${duckdb}. midwatch needs 1.1 or later: upgrade it.`,
    );
  return startWorker(python, [join(packageRoot, HERE, 'worker.py')], signal, cwd);
}

/** The major version that created this warehouse, unless MIDWATCH_DUCKDB overrides it. */
export async function startShippedEngine(
  file: string | undefined,
  signal: AbortSignal,
  cwd?: string,
): Promise<Engine> {
  const chosen = process.env.MIDWATCH_DUCKDB?.trim();
  if (chosen && !/^[12]$/.test(chosen))
    throw new UsageError(`MIDWATCH_DUCKDB is "${chosen}". Set it to production's major version: 1 or 2.`);
  const isSecond = Number(chosen || (file && (await readCreatorVersion(file)))) >= 2;
  // The two native libraries have the same name, so a process can load only one of them.
  if (isSecond || cwd) {
    const library = isSecond ? 'duckdb-node-api-2' : '@duckdb/node-api';
    return startWorker(
      process.execPath,
      [join(packageRoot, 'dist', HERE, 'worker.js'), library],
      signal,
      cwd,
    );
  }

  const engine = { version: '', open: (path: string) => DuckdbSession.open(path, signal), close() {} };
  const [row] = await withConnection(engine, IN_MEMORY, (session) => queryRows(session, 'select version()'));
  return { ...engine, version: String(row).replace(/^v/, '') };
}

/** A file's header names the release that created it. An unreadable file is reported later, when it is copied. */
async function readCreatorVersion(file: string): Promise<string | undefined> {
  const header = await text(createReadStream(file, { end: 127, encoding: 'latin1' })).catch(() => '');
  return /\0v(\d+)\.\d+\./.exec(header)?.[1];
}

/** One line to a worker. `id` names a connection. */
export const requestSchema = z.discriminatedUnion('do', [
  z.object({ do: z.literal('open'), id: z.int(), file: z.string() }),
  z.object({ do: z.literal('run'), id: z.int(), sql: z.string() }),
  z.object({
    do: z.literal('query'),
    id: z.int(),
    sql: z.string(),
    rows: z.number(),
    seconds: z.number().optional(),
  }),
  z.object({ do: z.literal('close'), id: z.int() }),
]);
type Request = z.infer<typeof requestSchema>;

const greetingSchema = z.object({ version: z.string() });
const answerSchema = z.object({ error: z.string().optional(), result: z.unknown().optional() });
const resultSchema = z.object({
  columns: z.array(z.object({ name: z.string(), type: z.string() })),
  rows: z.array(z.array(z.string().nullable())),
  isTruncated: z.boolean(),
});

/** A DuckDB in another process, which prints its version and then answers each request with a line of JSON. */
async function startWorker(
  program: string,
  args: string[],
  signal: AbortSignal,
  cwd?: string,
): Promise<Engine> {
  const env = { ...pickVariables(SYSTEM_VARIABLES), PYTHONUTF8: '1' };
  const child = spawn(program, args, { cwd, env, signal, killSignal: 'SIGKILL' });
  let stderr = '';
  const remember = (problem: unknown) => (stderr = `${stderr}${String(problem)}`.slice(-1000));
  child.on('error', remember).stdin.on('error', remember);
  child.stderr.on('data', remember);
  const ended = new Promise<string | null>((resolve) =>
    child.on('close', (_, killSignal) => resolve(killSignal)),
  );
  const lines = createInterface({ input: child.stdout, signal })[Symbol.asyncIterator]();

  async function nextLine(): Promise<unknown> {
    const line = await lines.next();
    signal.throwIfAborted();
    if (!line.done) return JSON.parse(line.value);
    const killSignal = await ended;
    throw new UsageError(
      killSignal
        ? `DuckDB was killed by ${killSignal}. If the machine ran out of memory, give midwatch more.`
        : `DuckDB stopped: ${stderr.trim()}\nCheck its installation, which ${program} runs.`,
    );
  }

  const inTurn = inTurns();
  const send = (file: string, request: Request) =>
    inTurn(async () => {
      child.stdin.write(`${JSON.stringify(request)}\n`);
      const { error, result } = answerSchema.parse(await nextLine());
      if (error !== undefined) throw toStatementError(error, file);
      return result;
    });

  let connections = 0;
  return {
    version: greetingSchema.parse(await nextLine()).version,
    async open(file) {
      const id = connections++;
      await send(file, { do: 'open', id, file });
      return {
        async run(sql) {
          await send(file, { do: 'run', id, sql });
        },
        query: async (sql, { rows = DEFAULT_ROWS, seconds } = {}) =>
          resultSchema.parse(await send(file, { do: 'query', id, sql, rows, seconds })),
        async close() {
          // A worker that has exited holds no lock.
          await send(file, { do: 'close', id }).catch(() => {});
        },
      };
    },
    close: () => child.stdin.end(),
  };
}
