import { createHash } from 'node:crypto';
import { posix } from 'node:path';
import { z } from 'zod';
import type { Dialect } from '../../sandbox/dialect.js';
import type { Relation } from '../../sql/names.js';
import { Graph, type Node } from '../graph.js';
import type { Build } from '../pipeline.js';
import { listDefinitions, Macros } from './definitions.js';
import { findEnablingVariables } from './enabled.js';
import { readFreshnessRule } from './freshness.js';
import { readLoadSettings } from './load-settings.js';
import { type Entry, manifestSchema, meta, names, withoutDescriptions } from './manifest-schema.js';
import { readSemanticLayer } from './semantic-layer.js';

const KINDS: Record<string, Node['kind']> = {
  model: 'model',
  seed: 'model',
  snapshot: 'model',
  operation: 'model',
  source: 'source',
  test: 'test',
  unit_test: 'test',
  exposure: 'exposure',
  semantic_model: 'exposure',
  metric: 'exposure',
  saved_query: 'exposure',
  function: 'function',
};

const READS_PROJECT = /\{[{%][^}]*\bgraph\b|\binformation_schema\b/i;

/** `path` is the project's folder in the repository. */
export function parseManifest(
  json: unknown,
  path: string,
  dialect: Dialect,
): Pick<Build, 'graph' | 'definitions'> {
  const manifest = manifestSchema.parse(json);
  const { nodes, sources, exposures, unit_tests, functions, semantic_models, metrics, saved_queries } =
    manifest;
  // A full parse leaves a disabled model's tests among the nodes, and a partial one does not.
  const all = [sources, functions, nodes, unit_tests, semantic_models, metrics, saved_queries, exposures]
    .flatMap((group) => Object.values(group))
    .filter(({ config }) => config.enabled !== false);
  const keys = declaredKeys(all);
  const semantic = readSemanticLayer(all);
  const library = new Macros(manifest);

  const graph = new Graph(
    all.flatMap((entry): Node | [] => {
      const kind = KINDS[entry.resource_type];
      if (!kind) return [];
      const materialization = kind === 'model' ? String(entry.config.materialized) : undefined;
      const isHook = entry.resource_type === 'operation';
      const isStored = kind === 'source' || (kind === 'model' && materialization !== 'ephemeral' && !isHook);
      const isOwn = entry.package_name === manifest.metadata.project_name;
      const macros = library.calledBy(entry).map(({ macro_sql }) => macro_sql);
      const hooks = readHooks(entry);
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
        sql: (entry.language === 'sql' && entry.compiled_code) || undefined,
        grammar: dialect.grammar,
        template: entry.language === 'sql' ? entry.raw_code : undefined,
        macros: hashJson(macros),
        readsProject: [entry.raw_code, ...macros].some((text) => READS_PROJECT.test(text ?? '')),
        fingerprint: hashNode(entry, macros),
        keys: keys.get(entry.unique_id) ?? [],
        freshness: kind === 'source' ? readFreshnessRule(entry) : undefined,
        sourceDescription: entry.source_description || undefined,
        enabledBy: findEnablingVariables(entry),
        owner: readOwner(entry),
        description: entry.description || undefined,
        ...readLabels(entry),
        ...readRules(entry, macros),
        failsIf: entry.resource_type === 'test' ? readFailureCondition(entry) : undefined,
        load: readLoadSettings(entry),
        hasHooks: hooks.length > 0,
        hookCode:
          hooks.length > 0
            ? [...hooks, ...library.namedIn(hooks.join()).map(({ macro_sql }) => macro_sql)].join('\n;\n')
            : undefined,
        failuresTable: kind === 'test' && entry.relation_name ? readRelation(entry, dialect) : undefined,
        ...(kind === 'function' && readFunction(entry)),
        ...semantic.get(entry.unique_id),
      };
    }),
  );
  const unknown = all.filter(({ resource_type }) => !KINDS[resource_type]);
  return { graph, definitions: listDefinitions(manifest, library, all, unknown, path) };
}

function readHooks({ config, resource_type, raw_code = '' }: Entry): string[] {
  if (resource_type === 'operation') return [raw_code];
  const hooks = [config['pre-hook'], config['post-hook'], config.sql_header].flat().filter(Boolean);
  return hooks.map((hook) => String(meta.parse(hook).sql ?? hook));
}

/** A function's body is an expression, so the columns that it reads are found by name. */
function readFunction({ raw_code = '', depends_on }: Entry): Partial<Node> {
  const expressions = Object.fromEntries(depends_on.nodes.map((id) => [id, [raw_code]]));
  return { sql: undefined, template: raw_code, expressions };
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
  const { resource_type, maturity } = entry;
  const type =
    KINDS[resource_type] === 'exposure' && resource_type !== 'exposure' ? resource_type : entry.type;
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

/** Settings that are not under `config`. */
const PROPERTIES = ['latest_version', 'time_spine', 'external', 'loaded_at_query', 'arguments', 'returns'];

function readSettings(entry: Entry) {
  const properties = PROPERTIES.flatMap((key) =>
    entry[key] ? [[key, withoutDescriptions(entry[key])]] : [],
  );
  return [...Object.entries(entry.config).filter(([key]) => !DESCRIPTIVE.includes(key)), ...properties];
}

/** dbt attaches no source to its tests, and `relationships` depends on two. */
function findTestedSource({ test_metadata, depends_on }: Entry): string | undefined {
  const [, source, table] = /source\('(.+?)', '(.+?)'\)/.exec(String(test_metadata?.kwargs.model)) ?? [];
  return depends_on.nodes.find((id) => id.endsWith(`.${source}.${table}`));
}

function readFailureCondition({ config }: Entry): string {
  return `${names.parse(config.fail_calc)[0] ?? 'count(*)'} ${names.parse(config.error_if)[0] ?? '!= 0'}`;
}

const strictTestSchema = z.object({
  severity: z
    .string()
    .regex(/^error$/i)
    .optional(),
  error_if: z
    .string()
    .regex(/^\s*(!=\s*0|<>\s*0|>\s*0|>=\s*1)\s*$/)
    .optional(),
});

function readRules(
  entry: Entry,
  macros: unknown[],
): Pick<Node, 'test' | 'isLenient' | 'guards' | 'settings'> {
  const { config, test_metadata, freshness, loaded_at_field, constraints } = entry;
  const { model: _model, column_name: _column, ...args } = test_metadata?.kwargs ?? {};
  const isContracted = meta.parse(config.contract).enforced === true;
  const columns = Object.values(entry.columns);
  const contract = columns.map(({ name, data_type, constraints }) => [name, data_type, constraints]);
  const hasFreshness = /"count":\d/.test(JSON.stringify(freshness ?? null));
  const table = entry.attached_node ?? findTestedSource(entry);
  const assertion = [test_metadata?.name, args, readSettings(entry), macros];
  return {
    test: test_metadata
      ? {
          assertion: JSON.stringify(assertion),
          kind: test_metadata.name,
          parentColumn: names.parse(args.field)[0],
          subject: entry.attached_node ?? undefined,
          table,
          parent: entry.depends_on.nodes.find((id) => id !== table) ?? table,
          column: entry.column_name ?? undefined,
          values: Array.isArray(args.values) ? args.values.map(String) : undefined,
          isPartial: Boolean(config.where),
        }
      : undefined,
    isLenient: entry.resource_type === 'test' && !strictTestSchema.safeParse(config).success,
    guards:
      isContracted || hasFreshness
        ? JSON.stringify(isContracted ? [contract, constraints] : [freshness, loaded_at_field])
        : undefined,
    settings: JSON.stringify(readSettings(entry)),
  };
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
