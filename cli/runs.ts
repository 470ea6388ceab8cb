import { Command } from 'commander';
import { canonicalJson } from '../lib/contracts/record/record.js';
import { UsageError } from '../lib/util/errors.js';
import { clip } from '../lib/util/text.js';
import { withLocalDispatcher } from '../orchestrator/dispatch/local-dispatcher.js';
import { formatContent } from '../orchestrator/server/transcript.js';
import type { Run } from '../orchestrator/store/run.js';
import { loadDiff } from '../orchestrator/store/run-diff.js';
import { runDocument, runSummary } from '../orchestrator/store/run-document.js';
import { loadProofRecord } from '../orchestrator/store/run-record.js';
import type { RunStore } from '../orchestrator/store/run-store.js';
import { parseNumber } from './shared/options.js';
import { printRun } from './shared/print-run.js';
import { dollars, print, printJson, printTable, styled } from './shared/terminal.js';

const ID = ['<ID>', "the run's id, or a unique prefix of it"] as const;
const JSON_OPTION = ['--json', 'print one JSON document'] as const;

export function runsCommand(): Command {
  const runs = new Command('runs');
  runs
    .command('list')
    .description('list runs, newest first')
    .option('--limit <N>', 'the most runs to list', parseNumber, 20)
    .option(...JSON_OPTION)
    .action(list);
  runs
    .command('show')
    .description("show a run's report, or what it has found so far")
    .argument(...ID)
    .option('--full', 'print the whole report, and not only its summary')
    .option('--transcript', 'add every message to and from the model')
    .option(...JSON_OPTION)
    .action(show);
  runs
    .command('proof')
    .description("print an ended run's record, which `midwatch verify` checks")
    .argument(...ID)
    .action(proof);
  runs
    .command('cancel')
    .description('stop a run, keeping what it has found')
    .argument(...ID)
    .option(...JSON_OPTION)
    .action(cancel);
  return runs;
}

async function list({ limit, json }: { limit: number; json?: boolean }): Promise<void> {
  if (!Number.isSafeInteger(limit) || limit < 1)
    throw new UsageError('--limit must be a whole number of 1 or more.');
  const runs = (await withLocalDispatcher((_, store) => store.list({ limit }))).map(runSummary);
  if (json) return printJson({ runs });
  if (runs.length === 0) return print('No runs yet. Start one with `midwatch fix DIR`.');
  printTable([
    ['RUN', 'CREATED (UTC)', 'PIPELINE', 'OUTCOME', 'TURNS', 'COST', 'TITLE'],
    ...runs.map((run) => [
      run.run_id,
      run.created_at.slice(0, 16).replace('T', ' '),
      run.pipeline_id,
      run.outcome ?? run.state,
      String(run.turns),
      dollars(run.cost_usd),
      run.title ?? '',
    ]),
  ]);
}

function show(id: string, options: { full?: boolean; transcript?: boolean; json?: boolean }): Promise<void> {
  return withLocalDispatcher(async (_, store, db) => {
    const run = await findRun(store, id);
    const transcript = options.transcript ? await loadTranscript(store, run) : undefined;
    if (options.json) return printJson({ ...runDocument(run), transcript });
    for (const { at, role, content } of transcript ?? []) {
      console.log(styled('bold', `\n── ${role} · ${at}`));
      print(formatContent(content).replace(/^(?=.)/gm, '  '));
    }
    if (transcript?.length === 0) print('There is no transcript: this run has not asked the model anything.');
    printRun({ ...run, diff: await loadDiff(db, run.id) }, { full: options.full });
  });
}

function proof(id: string): Promise<void> {
  return withLocalDispatcher(async (_, store, db) => {
    const run = await findRun(store, id);
    if (run.state !== 'ended') throw new UsageError(`Run ${run.id} has no record until it ends.`);
    process.stdout.write(canonicalJson(await loadProofRecord(db, run)));
  });
}

function cancel(id: string, { json }: { json?: boolean }): Promise<void> {
  return withLocalDispatcher(async (dispatcher, store) => {
    const run = await findRun(store, id);
    const cancelled = await dispatcher.cancel(run.id, '`midwatch runs cancel`');
    if (json) return printJson({ ...runDocument(await store.get(run.id)), cancelled });
    print(cancelled ? `Cancelled run ${run.id}.` : `Run ${run.id} had already ended.`);
  });
}

export async function findRun(store: RunStore, typed: string): Promise<Run> {
  // The name of a run's branch is its id too.
  const idPrefix = typed
    .trim()
    .toLowerCase()
    .replace(/midwatch[/-]/, '');
  const [run, other] = idPrefix ? await store.list({ limit: 2, idPrefix }) : [];
  if (!run) throw new UsageError(`There is no run "${clip(typed, 60)}". See \`midwatch runs list\`.`);
  if (other) throw new UsageError(`Several runs start with "${idPrefix}". Give more of the id.`);
  return run;
}

async function loadTranscript(store: RunStore, run: Run) {
  return (await store.events(run.id)).flatMap(({ at, event }) =>
    event.type === 'transcript' ? [{ at, role: event.role, content: event.content }] : [],
  );
}
