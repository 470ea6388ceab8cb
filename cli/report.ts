import { Command } from 'commander';
import { UsageError } from '../lib/util/errors.js';
import { openGit } from '../lib/util/git.js';
import { count } from '../lib/util/text.js';
import { buildDigest } from '../orchestrator/triggers/dbt-digest.js';
import { toTriggerPayloads } from '../orchestrator/triggers/dbt-run.js';
import { triggersAcceptedSchema } from '../orchestrator/triggers/request-schemas.js';
import { postWithRetries, serverUrl, urlOption } from './shared/client.js';
import { parseNumber } from './shared/options.js';
import { print, printJson } from './shared/terminal.js';

const EXAMPLE = `
Example:
  code=0; dbt build || code=$?
  midwatch report target --exit-code $code
  exit $code`;

interface Options {
  url?: string;
  pipelineId?: string;
  workflow?: string;
  commit?: string;
  exitCode?: number;
  retries: number;
  json?: boolean;
}

export function reportCommand(): Command {
  return new Command('report')
    .argument('<TARGET_DIR_OR_FILE>', "dbt's target folder, a run_results.json, a sources.json or a JSON log")
    .addOption(urlOption())
    .option(
      '--exit-code <N>',
      "dbt's exit code; any but 0 is reported as a failure, even if the files are stale or missing",
      parseNumber,
    )
    .option('--pipeline-id <ID>', "the pipeline that ran (default: the dbt project's name)")
    .option('--workflow <NAME>', 'the workflow that a failure starts (default: fix-broken-pipeline)')
    .option('--commit <SHA>', "the commit that ran (default: the checkout's HEAD)")
    .option(
      '--retries <N>',
      'retries while the server is unavailable; five take about 30 seconds',
      parseNumber,
      5,
    )
    .option('--json', 'print one JSON document')
    .addHelpText('after', EXAMPLE)
    .action(report);
}

async function report(path: string, options: Options): Promise<void> {
  const { exitCode, retries } = options;
  if (!Number.isSafeInteger(exitCode ?? 0)) throw new UsageError('--exit-code must be a whole number.');
  if (!Number.isSafeInteger(retries) || retries < 0)
    throw new UsageError('--retries must be a whole number of 0 or more.');
  const url = serverUrl(options.url, '/v1/triggers/dbt');
  const { run, earlier, projectDir, projectName } = await buildDigest(path, exitCode);
  const runs = [earlier ?? [], run].flat().filter((each) => toTriggerPayloads(each).length > 0);
  const readings = runs.flatMap(toTriggerPayloads);
  const reading = readings.at(-1);
  if (!reading) {
    if (options.json) return printJson({ status: null, failures: [], run_ids: [] });
    return print('Nothing to report: the last dbt command built and tested nothing.');
  }
  const pipeline_id = options.pipelineId || projectName || reading.pipeline_id;
  if (!pipeline_id)
    throw new UsageError(`${path} is not inside a dbt project. Name the pipeline with --pipeline-id.`);
  const commit = options.commit ?? (projectDir && (await readHeadCommit(projectDir)));
  for (const [name, value] of Object.entries({ pipeline_id, commit, workflow: options.workflow })) {
    if (value) url.searchParams.set(name, value);
  }

  const run_ids: string[] = [];
  for (const each of runs) {
    const request = { url, body: JSON.stringify(each), schema: triggersAcceptedSchema };
    run_ids.push(...(await postWithRetries(request, retries)).run_ids);
  }
  const { status } = readings.find((each) => each.status === 'failed') ?? reading;
  const failures = readings.flatMap((each) => each.failures);
  if (options.json)
    return printJson({ pipeline_id, status, failures: failures.map(({ node }) => node), run_ids });
  const what = status === 'succeeded' ? 'a success' : count(failures.length || 1, 'failure');
  print(`Reported ${what} of ${pipeline_id}${run_ids.length > 0 ? `: run ${run_ids.join(', ')}` : ''}.`);
}

/** A scheduler's image often has no git, or no .git. */
function readHeadCommit(dir: string): Promise<string | undefined> {
  return openGit(dir)('rev-parse', '--verify', 'HEAD').then(
    (output) => output.trim(),
    () => undefined,
  );
}
