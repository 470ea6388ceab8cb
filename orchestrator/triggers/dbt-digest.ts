import { randomUUID } from 'node:crypto';
import { existsSync, statSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { text as collectText } from 'node:stream/consumers';
import { stripVTControlCharacters } from 'node:util';
import { parseDocument } from 'yaml';
import { z } from 'zod';
import { hasFailed, lenient, MAX_ERROR_LENGTH } from '../../lib/dbt/artifacts.js';
import { errorMessage, UsageError } from '../../lib/util/errors.js';
import { redact, redactAll } from '../../lib/util/secrets.js';
import { clip } from '../../lib/util/text.js';
import { readArtifact, SMALL_FILE_BYTES } from '../config/dbt-files.js';
import { readText, streamText } from '../config/text-file.js';
import { parseJsonBody, validateInput } from '../http/body.js';
import { exposuresSchema, findPathsToExposures } from './dbt-exposures.js';
import { findAncestors } from './dbt-lineage.js';
import { parseLog, readLogFile } from './dbt-log.js';
import { type DbtRun, dbtRunSchema, parentMapSchema } from './dbt-run.js';

/** Over all messages, to stay under the server's limit however many nodes fail. */
const MAX_MESSAGES_LENGTH = 1_000_000;
/** For the same limit. Failures come first: leaving out a pass only keeps an incident open. */
const MAX_RESULTS = 20_000;
const manifestSchema = z.object({
  metadata: lenient(z.object({ project_name: z.string() })),
  parent_map: parentMapSchema,
  exposures: lenient(exposuresSchema),
});

/** A build and a freshness check that ended further apart are not of the same job. */
const SAME_JOB_MS = 12 * 3_600_000;

interface Digest {
  run: DbtRun;
  /** In a target folder: the build before the last freshness check, or the check before the last build. */
  earlier?: DbtRun;
  /** The folder of dbt_project.yml, if there is one above the results. */
  projectDir?: string;
  projectName?: string;
}

/** Summarises a target folder, a run_results.json, a sources.json or a JSON log for the `dbt` source, without secrets. */
export async function buildDigest(path: string, exitCode: number | undefined): Promise<Digest> {
  const isFolder = statSync(path, { throwIfNoEntry: false })?.isDirectory();
  const [file, earlierFile] = isFolder ? listResultFiles(path) : [resolve(path)];
  const projectDir = findProjectAbove(dirname(file));
  const { recorded, isLog = false } = await readRun(file, exitCode);
  const logDir = process.env.DBT_LOG_PATH || (projectDir && join(projectDir, 'logs'));
  const crash =
    logDir && !isLog && exitCode !== 0 ? await findCrash(join(logDir, 'dbt.log'), file) : undefined;

  const run = crash ?? (exitCode ? asFailure(recorded, exitCode, isLog) : recorded);
  if (!run) {
    throw new UsageError(
      `${file} does not exist. Give dbt's target folder, and add --exit-code to report a dbt that stopped before it wrote results.`,
    );
  }
  const manifest = await readManifest(dirname(file));
  const projectName = (projectDir && (await readProjectName(projectDir))) || manifest?.metadata?.project_name;
  // The exit code is the last command's, and the earlier file must not stop that from being reported.
  const earlier = earlierFile && (await readRun(earlierFile, undefined).catch(() => undefined))?.recorded;
  const trim = (each: DbtRun) => trimRun(each, manifest);
  return { run: trim(run), earlier: earlier ? trim(earlier) : undefined, projectDir, projectName };
}

const changedAt = (file: string) => statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0;

/** The last command's results, and then the other kind's if the same job wrote them. */
function listResultFiles(folder: string): [last: string, earlier?: string] {
  const [build, freshness] = [resolve(folder, 'run_results.json'), resolve(folder, 'sources.json')];
  const [last, other] = changedAt(freshness) > changedAt(build) ? [freshness, build] : [build, freshness];
  return existsSync(other) && changedAt(last) - changedAt(other) < SAME_JOB_MS ? [last, other] : [last];
}

async function readRun(
  file: string,
  exitCode: number | undefined,
): Promise<{ recorded?: DbtRun; isLog?: boolean }> {
  try {
    return { recorded: validateInput(dbtRunSchema, parseJsonBody(await readArtifact(file))) };
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === 'ENOENT') return {};
    if (code)
      throw new UsageError(
        `${file} cannot be read (${errorMessage(error)}). Check the path and its permissions.`,
      );
    const recorded = await readLogFile(file);
    // A killed dbt may leave half a file, and that failure must still be reported.
    if (recorded || exitCode) return { recorded, isLog: Boolean(recorded) };
    const why = errorMessage(error)
      .replace(/^The body/, 'it')
      .replace(/\.?$/, '.');
    throw new UsageError(
      `${file} is neither a run_results.json nor a JSON log of dbt: ${why} Add --exit-code to report the failure without it.`,
    );
  }
}

