import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { mkdir, mkdtemp, readdir, realpath, rm } from 'node:fs/promises';
import { availableParallelism, tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { Command, InvalidArgumentError, Option } from 'commander';
import { modelAccess } from '../../lib/clients/anthropic/settings.js';
import { errorMessage, UsageError } from '../../lib/util/errors.js';
import { isWithin } from '../../lib/util/paths.js';
import { redact, redactAll } from '../../lib/util/secrets.js';
import { count, shellQuote } from '../../lib/util/text.js';
import { parseNumber, type RunOptions, withWarehouseOptions } from '../shared/options.js';
import { dollars, onInterrupt, print, printJson, progressPrinter } from '../shared/terminal.js';
import { Cleanup } from './cleanup.js';
import { findOriginal, type Original } from './copy/original.js';
import type { Differs } from './grades.js';
import { Midwatch } from './midwatch.js';
import { printResults } from './print.js';
import { type Results, totalsOf } from './results.js';
import { Drill, type Findings } from './run-drill.js';

const EXAMPLES = `
Examples:
  midwatch drill analytics
  midwatch drill sql --warehouse prod.duckdb --seed 7 --faults 40 --changes 60 --json
  midwatch drill analytics --seed 7 --case typo.3 --stage /tmp/typo`;
const MAX_CASES = 1000;
const DEFAULT_BUDGET = 20;

interface DrillOptions extends RunOptions {
  seed?: number;
  count: number;
  faults?: number;
  changes?: number;
  differs?: Differs;
  jobs?: number;
  case?: string;
  stage?: string;
  agent?: boolean;
  maxCostUsd?: number;
}

export function drillCommand(): Command {
  const cases = wholeNumber(0, MAX_CASES);
  const command = new Command('drill')
    .argument('<DIR>', 'a dbt project or a folder of SQL files that builds, in a git checkout')
    .option(
      '--seed <N>',
      'chooses the cases; the same seed gives the same ones (default: a new one)',
      wholeNumber(0, Number.MAX_SAFE_INTEGER),
    )
    .option('--count <N>', 'how many faults, and how many changes', cases, 20)
    .option('--faults <N>', 'how many faults (default: --count)', cases)
    .option('--changes <N>', 'how many changes (default: --count)', cases)
    .addOption(
      new Option(
        '--differs <WHEN>',
        'grade only the changes that first differ today, later or never',
      ).choices(['today', 'later', 'never']),
    )
    .option(
      '--jobs <N>',
      'how many cases run at once (default: one for each core, up to 4)',
      wholeNumber(1, 32),
    )
    .addOption(
      new Option('--case <ID>', 'run only this case of --seed').conflicts(['faults', 'changes', 'differs']),
    )
    .addOption(
      new Option('--stage <FOLDER>', 'leave --case in this new folder, and do not grade it').conflicts(
        'agent',
      ),
    )
    .option('--agent', 'include the agent, which needs ANTHROPIC_API_KEY')
    .option(
      '--max-cost-usd <N>',
      `the most that --agent may cost in all (default: ${DEFAULT_BUDGET})`,
      parseNumber,
    );
  return withWarehouseOptions(command)
    .option('--json', 'print one JSON document')
    .addHelpText('after', EXAMPLES)
    .action(async (dir: string, options: DrillOptions) => {
      checkOptions(options);
      await drillProject(await findOriginal(dir, options), options);
    });
}

function wholeNumber(least: number, most: number) {
  return (text: string) => {
    const value = /^\d+$/.test(text.trim()) ? Number(text) : NaN;
    if (value >= least && value <= most) return value;
    throw new InvalidArgumentError(`Give a whole number from ${least} to ${most}.`);
  };
}

function checkOptions({ case: id, seed, stage, agent, maxCostUsd }: DrillOptions): void {
  if (id !== undefined && seed === undefined)
    throw new UsageError('--case needs the --seed of the drill that printed it.');
  if (stage !== undefined && !id) throw new UsageError('--stage needs a --case.');
  if (maxCostUsd !== undefined && (!agent || maxCostUsd <= 0))
    throw new UsageError('--max-cost-usd needs --agent, and an amount above 0.');
  try {
    if (agent) modelAccess(process.env);
  } catch (error) {
    throw new UsageError(errorMessage(error));
  }
}

async function drillProject(original: Original, options: DrillOptions): Promise<void> {
  const {
    seed = randomInt(1_000_000),
    faults = options.count,
    changes = options.count,
    agent,
    stage,
  } = options;
  const budget = agent ? (options.maxCostUsd ?? DEFAULT_BUDGET) : 0;
  const jobs = options.case ? 1 : (options.jobs ?? Math.min(4, availableParallelism()));
  const [progress, started, stop] = [progressPrinter(), Date.now(), new AbortController()];
  const say = (message: string) => progress(redact(message));
  const findings: Findings = {
    faults: [],
    changes: [],
    notes: original.spec.caveats.filter((text) => text.startsWith('Uncommitted')),
  };
  if (agent) say(`The agent may cost up to ${dollars(budget)} in all`);

  const folder = await realpath(
    await (stage ? makeEmptyFolder(stage, original) : mkdtemp(join(tmpdir(), 'midwatch-'))),
  );
  const cleanup = new Cleanup(stage ? undefined : folder);
  const midwatch = new Midwatch(original, stop.signal, cleanup, budget);
  const stopListening = onInterrupt(async (by) => stop.abort(new Error(`Cancelled by ${by}.`)));
  let drill: Drill | undefined;
  try {
    drill = await Drill.open({ original, seed, folder, jobs, signal: stop.signal, say });
    findings.notes.push(...drill.notes);
    if (stage) return await stageCase(drill, options, midwatch, stop.signal);
    await (options.case
      ? drill.runOne(options.case, midwatch, findings)
      : drill.run(midwatch, { faults, changes, differs: options.differs }, findings));
  } catch (error) {
    const cause: unknown = stop.signal.reason ?? error;
    if (findings.faults.length + findings.changes.length === 0) throw cause;
    findings.notes.push(`The drill did not finish: ${errorMessage(cause)}`);
    process.exitCode = 1;
  } finally {
    stop.abort();
    await Promise.all([drill?.close(), midwatch.ended()]);
    if (!stage) await rm(folder, { recursive: true, force: true, maxRetries: 5 });
    await cleanup.end();
    stopListening();
  }

  const unpaid = findings.faults.filter(
    ({ grade, cost_usd }) => grade !== 'unnoticed' && cost_usd === undefined,
  );
  if (agent && unpaid.length > 0)
    findings.notes.push(
      `${count(unpaid.length, 'fault')} ran without the agent, to stay under --max-cost-usd.`,
    );
  const seconds = Math.round((Date.now() - started) / 1000);
  const results: Results = redactAll({
    pipeline_id: original.spec.pipeline.id,
    commit: original.commit,
    seed,
    ...findings,
    seconds,
  });
  if (options.json) return printJson({ ...results, totals: totalsOf(results) });
  const given = process.argv.slice(3);
  printResults(
    results,
    redact(
      ['midwatch', 'drill', ...given, ...(options.seed === undefined ? ['--seed', String(seed)] : [])]
        .map(shellQuote)
        .join(' '),
    ),
  );
}

async function makeEmptyFolder(path: string, { spec }: Original): Promise<string> {
  const folder = resolve(path);
  if (isWithin(folder, spec.pipeline.repo))
    throw new UsageError(`--stage ${path} is inside the checkout. Give a folder outside it.`);
  await mkdir(folder, { recursive: true }).catch((error: unknown) => {
    throw new UsageError(`--stage cannot create ${path}: ${errorMessage(error)}. Give a new folder.`);
  });
  if ((await readdir(folder)).length > 0)
    throw new UsageError(`--stage ${path} is not empty. Give a new folder.`);
  return folder;
}

async function stageCase(
  drill: Drill,
  { case: id = '', json }: DrillOptions,
  midwatch: Midwatch,
  signal: AbortSignal,
): Promise<void> {
  const { copy, command, description } = await drill.stage(id);
  const { args, env } = await midwatch.prepare(copy, command);
  const line = [
    ...Object.entries(env).map(([name, value]) => `${name}=${shellQuote(value)}`),
    'midwatch',
    ...args.map(shellQuote),
  ].join(' ');
  if (json)
    printJson({
      id,
      description,
      project: copy.projectDir,
      warehouse: copy.warehouse.location,
      command: line,
    });
  else
    print(
      `\n${id}: ${description}\nThe project is in ${copy.projectDir}, and its warehouse is ${copy.warehouse.location}. To ask midwatch:\n\n${line}`,
    );
  if (!copy.warehouse.isTemporary || signal.aborted) return;
  console.error('\nThe warehouse runs until you press Ctrl-C here, and is then removed.');
  await once(signal, 'abort');
}
