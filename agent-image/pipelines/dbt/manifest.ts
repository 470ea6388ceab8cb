import { createHash } from 'node:crypto';
import { posix } from 'node:path';
import { z } from 'zod';
import type { Dialect } from '../../sandbox/dialect.js';
import type { Relation } from '../../sql/names.js';
import { Graph, type Node } from '../graph.js';

const meta = z.record(z.string(), z.unknown()).catch({});
const names = z.union([z.string().transform((name) => [name]), z.array(z.string())]).catch([]);
const dependencies = z.object({ nodes: names, macros: names }).catch({ nodes: [], macros: [] });

const columnSchema = z.object({
  name: z.string(),
  description: z.string().nullish(),
  meta,
  tags: names,
  config: z.object({ meta, tags: names }).catch({ meta: {}, tags: [] }),
  data_type: z.unknown().optional(),
  constraints: z.array(z.unknown()).catch([]),
});

const entrySchema = z.object({
  unique_id: z.string(),
  resource_type: z.string(),
  name: z.string(),
  package_name: z.string(),
  original_file_path: z.string(),
  description: z.string().nullish(),
  database: z.string().nullish(),
  schema: z.string().nullish(),
  relation_name: z.string().nullish(),
  alias: z.string().optional(),
  identifier: z.string().optional(),
  source_name: z.string().optional(),
  raw_code: z.string().optional(),
  compiled_code: z.string().nullish(),
  language: z.string().optional(),
  checksum: z.unknown().optional(),
  depends_on: dependencies,
  config: meta,
  meta,
  source_meta: meta,
  owner: z.unknown().optional(),
  column_name: z.string().nullish(),
  attached_node: z.string().nullish(),
  test_metadata: z.object({ name: z.string(), kwargs: meta }).nullish(),
  tags: names,
  maturity: z.unknown().optional(),
  type: z.unknown().optional(),
  freshness: z.unknown().optional(),
  loaded_at_field: z.unknown().optional(),
  constraints: z.unknown().optional(),
  columns: z.record(z.string(), columnSchema).catch({}),
  given: z.unknown().optional(),
  expect: z.unknown().optional(),
});
type Entry = z.infer<typeof entrySchema>;

const entries = z.record(z.string(), entrySchema).default({});
const manifestSchema = z.object({
  metadata: z.object({ project_name: z.string().nullish(), adapter_type: z.string().nullish() }),
  nodes: entries,
  sources: entries,
  exposures: entries,
  unit_tests: entries,
  macros: z.record(z.string(), z.object({ macro_sql: z.string(), depends_on: dependencies })),
});
type Manifest = z.infer<typeof manifestSchema>;

const KINDS: Record<string, Node['kind']> = {
  model: 'model',
  seed: 'model',
  snapshot: 'model',
  operation: 'model',
  source: 'source',
  test: 'test',
  unit_test: 'test',
  exposure: 'exposure',
};

