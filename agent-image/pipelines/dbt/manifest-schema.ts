// The parts of dbt's manifest.json that midwatch reads.
import { z } from 'zod';

export const meta = z.record(z.string(), z.unknown()).catch({});
export const names = z.union([z.string().transform((name) => [name]), z.array(z.string())]).catch([]);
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

/** It keeps the other keys, since each kind of resource has its own. */
const entrySchema = z.looseObject({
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
  source_description: z.string().nullish(),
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
export type Entry = z.infer<typeof entrySchema>;

const entries = z.record(z.string(), entrySchema).default({});
const macroSchema = z.object({
  name: z.string().catch(''),
  package_name: z.string().catch(''),
  original_file_path: z.string().catch(''),
  macro_sql: z.string(),
  depends_on: dependencies,
});
export const manifestSchema = z.object({
  metadata: z.object({ project_name: z.string().nullish(), adapter_type: z.string().nullish() }),
  nodes: entries,
  sources: entries,
  exposures: entries,
  unit_tests: entries,
  semantic_models: entries,
  metrics: entries,
  saved_queries: entries,
  functions: entries,
  disabled: z.record(z.string(), z.array(entrySchema)).catch({}),
  macros: z.record(z.string(), macroSchema),
});
export type Manifest = z.infer<typeof manifestSchema>;

const DESCRIBES = /^(description|label|meta|metadata|config|unrendered_config)$/;

/** A part of the manifest without its descriptions and empty values. */
export function withoutDescriptions(value: unknown): unknown {
  return JSON.parse(
    JSON.stringify(value ?? null, (key, inner: unknown) =>
      key && (DESCRIBES.test(key) || inner === null) ? undefined : inner,
    ),
  );
}
