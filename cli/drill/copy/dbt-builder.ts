import { mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join, posix } from 'node:path';
import { z } from 'zod';
import type { Job } from '../../../agent-image/job.js';
import {
  type Entry,
  type Manifest,
  manifestSchema,
  meta,
} from '../../../agent-image/pipelines/dbt/manifest-schema.js';
import type { SandboxProfile } from '../../../agent-image/pipelines/dbt/profile.js';
import type { DbtAdapter, DbtWorker } from '../../../agent-image/pipelines/dbt/worker.js';
import type { Build, Builder, Table } from './build.js';

const resultsSchema = z.object({
  results: z.array(z.object({ unique_id: z.string(), status: z.string(), message: z.string().nullish() })),
});
const FAILED = /error|fail/;
const SOURCE_CALL = /\bsource\s*\(\s*['"]([^'"]+)['"]\s*,\s*['"]([^'"]+)['"]/g;
const TEST_SETTINGS = ['severity', 'where', 'error_if', 'warn_if', 'limit', 'fail_calc'];

interface DbtCopy {
  job: Job;
  worker: DbtWorker;
  adapter: DbtAdapter;
  profile: SandboxProfile;
  projectDir: string;
  /** Where dbt leaves its artifacts. */
  targetDir: string;
}

export async function writeProfile(folder: string, profile: SandboxProfile, target: object): Promise<void> {
  const output = { schema: profile.schema, threads: profile.threads, ...profile.extras, ...target };
  const profiles = { [profile.name]: { target: profile.target, outputs: { [profile.target]: output } } };
  await mkdir(folder, { recursive: true });
  await writeFile(join(folder, 'profiles.yml'), JSON.stringify(profiles, null, 2));
}

export async function dbtBuilder({
  job,
  worker,
  adapter,
  profile,
  projectDir,
  targetDir,
}: DbtCopy): Promise<Builder> {
  const profilesDir = join(job.workDir, 'dbt');
  await writeProfile(profilesDir, profile, adapter.output);
  const flags = [
    `--profiles-dir=${profilesDir}`,
    `--profile=${profile.name}`,
    `--target-path=${targetDir}`,
    `--vars=${JSON.stringify(job.spec.failure.vars ?? {})}`,
    '--project-dir=.',
    '--write-json',
  ];
  const invoke = (...args: string[]) => worker.invoke(projectDir, [...args, ...flags], adapter);
  const artifacts = ['manifest.json', 'run_results.json', 'sources.json'].map((name) =>
    join(targetDir, name),
  );

  return {
    async listNames() {
      // If this fails, so does the build, which says why.
      if ((await invoke('parse')).code !== 0) return [];
      const { sources, nodes } = manifestSchema.parse(
        JSON.parse(await readFile(join(targetDir, 'manifest.json'), 'utf8')),
      );
      return [sources, nodes]
        .flatMap((group) => Object.values(group))
        .flatMap(({ relation_name, raw_code }) => [relation_name ?? '', raw_code ?? '']);
    },
    async build({ fullRefresh } = {}) {
      await Promise.all(artifacts.map((file) => rm(file, { force: true })));
      const { code, error, output } = await invoke('build', ...(fullRefresh ? ['--full-refresh'] : []));
      const [manifest, ran] = await Promise.all(
        artifacts.map((file) => readFile(file, 'utf8').catch(() => '')),
      );
      const failures = (ran ? resultsSchema.parse(JSON.parse(ran)).results : [])
        .filter(({ status }) => FAILED.test(status))
        .map(({ unique_id, message }) => `${unique_id}: ${message ?? 'failed'}`);
      if (code !== 0 && failures.length === 0) failures.push(error ?? output?.slice(-1000) ?? 'dbt failed');
      if (!manifest) return { tables: [], guards: [], testQueries: [], failures };
      return {
        ...readManifest(manifestSchema.parse(JSON.parse(manifest)), job.spec.pipeline.path),
        failures,
      };
    },
    isStale: async ({ name }) => (await invoke('source', 'freshness', `--select=source:${name}`)).code !== 0,
  };
}

function readManifest(manifest: Manifest, path: string): Omit<Build, 'failures'> {
  const entries = [manifest.sources, manifest.nodes, manifest.unit_tests]
    .flatMap((group) => Object.values(group))
    .filter(({ config }) => config.enabled !== false)
    .sort((a, b) => (a.unique_id < b.unique_id ? -1 : 1));
  const ofType = (...types: string[]) => entries.filter(({ resource_type }) => types.includes(resource_type));
  const tables = ofType('source', 'seed', 'model', 'snapshot').map((entry): Table => {
    const isOwn = entry.package_name === manifest.metadata.project_name;
    return { ...toTable(entry), file: isOwn ? posix.join(path, entry.original_file_path) : undefined };
  });
  const contracted = ofType('model').filter(({ config }) => meta.parse(config.contract).enforced);
  return {
    tables: inOrder(tables),
    guards: [
      ...ofType('test').map((test) => ({ name: test.name, assertion: describeTest(test, manifest) })),
      ...ofType('unit_test').map(({ name }) => ({ name, assertion: name })),
      ...contracted.map(({ name, columns }) => ({
        name: `the contract of ${name}`,
        assertion: JSON.stringify([
          name,
          Object.values(columns).map((each) => [each.name, each.data_type, each.constraints]),
        ]),
      })),
    ],
    testQueries: ofType('test').flatMap(({ compiled_code }) => compiled_code ?? []),
  };
}

function toTable(entry: Entry): Table {
  const { unique_id: id, name, source_name: source, database, schema, relation_name } = entry;
  const table = entry.identifier ?? entry.alias ?? name;
  const isFile =
    source &&
    [entry.config, meta.parse(entry.config.meta), entry.meta, entry.source_meta].some(
      (each) => each.external_location,
    );
  const hasRule = typeof meta.parse(meta.parse(entry.freshness).error_after).count === 'number';
  const version = z.union([z.string(), z.number()]).safeParse(entry.version).data;
  return {
    id,
    name: source ? `${source}.${name}` : name,
    kind: source ? 'source' : String(entry.config.materialized),
    parents: listParents(entry),
    reference: source
      ? `{{ source('${source}', '${name}') }}`
      : `{{ ref('${name}'${version === undefined ? '' : `, v=${JSON.stringify(version)}`}) }}`,
    relation: relation_name && database && schema && !isFile ? { database, schema, name: table } : undefined,
    sql: (entry.language === 'sql' && entry.compiled_code) || undefined,
    loadedAt: hasRule ? z.string().safeParse(entry.loaded_at_field).data : undefined,
  };
}

/** dbt's fast parser lists a model's sources in another order in each process, and a seed must give the same cases. */
function listParents({ depends_on: { nodes }, raw_code }: Entry): string[] {
  const calls = Array.from(
    (raw_code ?? '').matchAll(SOURCE_CALL),
    ([, source, table]) => `.${source}.${table}`,
  );
  const written = [
    ...new Set(calls.flatMap((call) => nodes.filter((id) => id.startsWith('source.') && id.endsWith(call)))),
  ];
  const queue = [...written];
  return nodes.map((id) => (written.includes(id) && queue.shift()) || id);
}

function describeTest(test: Entry, { macros, metadata }: Manifest): string {
  const ownMacros = test.depends_on.macros.flatMap((id) =>
    macros[id]?.package_name === metadata.project_name ? [macros[id]?.macro_sql] : [],
  );
  const settings = TEST_SETTINGS.map((key) => JSON.stringify(test.config[key] ?? null).toLowerCase());
  return JSON.stringify([test.test_metadata ?? test.raw_code, settings, ownMacros]);
}

function inOrder(tables: Table[]): Table[] {
  const waiting = new Map(tables.map((table) => [table.id, table]));
  const take = (id: string): Table[] => {
    const table = waiting.get(id);
    waiting.delete(id);
    return table ? [...table.parents.flatMap(take), table] : [];
  };
  return tables.flatMap(({ id }) => take(id));
}