const READS_PROJECT = /\{[{%][^}]*\bgraph\b|\binformation_schema\b/i;

/** `path` is the project's folder in the repository. */
export function parseManifest(json: unknown, path: string, dialect: Dialect): Graph {
  const manifest = manifestSchema.parse(json);
  const { nodes, sources, exposures, unit_tests } = manifest;
  // A full parse leaves a disabled model's tests among the nodes, and a partial one does not.
  const all = [sources, nodes, unit_tests, exposures]
    .flatMap((group) => Object.values(group))
    .filter(({ config }) => config.enabled !== false);
  const keys = declaredKeys(all);

  return new Graph(
    all.flatMap((entry): Node | [] => {
      const kind = KINDS[entry.resource_type];
      if (!kind) return [];
      const materialization = kind === 'model' ? String(entry.config.materialized) : undefined;
      const isHook = entry.resource_type === 'operation';
      const isStored = kind === 'source' || (kind === 'model' && materialization !== 'ephemeral' && !isHook);
      const isOwn = entry.package_name === manifest.metadata.project_name;
      const macros = findMacros(entry, manifest);
      return {
        id: entry.unique_id,
        name: entry.source_name ? `${entry.source_name}.${entry.name}` : entry.name,
        kind,
        parents: entry.depends_on.nodes,
        file: isOwn ? posix.join(path, entry.original_file_path) : undefined,
        relation: isStored ? readRelation(entry, dialect) : undefined,
        location: kind === 'source' ? readExternalLocation(entry) : undefined,
        materialization,
        frame: materialization === 'external' ? JSON.stringify(readSettings(entry)) : undefined,
        sql: (entry.language === 'sql' && dialect.portable(entry.compiled_code ?? '')) || undefined,
        template: entry.language === 'sql' ? entry.raw_code : undefined,
        macros: hashJson(macros),
        readsProject: [entry.raw_code, ...macros].some((text) => READS_PROJECT.test(text ?? '')),
        fingerprint: hashNode(entry, macros),
        keys: keys.get(entry.unique_id) ?? [],
        owner: readOwner(entry),
        description: entry.description || undefined,
        ...readLabels(entry),
        ...readRules(entry, macros),
      };
    }),
  );
}

function readRelation(entry: Entry, dialect: Dialect): Relation {
  // Only `relation_name` shows which parts are in quotes, and so keep their case.
  const [database, schema, name] = dialect.parseName?.(entry.relation_name ?? '') ?? [];
  if (database && schema && name) return { database, schema, name };
  const table = entry.identifier ?? entry.alias ?? entry.name;
  return { database: entry.database ?? '', schema: entry.schema ?? '', name: table };
}

/** For a source with an `external_location`, `relation_name` is the SQL that reads it. */
function readExternalLocation({ relation_name, config, meta: own, source_meta }: Entry): string | undefined {
  const holders = [config, meta.parse(config.meta), own, source_meta];
  const isExternal = holders.some((settings) => settings.external_location);
  return (isExternal && relation_name) || undefined;
}

function declaredKeys(all: Entry[]): Map<string, string[][]> {
  const keys = new Map<string, string[][]>();
  const add = (id: string | undefined, key: string[]) => {
    if (id && key.length > 0) keys.set(id, [...(keys.get(id) ?? []), key]);
  };
  for (const { unique_id, resource_type, config, test_metadata: test, ...entry } of all) {
    // A snapshot holds many rows for each value of its key.
    add(unique_id, resource_type === 'snapshot' ? ['dbt_scd_id'] : names.parse(config.unique_key));
    if (!test?.name.startsWith('unique') || config.where) continue;
    const columns = names.parse(test.kwargs.combination_of_columns ?? test.kwargs.column_name);
    add(entry.attached_node ?? entry.depends_on.nodes[0], columns);
  }
  return keys;
}

const ownerSchema = z.union([
  z.string(),
  z.object({ email: z.string().min(1) }).transform(({ email }) => email),
  z.object({ name: z.string() }).transform(({ name }) => name),
]);

function readOwner(entry: Entry): string | undefined {
  const holders = [meta.parse(entry.config.meta), entry.meta, entry.source_meta, entry];
  return holders.map(({ owner }) => ownerSchema.safeParse(owner).data).find(Boolean);
}

function readLabels(entry: Entry): Pick<Node, 'meta' | 'tags' | 'columns'> {
  const { type, maturity } = entry;
  return {
    meta: {
      ...(type ? { type, maturity } : {}),
      ...entry.source_meta,
      ...entry.meta,
      ...meta.parse(entry.config.meta),
    },
    tags: [...new Set([...entry.tags, ...names.parse(entry.config.tags)])],
    columns: Object.values(entry.columns).map(({ name, config, ...column }) => ({
      name,
      description: column.description || undefined,
      meta: { ...column.meta, ...config.meta },
      tags: [...column.tags, ...config.tags],
    })),
  };
}

const DESCRIPTIVE = ['meta', 'tags', 'docs', 'persist_docs', 'alias'];

function readSettings({ config }: Entry) {
  return Object.entries(config).filter(([key]) => !DESCRIPTIVE.includes(key));
}

function readRules(entry: Entry, macros: unknown[]): Pick<Node, 'test' | 'guards' | 'settings' | 'hasHooks'> {
  const { config, test_metadata, freshness, loaded_at_field, constraints } = entry;
  const { model: _model, column_name: _column, ...args } = test_metadata?.kwargs ?? {};
  const isContracted = meta.parse(config.contract).enforced === true;
  const columns = Object.values(entry.columns);
  const contract = columns.map(({ name, data_type, constraints }) => [name, data_type, constraints]);
  const hasFreshness = /"count":\d/.test(JSON.stringify(freshness ?? null));
  const assertion = [test_metadata?.name, args, readSettings(entry), macros];
  const hooks = [config['pre-hook'], config['post-hook'], config.sql_header].flat().filter(Boolean);
  return {
    test: test_metadata
      ? {
          assertion: JSON.stringify(assertion),
          kind: test_metadata.name,
          parentColumn: names.parse(args.field)[0],
          subject: entry.attached_node ?? undefined,
          column: entry.column_name ?? undefined,
        }
      : undefined,
    guards:
      isContracted || hasFreshness
        ? JSON.stringify(isContracted ? [contract, constraints] : [freshness, loaded_at_field])
        : undefined,
    settings: JSON.stringify(readSettings(entry)),
    hasHooks: hooks.length > 0 || entry.resource_type === 'operation',
  };
}

/** The project's and its packages' macros that a node calls, directly or not. */
function findMacros(entry: Entry, { macros, metadata }: Manifest) {
  const used = new Set(entry.depends_on.macros);
  for (const id of used) for (const inner of macros[id]?.depends_on.macros ?? []) used.add(inner);
  // dbt adds its own macros to a node only once it has run it.
  const builtIn = ['dbt', `dbt_${metadata.adapter_type}`];
  const own = [...used].filter((id) => !builtIn.includes(id.split('.')[1] ?? '')).sort();
  return own.map((id) => macros[id]?.macro_sql);
}

/** Leaves out what only describes the node. */
function hashNode(entry: Entry, macros: unknown[]): string {
  const { raw_code, checksum, database, schema, alias, identifier, test_metadata, given, expect } = entry;
  const facts = [raw_code, checksum, database, schema, alias, identifier, test_metadata, given, expect];
  return hashJson([facts, readSettings(entry), macros]);
}

function hashJson(data: unknown): string {
  return createHash('sha256').update(JSON.stringify(data)).digest('hex');
}
