import { posix } from 'node:path';
import { z } from 'zod';
import { parseTags } from '../../../sql/jinja-tags.js';
import { findTableCalls } from '../../../sql/table-calls.js';
import { outputNames } from '../analysis/lineage.js';
import type { ProjectFiles } from '../findings.js';
import { findUnreadableReason } from '../syntax/parse.js';
import { type Macro, parseDbtModel, parseMacros } from './dbt-model.js';
import { createRelation, type Model, type ProjectRelation, type ScannedProject } from './project.js';
import { declaredKeys, type Entry, fileSchema, parseYaml } from './schema-files.js';
import { ignoredRules, layersAlong, mergeLayers, parseConfigCalls } from './settings.js';

const folders = z.array(z.string()).nonempty().optional().catch(undefined);
const projectSchema = z.object({
  name: z.string().catch(''),
  'model-paths': folders,
  'source-paths': folders,
  'test-paths': folders,
  'seed-paths': folders,
  'snapshot-paths': folders,
  'packages-install-path': z.string().catch('dbt_packages'),
  models: z.unknown().optional(),
});

export function readDbtProject({ path, files, grammar }: ProjectFiles): ScannedProject {
  const projectFile = posix.join(path, 'dbt_project.yml');
  const errors: ScannedProject['errors'] = [];
  const ignores: ScannedProject['ignores'] = [];
  const yamlAt = (file: string) => {
    const read = parseYaml(files.get(file) ?? '');
    if (typeof read === 'string') errors.push({ file, reason: read });
    return typeof read === 'string' ? {} : read;
  };
  const project = projectSchema.parse(yamlAt(projectFile));
  const prefixes = (names: string[]) =>
    names.map((name) => posix.join(path, name.replaceAll('\\', '/'), '/').replace(/^\.\//, ''));
  const under = (file: string, within: string[]) => within.find((prefix) => file.startsWith(prefix));
  const modelPaths = prefixes(project['model-paths'] ?? project['source-paths'] ?? ['models']);
  const testPaths = prefixes(project['test-paths'] ?? ['tests']);
  const schemaPaths = [
    ...modelPaths,
    ...prefixes(project['seed-paths'] ?? ['seeds']),
    ...prefixes(project['snapshot-paths'] ?? ['snapshots']),
  ];
  const foreign = prefixes([project['packages-install-path'], 'dbt_modules', 'target']);
  const own = [...files.keys()].filter((file) => !under(file, foreign)).toSorted();

  const known = new Map<string, ProjectRelation>();
  const entries = new Map<string, Entry & { file: string }>();
  /** Each file's tokens, to find its `ref` and `source` calls. */
  const mentions: [reader: string, tokens: string[]][] = [];
  for (const file of own.filter((each) => /\.ya?ml$/i.test(each) && under(each, schemaPaths))) {
    const settings = yamlAt(file);
    const schema = fileSchema.parse(settings);
    const { exposures, semantic_models, metrics, snapshots } = settings;
    const outside = JSON.stringify([exposures, semantic_models, metrics, snapshots]);
    mentions.push([file, outside.replaceAll('\\"', "'").match(/'[\w-]*'|\w+|[(),=]/g) ?? []]);
    for (const entry of schema.models) entries.set(entry.name, { ...entry, file });
    for (const kind of ['seed', 'snapshot'] as const)
      for (const entry of schema[`${kind}s`]) {
        const spelling = `{{ ref('${entry.name}') }}`;
        known.set(entry.name, createRelation(entry.name, kind, { keys: declaredKeys(entry), spelling }));
      }
    for (const source of schema.sources)
      for (const table of source.tables) {
        const name = `${source.name}.${table.name}`.toLowerCase();
        const location = {
          database: source.database,
          schema: (source.schema ?? source.name).toLowerCase(),
          table: table.identifier ?? table.name.toLowerCase(),
        };
        const spelling = `{{ source('${source.name}', '${table.name}') }}`;
        known.set(name, createRelation(name, 'source', { keys: declaredKeys(table), location, spelling }));
      }
  }

  const models: ScannedProject['files'] = [];
  const macros = new Map<string, Macro>();
  const readers = new Map<string, ProjectRelation>();
  for (const file of own.filter((each) => /\.sql$/i.test(each))) {
    const text = files.get(file) ?? '';
    const tags = findUnreadableReason(text) ? [] : parseTags(text);
    const prefix = under(file, modelPaths);
    if (prefix !== undefined || !under(file, testPaths))
      mentions.push([file, tags.flatMap(({ tokens }) => tokens)]);
    for (const [name, macro] of parseMacros(text, tags)) macros.set(name, macro);
    if (prefix === undefined) continue;
    const steps = file.slice(prefix.length, -'.sql'.length).split('/');
    const written = steps.at(-1) ?? '';
    const name = written.toLowerCase();
    const entry = entries.get(name);
    const layers = [
      ...layersAlong(project.models, [project.name, ...steps]).map((layer) => ({ file: projectFile, layer })),
      ...(entry ? [{ meta: entry.meta }, entry.config].map((layer) => ({ file: entry.file, layer })) : []),
      ...parseConfigCalls(tags).map((layer) => ({ file, layer })),
    ];
    const config = mergeLayers(layers.map(({ layer }) => layer));
    if (config.enabled === false) continue;
    const ignored = layers.flatMap((each) =>
      ignoredRules(each.layer).map((rule) => ({ file: each.file, rule })),
    );
    ignores.push(...ignored);
    const word = (value: unknown) => (typeof value === 'string' ? value.toLowerCase() : undefined);
    const relation = createRelation(name, 'model', {
      keys: declaredKeys(entry),
      config,
      spelling: `{{ ref('${written}') }}`,
      materialized: word(config.materialized ?? 'view') ?? 'unknown',
      location: {
        database: word(config.database),
        schema: word(config.schema),
        table: word(config.alias) ?? name,
      },
    });
    const read = () => {
      const model = parseDbtModel({ file, text, relation, relations: known, grammar }, macros);
      return typeof model === 'string' ? model : [model];
    };
    relation.columns = once(() => modelColumns(read()));
    known.set(name, relation);
    readers.set(file, relation);
    models.push({ file, ignored: ignored.map(({ rule }) => rule), read });
  }

  if (own.every((file) => !under(file, modelPaths)) && errors.length === 0)
    errors.push({ file: projectFile, reason: `there are no models in ${modelPaths.join(' or ')}` });

  let hasComputedRefs = false;
  for (const [file, tokens] of mentions)
    for (const { by, name } of findTableCalls(tokens)) {
      hasComputedRefs ||= by === 'ref' && name === undefined;
      const [parent, reader] = [known.get(name?.toLowerCase() ?? ''), readers.get(file)];
      if (!parent || parent === reader || parent.readers.at(-1) === file) continue;
      parent.readers.push(file);
      reader?.parents.push(parent);
    }
  return {
    kind: 'dbt',
    files: models,
    relations: [...known.values()],
    testFolder: testPaths[0] ?? '',
    texts: files,
    hasComputedRefs,
    errors,
    ignores,
  };
}

function once<T>(work: () => T): () => T {
  let done: [T] | undefined;
  return () => (done ??= [work()])[0];
}

function modelColumns(read: Model[] | string): (string | undefined)[] | undefined {
  const [model] = typeof read === 'string' ? [] : read;
  // A loop or a branch may add columns.
  return model?.gaps.every(({ kind }) => kind !== 'unknown') ? outputNames(model.query) : undefined;
}
