import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { isAbsolute, join, resolve } from 'node:path';
import { z } from 'zod';
import type { PipelineSettings, ProfileTarget } from '../../pipelines/dbt/profile.js';
import { ansiQuote, literal } from '../../sql/names.js';
import { toDatabase } from './duckdb-warehouse.js';
import type { Database } from './production-copy.js';
import { isCopiedSetting, needsNetwork } from './settings.js';

const settingsSchema = z.record(z.string(), z.unknown()).nullish();
const targetSchema = z.object({
  path: z.string().default(':memory:'),
  external_root: z.string().optional(),
  attach: z
    .array(z.object({ path: z.string(), alias: z.string().nullish(), type: z.string().nullish() }))
    .nullish(),
  extensions: z
    .array(z.union([z.string(), z.object({ name: z.string() }).transform(({ name }) => name)]))
    .nullish(),
  settings: settingsSchema,
  config_options: settingsSchema,
});

/** The files of a dbt profile's target, and those of its options that hold no secret. */
export function readTarget(
  { parse, render, refuse, unavailable, projectDir, schema }: ProfileTarget,
  { pipeline, without_data }: PipelineSettings,
) {
  const target = parse(targetSchema);
  // dbt resolves a relative path from the folder that it is run in, which is usually the project's.
  const folders = isAbsolute(pipeline.repo)
    ? [join(pipeline.repo, pipeline.path), pipeline.repo]
    : [projectDir];
  const findDatabase = (key: string, template: string): Database => {
    const path = render(key, template);
    if (path === ':memory:') return { name: 'memory' };
    if (/^\w{2,}:/.test(path)) refuse(`"${key}" is not a local file, so it cannot be copied to a sandbox.`);
    const candidates = folders.map((folder) => resolve(folder, path.replace(/^~(?=\/)/, homedir)));
    const found = candidates.find((file) => without_data || existsSync(file));
    return found
      ? toDatabase(found)
      : unavailable(
          `"${key}" points to ${candidates[0]}, which does not exist. Give the file with --warehouse.`,
        );
  };
  const attached = (target.attach ?? []).map(({ path, alias, type }) => {
    if (type && type !== 'duckdb')
      refuse(`"attach" holds a ${type} database, which cannot be copied to a sandbox.`);
    const database = findDatabase('attach', path);
    return { ...database, name: alias ? render('alias', alias) : database.name };
  });
  const options = { ...target.config_options, ...target.settings };
  const extensions = (target.extensions ?? []).filter((name) => !needsNetwork(name));
  const copied = Object.entries(options)
    .filter(([key]) => isCopiedSetting(key))
    .map(([key, value]) => [key, render(key, String(value))] as const);
  const settings = [
    ...extensions.map((name) => `load ${ansiQuote(name)}`),
    ...copied.map(([key, value]) => `set global ${key} = ${literal(value)}`),
  ];
  const main = pipeline.warehouse ? toDatabase(pipeline.warehouse) : findDatabase('path', target.path);
  const root = target.external_root;
  const extras = root ? { external_root: render('external_root', root) } : undefined;
  const setup = { main, attached, settings, hasSearchPath: 'file_search_path' in options };
  const profile = { extras, schema: render('schema', schema) };
  return { setup, profile, options: { extensions, settings: Object.fromEntries(copied) } };
}
