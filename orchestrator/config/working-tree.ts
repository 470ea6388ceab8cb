import { existsSync } from 'node:fs';
import { join, posix, resolve } from 'node:path';
import type { Failure, PipelineSpec } from '../../lib/contracts/run-spec.js';
import { isRunResults, parseRecordedFailure } from '../../lib/dbt/artifacts.js';
import { openGit } from '../../lib/util/git.js';
import { count } from '../../lib/util/text.js';
import type { Checkout } from './checkout.js';
import { readArtifact } from './dbt-files.js';
import { readDbtProject } from './dbt-project.js';
import { isNotUserCode } from './discover.js';

/** A warehouse or a log that changes beside the code is not a change to the pipeline. */
const SOURCE_FILE = /(^|\/)[^./][^/]*\.(sql|ya?ml|csv|py|jinja)$/i;
/** What comes before the path of a changed, a conflicting or an untracked file. */
const STATUS_FIELDS = /^(1( \S+){7}|u( \S+){9}|\?) /;
const MAX_NAMED = 5;

/** A run starts from HEAD, so warn about edits made since. */
export async function uncommittedCaveats({ root }: Checkout, pipeline: PipelineSpec): Promise<string[]> {
  // A profile that was never committed is read from the working tree.
  const files = await listUncommitted(root, '.', pipeline.path, posix.join(pipeline.path, 'profiles.yml'));
  if (files.length === 0) return [];
  const more = files.length > MAX_NAMED ? ` and ${count(files.length - MAX_NAMED, 'more file')}` : '';
  const named = files.slice(0, MAX_NAMED).join(', ') + more;
  return [`Uncommitted changes were left out, since a run starts from the last commit: ${named}.`];
}

/** Under `path` of the repository in `folder`: its source files, its submodules' too, and submodules that are not at their pinned commit. */
async function listUncommitted(
  root: string,
  folder: string,
  path = '.',
  mayBeUntracked = '',
): Promise<string[]> {
  const options = [
    '--porcelain=v2',
    '-z',
    '--no-renames',
    '--untracked-files=all',
    '--ignore-submodules=none',
  ];
  const status = await openGit(join(root, folder))('status', ...options, '--', `:(literal)${path}`);
  const files: string[] = [];
  for (const entry of status.split('\0').filter((each) => each !== `? ${mayBeUntracked}`)) {
    const file = posix.join(folder, entry.replace(STATUS_FIELDS, ''));
    const submodule = /^1 .. S(.)(..)/.exec(entry);
    if (isNotUserCode(submodule ? `${file}/` : file)) continue;
    if (!submodule) files.push(...(SOURCE_FILE.test(file) ? [file] : []));
    else if (submodule[1] === 'C' || submodule[2] === '..') files.push(`the submodule ${file}`);
    else files.push(...(await listUncommitted(root, file)));
  }
  return files;
}

interface LastFailure {
  failure: Failure;
  caveats: string[];
}

/**
 * The failure that dbt last recorded in this checkout, with caveats. A build and a freshness check each keep a file
 * of their own, and neither clears the other's failure, so both count whichever is newer.
 */
export async function readLastFailure(checkout: Checkout, { path }: PipelineSpec): Promise<LastFailure> {
  if (!checkout.files.includes(posix.join(path, 'dbt_project.yml'))) return { failure: {}, caveats: [] };
  const target = process.env.DBT_TARGET_PATH || (await readDbtProject(checkout, path))['target-path'];
  const folder = resolve(checkout.root, path, target ?? 'target');
  const build = await readFailure(checkout, join(folder, 'run_results.json'));
  const text = await readArtifact(join(folder, 'sources.json')).catch(() => '');
  const freshness = parseRecordedFailure(text);
  if (!freshness) return build;
  const { node, error, sources } = freshness.failure;
  // A later commit may have broken the build, so an older check does not say what to look at first.
  const isFirst = !build.failure.node && !(freshness.at < (await readCommitTime(checkout)));
  return { ...build, failure: { ...build.failure, sources, ...(isFirst && { node, error }) } };
}

async function readFailure(checkout: Checkout, file: string): Promise<LastFailure> {
  if (!existsSync(file)) return { failure: {}, caveats: [] };
  const text = await readArtifact(file).catch(() => '');
  const recorded = parseRecordedFailure(text);
  if (!recorded) {
    const caveat = `dbt's run_results.json cannot be read, so the failed run's target, variables and selection are unknown. Give --target and --vars if they matter.`;
    return { failure: {}, caveats: isRunResults(text) ? [] : [caveat] };
  }
  const { failure, selector, at } = recorded;

  if (at < (await readCommitTime(checkout))) {
    // Its selection could hide what fails now. How the project is invoked seldom changes.
    const caveat =
      "dbt's recorded failure is older than the last commit: only its target and variables were used.";
    return { failure: { target: failure.target, vars: failure.vars }, caveats: [caveat] };
  }
  const caveats = selector ? [`The failed run used the selector "${selector}", which this run did not.`] : [];
  return { failure, caveats };
}

async function readCommitTime({ git }: Checkout): Promise<number> {
  return Number(await git('log', '-1', '--format=%ct', 'HEAD', '--')) * 1000;
}
