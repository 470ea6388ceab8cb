// Runs midwatch on a copy as a user would: a new process, with its own state folder and no word of the drill.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { z } from 'zod';
import { MODEL_VARIABLES } from '../../lib/clients/anthropic/settings.js';
import { proofSchema } from '../../lib/contracts/proof.js';
import { reportSchema } from '../../lib/contracts/run-report.js';
import { SYSTEM_VARIABLES } from '../../lib/util/git.js';
import { packageRoot } from '../../lib/util/paths.js';
import { isReservedVariable, pickVariables } from '../../lib/util/secrets.js';
import { inTurns } from '../../lib/util/turns.js';
import type { Cleanup } from './cleanup.js';
import { MAIN } from './copy/checkout.js';
import type { Copy } from './copy/copy.js';
import type { Original } from './copy/original.js';

export const CHANGE_BRANCH = 'change';

const fixSchema = reportSchema
  .pick({
    outcome: true,
    verdict: true,
    root_cause: true,
    evidence: true,
    branch: true,
    extent: true,
    stopped: true,
  })
  .extend({ cost_usd: z.number() });
const checkSchema = proofSchema.pick({ verdict: true, findings: true, unchecked: true });
const errorSchema = z.object({ error: z.string() });

export type FixReport = z.infer<typeof fixSchema>;
export type CheckReport = z.infer<typeof checkSchema>;
type Reply<Report> = { report: Report } | { error: string };

/** What is graded. */
export interface Subject {
  fix(copy: Copy): Promise<Reply<FixReport> & { cost_usd?: number }>;
  check(copy: Copy): Promise<Reply<CheckReport>>;
}

export class Midwatch implements Subject {
  private readonly inTurn = inTurns();
  private readonly running = new Set<Promise<unknown>>();
  private readonly maxRunCost: number;

  /** `budget` is what the agent may cost in all, in dollars. With none, it does not run. */
  constructor(
    private readonly original: Original,
    private readonly signal: AbortSignal,
    private readonly cleanup: Cleanup,
    private budget = 0,
  ) {
    this.maxRunCost = Math.min(original.spec.max_cost_usd, budget || Infinity);
  }

  async fix(copy: Copy) {
    // One at a time, so that two runs cannot spend the same money.
    const paid = await this.inTurn(async () => {
      if (this.budget < this.maxRunCost) return undefined;
      const reply = await this.run(copy, 'fix', fixSchema, pickVariables(MODEL_VARIABLES));
      const cost_usd = 'report' in reply ? reply.report.cost_usd : this.maxRunCost;
      this.budget -= cost_usd;
      return { ...reply, cost_usd };
    });
    return paid ?? this.run(copy, 'fix', fixSchema);
  }

  check(copy: Copy) {
    return this.run(copy, 'check', checkSchema);
  }

  /** Resolves once no process of midwatch's is left. */
  async ended(): Promise<void> {
    await Promise.allSettled(this.running);
  }

  /** Writes a configuration with the user's limits and instructions and none of their services, and says how to run it. */
  async prepare(
    copy: Copy,
    command: 'fix' | 'check',
  ): Promise<{ args: string[]; env: Record<string, string> }> {
    const { kind, spec, workflow } = this.original;
    const { owner, variables, row_values } = spec.pipeline;
    const { model, max_turns, timeout_minutes, failure } = spec;
    const files = {
      'midwatch.json': JSON.stringify({ version: 1, pipelines: [{ id: '*', owner, variables, row_values }] }),
      'instructions.md': workflow.template,
      [`workflows/${workflow.name}.json`]: JSON.stringify({
        instructions: ['instructions.md'],
        model,
        max_turns,
        timeout_minutes,
        max_cost_usd: this.maxRunCost,
      }),
    };
    const [home, temporary] = [join(copy.folder, 'home'), join(copy.folder, 'tmp')];
    await rm(home, { recursive: true, force: true });
    for (const folder of [join(copy.folder, 'workflows'), temporary])
      await mkdir(folder, { recursive: true });
    for (const [name, content] of Object.entries(files)) await writeFile(join(copy.folder, name), content);
    return {
      args: [
        command,
        copy.projectDir,
        '--config',
        copy.folder,
        ...(command === 'check' ? ['--base', MAIN, '--head', CHANGE_BRANCH] : []),
        ...(kind === 'dbt' ? ['--profiles-dir', copy.folder] : ['--warehouse', copy.warehouse.location]),
        ...(failure.vars ? ['--vars', JSON.stringify(failure.vars)] : []),
      ],
      env: {
        ...copy.warehouse.variables,
        MIDWATCH_HOME: home,
        TMPDIR: temporary,
        DBT_TARGET_PATH: join(copy.folder, 'target'),
      },
    };
  }

  private async run<Report>(
    copy: Copy,
    command: 'fix' | 'check',
    schema: z.ZodType<Report>,
    access = {},
  ): Promise<Reply<Report>> {
    const { args, env } = await this.prepare(copy, command);
    const variables = this.original.spec.pipeline.variables.filter(
      (name) => !isReservedVariable(name) && name !== 'DBT_TARGET',
    );
    const inherited = pickVariables([
      ...SYSTEM_VARIABLES,
      ...variables,
      ...this.original.production.settings,
      'MIDWATCH_DBT',
    ]);
    this.signal.throwIfAborted();
    const child = spawn(process.execPath, [join(packageRoot, 'dist/cli/main.js'), ...args, '--json'], {
      env: { ...inherited, ...env, ...access },
    });
    this.cleanup.watch(child);
    // It cleans up after SIGTERM, so its end is awaited even then.
    const stop = () => child.kill();
    this.signal.addEventListener('abort', stop);
    const ending = Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
    this.running.add(ending);
    const [stdout, stderr] = await ending.finally(() => {
      this.signal.removeEventListener('abort', stop);
      this.running.delete(ending);
    });
    this.signal.throwIfAborted();
    if (!stdout) return { error: `midwatch printed no result: ${stderr.slice(-500)}` };
    const document: unknown = JSON.parse(stdout);
    return errorSchema.safeParse(document).data ?? { report: schema.parse(document) };
  }
}
