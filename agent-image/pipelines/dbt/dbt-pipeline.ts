import { mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join, posix } from 'node:path';
import { z } from 'zod';
import type { StepStatus } from '../../../lib/contracts/proof.js';
import { toReplayableSelection } from '../../../lib/dbt/selection.js';
import type { Job } from '../../job.js';
import type { Repository, Revision } from '../../repo/repository.js';
import type { Node } from '../graph.js';
import { withSqlFrom } from '../partial.js';
import {
  type Build,
  fatalBuild,
  type Fault,
  isFailedAssertion,
  listFaults,
  type Pipeline,
} from '../pipeline.js';
import { parseFreshness } from './freshness.js';
import { parseManifest } from './manifest.js';
import { PACKAGE_LOCK } from './packages.js';
import type { SandboxProfile } from './profile.js';
import type { DbtAdapter, DbtWorker } from './worker.js';

const runResultsSchema = z.object({
  results: z.array(z.object({ unique_id: z.string(), status: z.string(), message: z.string().nullish() })),
});
const STATUSES: Record<string, StepStatus> = {
  success: 'pass',
  pass: 'pass',
  'no-op': 'pass',
  warn: 'warn',
  skipped: 'skipped',
};

/** With no selection at all, dbt would apply the project's default selector. */
const EVERYTHING = ['--select=fqn:*'];
/** dbt's errors for `state:`, `result:` and `source_status:` with no artifacts. */
const LACKS_STATE = /no comparison (manifest|run_results)|state comparison freshness results/i;

interface DbtContext {
  job: Job;
  repository: Repository;
  adapter: DbtAdapter;
  worker: DbtWorker;
  profile: SandboxProfile;
  /** For the generated profile and dbt's artifacts. It is outside the checkout. */
  folder: string;
  /** The installed packages' folder, inside the project's. */
  packages: string;
}

export function dbtPipeline(parts: DbtContext): Pipeline {
  const onRecorded = recordedSelection(parts.job);
  const selecting = (nodes: Node[]) => [
    ...nodes.map(({ name }) => `--select=${name}`),
    '--indirect-selection=empty',
  ];
  return {
    kind: 'dbt',
    caveat: parts.profile.caveat,
    async build(revision, { only, fullRefresh } = {}) {
      const run = (command: string, flags: string[]) =>
        invoke(parts, revision, [command, ...flags, ...(fullRefresh ? ['--full-refresh'] : [])]);
      const build = await (only ? run('build', selecting(only)) : onRecorded((flags) => run('build', flags)));
      const hidden = findModelsSkippedByUnitTests(build);
      if (hidden.length === 0) return build;
      const { graph, results } = await run('run', selecting(hidden));
      return {
        ...build,
        graph: withSqlFrom(build.graph, graph, ({ id }) => results.has(id)),
        results: new Map([...build.results, ...results]),
      };
    },
    compile: (revision, only) =>
      invoke(parts, revision, [
        'compile',
        '--full-refresh',
        '--exclude=resource_type:test',
        ...(only ? selecting(only.filter(({ kind }) => kind === 'model')) : []),
      ]),
    parse: (revision) => invoke(parts, revision, ['parse']),
    parseWith: (revision, vars) => invoke(parts, revision, ['parse'], vars),
    async render(revision, nodes, fullRefresh) {
      await invoke(parts, revision, [
        'compile',
        ...(fullRefresh ? ['--full-refresh'] : []),
        ...selecting(nodes),
      ]);
      return parts.worker.output();
    },
    list: (revision) =>
      onRecorded(async (flags) => {
        const listing = ['ls', '--output=json', '--output-keys=unique_id', ...flags];
        const build = await invoke(parts, revision, listing);
        const ids = (await parts.worker.output()).matchAll(/^\{"unique_id": ("[^\n]*")\}\r?$/gm);
        return { ...build, selected: new Set(Array.from(ids, ([, id = '']) => String(JSON.parse(id)))) };
      }),
    async checkFreshness(revision, sources) {
      const file = join(parts.folder, 'target', 'sources.json');
      await rm(file, { force: true });
      const selection = sources.map(({ name }) => `--select=source:${name}`);
      const { fatal } = await invoke(parts, revision, ['source', 'freshness', ...selection]);
      const output = cleanMessage(parts, await parts.worker.output());
      return parseFreshness(sources, await readJson(file), output, fatal?.error);
    },
    close: () => parts.worker.close(),
  };
}