/** dbt exits with 1 when nodes fail. With any other code it wrote no results, so those on disk are old. */
function asFailure(recorded: DbtRun | undefined, exitCode: number, isLog: boolean): DbtRun {
  const isExplained = recorded?.error || recorded?.results.some(hasFailed);
  if (recorded && isExplained && (exitCode === 1 || isLog)) return recorded;
  // The id makes a retry of this report count once.
  const metadata = { invocation_id: randomUUID() };
  return { metadata, results: [], error: `dbt exited with ${exitCode} and recorded no failure.` };
}

/** A project that does not parse leaves the previous run's results in place. Only the log shows that. */
async function findCrash(logFile: string, resultsFile: string): Promise<DbtRun | undefined> {
  const log = await readTail(logFile).catch(() => undefined);
  if (!log || changedAt(logFile) < changedAt(resultsFile)) return undefined;
  const header = [...log.matchAll(/^=+ [^|\n]+\| ([\w-]+) =+\r?$/gm)].at(-1);
  const last = stripVTControlCharacters(log.slice(header?.index));
  const fromJson = parseLog(last);
  if (fromJson) return fromJson.error ? fromJson : undefined;
  const error = /\]: Encountered an error:\s+([^]*?)\s*(?=\n\d\d:\d\d:\d\d|$)/.exec(last)?.[1];
  return error ? { metadata: { invocation_id: header?.[1] ?? randomUUID() }, results: [], error } : undefined;
}

/** The end of dbt's own log, where it says why it stopped. */
async function readTail(file: string): Promise<string> {
  return collectText(streamText(file, Math.max(0, statSync(file).size - SMALL_FILE_BYTES)));
}

function trimRun(run: DbtRun, manifest: z.output<typeof manifestSchema> | undefined): DbtRun {
  const parents = manifest?.parent_map;
  const failuresFirst = run.results.toSorted((a, b) => Number(hasFailed(b)) - Number(hasFailed(a)));
  const results = run.results.length > MAX_RESULTS ? failuresFirst.slice(0, MAX_RESULTS) : run.results;
  const failed = results.filter(hasFailed).map(({ unique_id }) => unique_id);
  const limit = Math.min(MAX_ERROR_LENGTH, Math.ceil(MAX_MESSAGES_LENGTH / failed.length));
  const safe = (text: string | undefined) => text && clip(redact(text), limit);
  const downstream = parents ? findPathsToExposures(failed, parents) : [];
  const exposures = Object.entries(manifest?.exposures ?? {}).filter(([id]) => downstream.includes(id));
  const lineage =
    parents &&
    [...failed, ...findAncestors(failed, parents), ...downstream].map(
      (id) => [id, parents[id] ?? []] as const,
    );
  return {
    metadata: run.metadata,
    args: run.args && redactAll(run.args),
    results: results.map((result) => ({
      ...result,
      message: hasFailed(result) ? safe(result.message) : undefined,
      max_loaded_at: hasFailed(result) ? safe(result.max_loaded_at) : undefined,
    })),
    parent_map: lineage && Object.fromEntries(lineage),
    exposures: exposures.length > 0 ? Object.fromEntries(exposures) : undefined,
    error: safe(run.error),
  };
}

function findProjectAbove(folder: string): string | undefined {
  if (existsSync(join(folder, 'dbt_project.yml'))) return folder;
  return dirname(folder) === folder ? undefined : findProjectAbove(dirname(folder));
}

async function readProjectName(projectDir: string): Promise<string | undefined> {
  const name = parseDocument(await readText(join(projectDir, 'dbt_project.yml'))).get('name');
  return typeof name === 'string' && !name.includes('{') ? name : undefined;
}

/** Lineage only improves grouping, so an unreadable manifest does not stop the report. */
async function readManifest(folder: string) {
  try {
    return manifestSchema.parse(JSON.parse(await readArtifact(join(folder, 'manifest.json'))));
  } catch {
    return undefined;
  }
}
