import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Command, Option } from 'commander';
import { packageRoot } from '../../lib/util/paths.js';
import type { EndedRun } from '../../orchestrator/store/run.js';
import { fixDirectory } from '../fix.js';
import { parsePort } from '../serve.js';
import { printProof } from '../shared/print-proof.js';
import { printRun } from '../shared/print-run.js';
import { printable } from '../shared/terminal.js';
import type { Example } from './example.js';
import { recordDemoMerge, serveDemo } from './serve.js';

/** The folders of examples/shop/changes. */
const CHANGES = ['discount', 'fan-out', 'refactor'];

interface DemoOptions {
  dbt?: boolean;
  check?: string;
  serve?: boolean;
  port: number;
}

export function demoCommand(): Command {
  const check = new Option('--check <CHANGE>', 'check a change to the dbt project in examples/shop instead');
  return new Command('demo')
    .option('--dbt', 'use a dbt project instead of plain SQL files')
    .addOption(check.choices(CHANGES))
    .addOption(new Option('--serve', "then show the demo's runs on the web pages").conflicts('check'))
    .option('--port <N>', 'with --serve: the port; 0 picks a free one', parsePort, 0)
    .action(async (options: DemoOptions) => {
      const folder = await mkdtemp(join(tmpdir(), 'midwatch-demo-'));
      process.env.MIDWATCH_HOME = join(folder, 'state');
      delete process.env.MIDWATCH_CONFIG;
      delete process.env.MIDWATCH_DATABASE_URL;
      await show(folder, options).finally(() => rm(folder, { recursive: true }));
    });
}

async function show(folder: string, { dbt, check, serve, port }: DemoOptions): Promise<void> {
  if (dbt || check) provideDbt();
  if (check) return checkDemo(join(folder, 'shop'), check);
  await demo(join(folder, 'bike-hire'), dbt ? 'dbt' : 'sql', serve);
  if (!serve) return;
  heading('The web pages');
  await writeFile(join(folder, 'midwatch.json'), '{ "version": 1 }');
  await serveDemo(folder, port);
}

/** The demo installs its own dbt, since the one on the PATH may lack the example's adapter. */
function provideDbt(): void {
  const script = join(packageRoot, 'scripts', 'dbt-env.mjs');
  if (process.env.MIDWATCH_DBT || !existsSync(script)) return;
  const output = execFileSync(process.execPath, [script], {
    encoding: 'utf8',
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  process.env.MIDWATCH_DBT = output.trim().split('\n').at(-1);
}

async function demo(dir: string, kind: 'sql' | 'dbt', isServed = false): Promise<void> {
  const { Example } = await import('./example.js');
  const example = await Example.create(dir, kind);
  heading('A pipeline reports the revenue of a bicycle hire scheme');
  await expectGreen(example);

  heading('The upstream app renames a column, and adds another with a more similar name');
  await breakAndRepair(example, 'rename-fare');
  const hasKey = Boolean(process.env.ANTHROPIC_API_KEY);
  const hint = '\nWith ANTHROPIC_API_KEY set, the demo goes on to a failure that only the agent can fix.';
  if (!hasKey && !isServed) return console.log(hint);
  heading('Next, a station changes district, and a join fans out');
  if (hasKey) return breakAndRepair(example, 'move-station');
  // With no key this one ends in a diagnosis, which gives the pages a second kind of run.
  printRun(await breakAndRun(example, 'move-station'));
}

async function checkDemo(dir: string, change: string): Promise<void> {
  const { Example } = await import('./example.js');
  const { checkDirectory } = await import('../check.js');
  const example = await Example.create(dir, 'dbt', 'shop');
  heading("A pipeline reports a shop's revenue by region");
  await expectGreen(example);

  heading('Someone proposes a change');
  await example.propose(change);
  console.log(printable(await example.git('diff', 'main', change)));

  heading(`midwatch check . --base main --head ${change} --full`);
  printProof((await checkDirectory(dir, { base: 'main', head: change })).proof, { full: true });
}

async function breakAndRun(example: Example, change: string): Promise<EndedRun> {
  await example.changeUpstream(change);
  console.log(printable((await example.runInProduction()).join('\n')));

  heading('midwatch fix');
  return fixDirectory(example.dir, { warehouse: example.warehouse });
}

async function breakAndRepair(example: Example, change: string): Promise<void> {
  const run = await breakAndRun(example, change);
  const { branch, pull_request_body, title } = run.report;
  if (!branch) {
    printRun(run);
    throw new Error('The demo ended without a pull request.');
  }
  heading(`The pull request: ${title}`);
  console.log(printable(pull_request_body ?? ''));

  heading('A person merges it');
  await example.git('merge', '--ff-only', branch);
  await recordDemoMerge(run.id);
  await expectGreen(example);
}

async function expectGreen(example: Example): Promise<void> {
  const errors = await example.runInProduction();
  if (errors.length > 0) throw new Error(`The pipeline should pass, and fails:\n${errors.join('\n')}`);
  console.log('Every model builds and every test passes.');
}

function heading(text: string): void {
  console.log(printable(`\n== ${text}\n`));
}