async function invoke(
  parts: DbtContext,
  revision: Revision,
  command: string[],
  vars: Record<string, boolean> = {},
): Promise<Build> {
  const { job, repository, adapter, worker, folder, packages } = parts;
  const { path } = job.spec.pipeline;
  const target = join(folder, 'target');
  const artifacts = ['manifest.json', 'run_results.json'].map((name) => join(target, name));
  const installed = [packages, PACKAGE_LOCK].map((name) => posix.join(path, name));
  await Promise.all([
    repository.checkOut(revision, installed),
    adapter.handOver(),
    writeProfile(parts),
    ...artifacts.map((file) => rm(file, { force: true })),
  ]);
  const options = {
    'project-dir': '.',
    'profiles-dir': folder,
    profile: parts.profile.name,
    'target-path': target,
    vars: JSON.stringify({ ...job.spec.failure.vars, ...vars }),
  };
  const flags = Object.entries(options).map(([name, value]) => `--${name}=${value}`);
  const args = [...command, ...flags, '--write-json'];
  const { code, error, output = '' } = await worker.invoke(join(repository.tree, path), args, adapter);
  const [manifest, ran] = await Promise.all(artifacts.map(readJson));
  const fatal = error === undefined ? undefined : await toFault(parts, error, revision);
  if (!manifest) return fatalBuild(fatal ?? { error: 'dbt wrote no manifest.' });

  const build: Build = { ...parseManifest(manifest, path, adapter.dialect), results: new Map(), fatal };
  for (const { unique_id, status, message } of ran ? runResultsSchema.parse(ran).results : []) {
    const result = { status: STATUSES[status] ?? 'fail', message: cleanMessage(parts, message ?? '') };
    build.results.set(unique_id, result);
    // A hook is not a node of the graph.
    if (result.status === 'fail' && !build.graph.get(unique_id)) build.fatal ??= { error: result.message };
  }
  const isExplained = build.fatal || [...build.results.values()].some(({ status }) => status === 'fail');
  // An ephemeral model has no result, so its error is only printed.
  const printed =
    /\w+ Error in .*(\n {2}.*)*/.exec(output)?.[0] ?? 'dbt failed without naming a model or test.';
  if (code !== 0 && !isExplained) build.fatal = await toFault(parts, printed, revision);
  return build;
}

/** Points only at the sandbox. No secret, plugin or file system is copied from the user's profile. */
async function writeProfile({ adapter, folder, profile }: DbtContext): Promise<void> {
  const output = { schema: profile.schema, threads: profile.threads, ...profile.extras, ...adapter.output };
  const profiles = { [profile.name]: { target: profile.target, outputs: { [profile.target]: output } } };
  await mkdir(folder, { recursive: true });
  await writeFile(join(folder, 'profiles.yml'), JSON.stringify(profiles));
}

async function toFault(parts: DbtContext, message: string, revision: Revision): Promise<Fault> {
  const error = cleanMessage(parts, message);
  const { path } = parts.job.spec.pipeline;
  const files = [...(await parts.repository.files(revision)).keys()];
  // A YAML error names its file relative to the models' folder, not the project's.
  const findFile = (name: string) =>
    files.find((file) => file === posix.join(path, name)) ?? files.find((file) => file.endsWith(`/${name}`));
  const names = error.match(/[^\s('"]+\.(?:sql|ya?ml|csv|py|md)\b/gi) ?? [];
  return { error, file: names.map(findFile).find(Boolean) };
}

function cleanMessage({ adapter, repository }: DbtContext, message: string): string {
  return adapter.tidy(message).replaceAll(`${repository.tree}/`, '').trim();
}

async function readJson(file: string): Promise<unknown> {
  const text = await readFile(file, 'utf8').catch(() => undefined);
  return text && JSON.parse(text);
}

type Command = (flags: string[]) => Promise<Build>;

/** Runs dbt commands on what the failed run selected, as far as that can be repeated. */
function recordedSelection(job: Job): (command: Command) => Promise<Build> {
  const { failure } = job.spec;
  const { select = [], exclude = [] } = toReplayableSelection(failure);
  let flags = [...select.map((item) => `--select=${item}`), ...exclude.map((item) => `--exclude=${item}`)];
  if (flags.length === 0 && (failure.select?.length || failure.exclude?.length || failure.selector))
    flags = EVERYTHING;
  return async (command) => {
    const build = await command(flags);
    // Only dbt can resolve a selector in selectors.yml.
    if (flags === EVERYTHING || !LACKS_STATE.test(build.fatal?.error ?? '')) return build;
    const message = "The project's selector needs earlier dbt artifacts, so this run leaves it out";
    await job.report({ type: 'progress', message });
    flags = EVERYTHING;
    return command(flags);
  };
}

/** dbt runs a model's unit tests first. When the model's own SQL is broken, they fail in its place and it is skipped. */
function findModelsSkippedByUnitTests(build: Build): Node[] {
  const { graph, results } = build;
  const models = listFaults(build).flatMap((fault) =>
    fault.node?.id.startsWith('unit_test.') && !isFailedAssertion(fault) ? graph.getParents(fault.node) : [],
  );
  return [...new Set(models)].filter(({ id }) => results.get(id)?.status === 'skipped');
}
