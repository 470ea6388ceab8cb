import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { z } from 'zod';
import { UsageError } from '../../../lib/util/errors.js';
import { SYSTEM_VARIABLES } from '../../../lib/util/git.js';
import { pickVariables } from '../../../lib/util/secrets.js';
import { inTurns } from '../../../lib/util/turns.js';
import type { Engine } from './engine.js';
import { DEFAULT_ROWS, toStatementError } from './session.js';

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
export async function startWorker(program: string, script: string, signal: AbortSignal): Promise<Engine> {
  const env = { ...pickVariables(SYSTEM_VARIABLES), PYTHONUTF8: '1' };
  const child = spawn(program, [script], { env, signal, killSignal: 'SIGKILL' });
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
