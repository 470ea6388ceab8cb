import { spawn } from 'node:child_process';
import { existsSync, readFileSync, realpathSync } from 'node:fs';
import { mkdir, readFile } from 'node:fs/promises';
import { delimiter, dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { Duplex } from 'node:stream';
import { z } from 'zod';
import { messageOf, UsageError } from '../../../lib/errors.js';
import { SYSTEM_VARIABLES } from '../../../lib/git.js';
import { packageRoot } from '../../../lib/package-root.js';
import { isReservedVariable, pickVariables } from '../../../lib/secrets.js';
import type { Job } from '../../job.js';
import type { Adapter } from './adapters.js';

const answerSchema = z.object({ code: z.number(), error: z.string().optional() });

interface Invocation {
  code: number;
  /** Why dbt stopped, when it did not get to the end. */
  error?: string;
  /** What it printed, when it got to the end and something had failed. */
  output?: string;
}

const gateRequestSchema = z.object({ sql: z.string(), is_first: z.boolean() });

const ADVICE = 'Install dbt-core with its adapter, or set MIDWATCH_DBT to your dbt program.';
/** dbt reads its options from these, and they would lead out of the sandbox or change what is built. */
const DBT_OPTION =
  /^DBT_(ENGINE_)?(PROFILE|PROJECT_DIR|TARGET|LOG_|STATE|DEFER|FAVOR|FULL_REFRESH|EMPTY|WRITE_JSON)/;

/** The user's own dbt, kept warm: starting it costs more than most builds. */
export class DbtWorker {
  private python;
  private adapter?: Adapter;

  constructor(
    private readonly job: Job,
    private readonly folder: string,
  ) {
    this.python = this.start();
  }

  private start() {
    const { job } = this;
    const variables = job.spec.pipeline.variables.filter((name) => !isReservedVariable(name));
    const script = join(packageRoot, 'agent-image/pipelines/dbt/worker.py');
    const child = spawn(pythonOfDbt(), [script], {
      // The fourth carries each statement here for approval, and the answer back.
      stdio: ['pipe', 'pipe', 'pipe', 'pipe'],
      signal: job.signal,
      killSignal: 'SIGKILL',
      env: {
        ...pickVariables([...SYSTEM_VARIABLES, ...variables.filter((name) => !DBT_OPTION.test(name))]),
        DO_NOT_TRACK: '1',
        DBT_SEND_ANONYMOUS_USAGE_STATS: 'false',
        SNOWFLAKE_DISABLE_PLATFORM_DETECTION: 'true',
        SF_TELEMETRY_DISABLE_CONNECTION_SHAPE: 'true',
        PYTHONUTF8: '1',
      },
    });
    let stderr = '';
    const remember = (problem: unknown) => (stderr = `${stderr}${String(problem)}`.slice(-1000));
    child.on('error', remember).stdin.on('error', remember);
    child.stderr.on('data', remember);
    const answers = createInterface({ input: child.stdout, signal: job.signal })[Symbol.asyncIterator]();
    const ending = new Promise<{ signal: string | null; stderr: string }>((resolve) =>
      child.on('close', (_, signal) => resolve({ signal, stderr })),
    );
    const gate = child.stdio[3];
    if (gate instanceof Duplex) {
      createInterface({ input: gate.on('error', remember) })
        .on('error', remember)
        .on('line', (line) => {
          void this.answerTo(line).then((answer) => gate.write(`${JSON.stringify(answer)}\n`));
        });
    }
    return { requests: child.stdin, answers, ending };
  }

  private async answerTo(line: string): Promise<{ statements?: string[]; error?: string }> {
    try {
      const { sql, is_first } = gateRequestSchema.parse(JSON.parse(line));
      const statements = await this.adapter?.admit?.(sql, is_first);
      return statements ? { statements } : { error: 'This project does not run on Snowflake.' };
    } catch (error) {
      return { error: messageOf(error).replace(/^Database Error\n/, '') };
    }
  }

  async invoke(cwd: string, args: string[], adapter?: Adapter): Promise<Invocation> {
    this.adapter = adapter;
    const log = join(this.folder, 'output.txt');
    await mkdir(this.folder, { recursive: true });
    const quiet = ['--no-use-colors', '--log-level-file', 'none', '--log-path', this.folder];
    const { requests, answers, ending } = this.python;
    requests.write(
      `${JSON.stringify({ cwd, args: [...args, ...quiet], env: adapter?.secrets ?? {}, gated: Boolean(adapter?.admit), log })}\n`,
    );
    const answer = await answers.next();
    this.job.signal.throwIfAborted();
    if (answer.done) {
      const { signal, stderr } = await ending;
      if (!signal) throw new UsageError(`dbt did not start: ${stderr.trim()}\n${ADVICE}`);
      // One patch that exhausts the memory must not end the run.
      this.python = this.start();
      return { code: 2, error: `dbt was killed by ${signal}.` };
    }
    const { code, error } = answerSchema.parse(JSON.parse(answer.value));
    return { code, error, output: code === 1 ? await readFile(log, 'utf8') : undefined };
  }

  close(): void {
    this.python.requests.end();
  }
}

/** The interpreter that the `dbt` program itself runs on. */
function pythonOfDbt(): string {
  const name = process.env.MIDWATCH_DBT || 'dbt';
  const folders = (process.env.PATH ?? '').split(delimiter);
  const program = (name.includes('/') ? [name] : folders.map((dir) => join(dir, name))).find(existsSync);
  if (!program) throw new UsageError(`This is a dbt project, and "${name}" was not found. ${ADVICE}`);
  const shebang = /^#!(\/\S*python[\d.]*)\s/.exec(readFileSync(program).subarray(0, 1000).toString())?.[1];
  // A shim, or a path with a space in it, has no such first line. Its interpreter stands beside it.
  const beside = ['python', 'python3'].map((python) => join(dirname(realpathSync(program)), python));
  const python = [shebang ?? '', ...beside].find(existsSync);
  if (!python) throw new UsageError(`${program} is not dbt Core's Python program. ${ADVICE}`);
  return python;
}
