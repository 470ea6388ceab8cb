// Candidates that complete a change which a commit made in one place, and not in another that needs it.
import { posix } from 'node:path';
import { isScalar, parseDocument, visit } from 'yaml';
import { listMaps } from '../../../pipelines/dbt/source-yaml.js';
import { renameFixtureColumn } from '../../../pipelines/dbt/unit-test-yaml.js';
import type { Node } from '../../../pipelines/graph.js';
import { type Commit, listRecentCommits } from '../../../proof/breaking-commit.js';
import { renameColumn } from '../../../sql/column-uses.js';
import { parseTags } from '../../../sql/jinja-tags.js';
import { sameName } from '../../../sql/names.js';
import type { Grammar } from '../../../sql/parser.js';
import { parseQueriesIn } from '../../../sql/query/parse-query.js';
import { findProviders } from '../../../sql/selects.js';
import { splice, type Splice } from '../../../sql/tokens.js';
import { type FailureContext, inlinedModels, tableNames } from '../playbook.js';
import type { Candidate } from './candidate.js';
import { groupedBy, inEveryBranch, passedThrough } from './completions.js';
import { type Change, type EditedFile, isSql, isYaml } from './edited-files.js';
import { splitWords } from './words.js';

export const FIXTURE_COLUMN = /Invalid column name: '([^']+)' in unit test fixture/;

/** A column that was added to a select list, but not to its GROUP BY, its subquery or the rest of its union. */
export function findCompletions(context: FailureContext, { file, text, versions }: EditedFile): Candidate[] {
  const { error, fault, grammar } = context;
  const { missingColumn: lost, ungroupedColumn: ungrouped } = error;
  return versions.flatMap(({ commit, before, changes }): Candidate[] => {
    const complete = (edited: string, what: string, more?: Partial<Candidate>) =>
      edited === text
        ? []
        : [
            {
              edits: new Map([[file, edited]]),
              commit,
              file,
              what,
              isFromHistory: true,
              isGuess: true,
              ...more,
            },
          ];
    const mentions = (name: string) =>
      changes.some(({ added, removed }) => [...added, ...removed].some((word) => sameName(word, name)));
    if (lost && fault.node && mentions(lost))
      return complete(
        passedThrough(text, grammar, lost, context.inputHas(fault.node, lost)),
        `a subquery that omits \`${lost}\``,
        { oldName: lost },
      );
    if (ungrouped && mentions(ungrouped))
      return complete(groupedBy(text, grammar, ungrouped), `a GROUP BY without \`${ungrouped}\``, {
        regroups: true,
      });
    if (!error.is('union_column_count')) return [];
    const old = new Set(before.split(/\r?\n/).map((line) => line.replace(/,\s*$/, '')));
    const union = inEveryBranch(text, grammar, (line) => !old.has(line.replace(/,\s*$/, '')));
    return complete(union.text, `\`${union.column}\` in only one branch of a union`);
  });
}

/** The name that a change puts in place of `old`, or gives it as an alias. */
function findNewName(text: string, { start, added, removed }: Change, old: string): string | undefined {
  const [first = '', second] = added;
  if (removed.length === 1 && added.length === 1 && sameName(removed[0] ?? '', old)) return first;
  const follows = sameName(
    /[\p{L}\p{N}_$]*$/u.exec(text.slice(Math.max(0, start - 200), start))?.[0] ?? '',
    old,
  );
  return follows && removed.length === 0 && added.length === 2 && sameName(first, 'as') ? second : undefined;
}

/** A column that a model renamed, and that its readers or its YAML still know by the old name. */
export async function findColumnRenames(
  context: FailureContext,
  { file, text, versions }: EditedFile,
): Promise<Candidate[]> {
  const { error, fault, build } = context;
  const old = error.missingColumn ?? FIXTURE_COLUMN.exec(fault.error)?.[1];
  const model = build.graph.nodes.find((node) => node.file === file && node.kind === 'model');
  if (!old || !model || !fault.node || fault.node.id === model.id) return [];
  const isAlias = ({ start, added }: Change) =>
    added.length === 2 || /\bas$/i.test(text.slice(Math.max(0, start - 3), start));
  const [rename] = versions.flatMap(({ commit, changes }) =>
    changes.filter(isAlias).flatMap((change) => {
      const name = findNewName(text, change, old);
      return name && splitWords(name)[0] === name ? { commit, name } : [];
    }),
  );
  if (!rename) return [];
  const { commit, name } = rename;
  const edits = await renameInReaders(context, model, old, name);
  const what = `the half-made rename of \`${old}\` to \`${name}\``;
  const did = `renamed \`${old}\` to \`${name}\``;
  return edits.size > 0 ? [{ edits, commit, file, what, did, oldName: old, isFromHistory: true }] : [];
}

/** A model reads the new name under the old one. YAML follows the new name, as far down as `select *` has passed it. */
async function renameInReaders(context: FailureContext, model: Node, old: string, name: string) {
  const { workspace, revision, fault, build, grammar } = context;
  const edits = new Map<string, string>();
  const read = async (file: string) => edits.get(file) ?? context.readFile(file);
  const edit = async (file: string, change: (text: string) => string) => {
    const before = await read(file);
    const after = change(before);
    if (after !== before) edits.set(file, after);
  };
  const below = build.graph.downstream([model]).filter(({ id }) => id !== model.id);
  const renamed = [model];
  for (const reader of below.filter(({ kind }) => kind === 'model')) {
    if (!passesOn(await context.readSql(reader), grammar, name, renamed.flatMap(tableNames))) continue;
    // The commit did not touch this model, so it did not mean to rename a column that people read from it.
    if (!build.graph.getChildren(reader).some(({ kind }) => kind === 'model')) return edits;
    renamed.push(reader);
  }

  const failed = fault.node ? inlinedModels(context, fault.node) : [];
  const children = renamed.flatMap((node) => build.graph.getChildren(node));
  for (const reader of below.filter(({ id }) => [...failed, ...children].some((node) => node.id === id))) {
    const stillHas = context.inputHas(reader, old, model);
    if (reader.file && isSql(reader.file))
      await edit(reader.file, (text) => renameColumn(text, grammar, old, name, stillHas));
  }
  const files = [...(await workspace.repository.files(revision)).keys()];
  for (const file of new Set(
    below.flatMap((node) => (node.kind === 'test' && node.file) || []).filter(isYaml),
  )) {
    await edit(file, (text) => renameInYaml(text, renamed, old, name));
    for (const { name: table } of renamed)
      for (const [path, text] of await renameFixtureColumn(
        { file, files, read },
        { table, old, name, grammar },
      ))
        edits.set(path, text);
  }
  return edits;
}

/** Whether `select *` takes this column from one of the tables to the query's result. */
export function passesOn(sql: string, grammar: Grammar, column: string, tables: string[]): boolean {
  const query = parseQueriesIn(sql, grammar).at(-1)?.query;
  const providers = query
    ? findProviders({ input: { kind: 'query', query }, columnAliases: [] }, column.toLowerCase())
    : [];
  return providers.some((parts) => parts !== true && tables.includes(parts.at(-1) ?? ''));
}

/** Renames the column where these models declare it, and where a relationship points at it. */
function renameInYaml(yaml: string, models: Node[], old: string, name: string): string {
  const splices: Splice[] = [];
  const rename = (node: unknown) => {
    if (isScalar(node) && node.range && sameName(String(node.value), old))
      splices.push({ start: node.range[0], end: node.range[1], text: name });
  };
  const isModel = (value: unknown) => models.some((model) => splitWords(String(value)).at(-1) === model.name);
  visit(parseDocument(yaml, { logLevel: 'silent' }), {
    Map(_, map) {
      if (isModel(map.get('name')) && !map.has('identifier'))
        for (const column of listMaps(map, 'columns')) rename(column.get('name', true));
      if (isModel(map.get('to')) && String(map.get('to')).includes('ref')) rename(map.get('field', true));
    },
    Pair: (_, { key }) => (String(key) === 'sources' ? visit.SKIP : undefined),
  });
  return splice(yaml, splices);
}

/** A model, a source or a macro that was renamed, and that other files still call by the old name. */
export async function findDefinitionRenames(
  context: FailureContext,
  files: EditedFile[],
): Promise<Candidate[]> {
  const { workspace, revision, error } = context;
  const { repository, job } = workspace;
  if (workspace.pipeline.kind !== 'dbt' || error.missingColumn || error.is('syntax')) return [];
  const renames: { commit: Commit; file: string; old: string; name: string }[] = [];
  for (const { file, text, versions } of files)
    for (const { commit, changes } of versions)
      for (const change of changes) {
        const isDefinition = /\b(macro|name:)$/.test(
          text.slice(Math.max(0, change.start - 10), change.start),
        );
        const [old = ''] = change.removed;
        const name = isDefinition && error.names.includes(old) && findNewName(text, change, old);
        if (name) renames.push({ commit, file, old, name });
      }
  const present = await repository.files(revision);
  const stem = (file: string) => posix.parse(file).name;
  for (const commit of await listRecentCommits(workspace)) {
    const gone = commit.files.find((file) => !present.has(file) && error.names.includes(stem(file)));
    const moves = gone
      ? await repository.git('diff', '-M', '--name-status', '--diff-filter=R', '-z', commit.parent, commit.id)
      : '';
    const paths = moves.split('\0');
    const file = gone && paths.includes(gone) && paths[paths.indexOf(gone) + 1];
    if (gone && file) renames.push({ commit, file, old: stem(gone), name: stem(file) });
  }

  const candidates: Candidate[] = [];
  for (const { commit, file, old, name } of renames) {
    const edits = new Map<string, string>();
    const listed = await repository
      .git('grep', '-lzwF', '-e', old, revision, '--', job.spec.pipeline.path)
      .catch(() => '');
    for (const caller of listed.split('\0').map((line) => line.slice(revision.length + 1))) {
      const text = isSql(caller) || isYaml(caller) ? await context.readFile(caller) : '';
      const renamed = renameCalls(caller, text, old, name, isYaml(file) ? 'source' : 'ref');
      if (renamed !== text) edits.set(caller, renamed);
    }
    const what = `the half-made rename of \`${old}\` to \`${name}\``;
    if (edits.size > 0)
      candidates.push({
        edits,
        commit,
        file,
        what,
        did: `renamed \`${old}\` to \`${name}\``,
        oldName: old,
        isFromHistory: true,
      });
  }
  return candidates;
}

function renameCalls(file: string, text: string, old: string, name: string, by: 'ref' | 'source'): string {
  const tags = parseTags(text);
  const splices = [...text.matchAll(/\w+/g)].flatMap(({ 0: word, index: start }) => {
    if (word !== old) return [];
    const [before, end] = [text.slice(Math.max(0, start - 200), start), start + word.length];
    const isArgument = /\b(ref|source)\s*\([^()]*['"]$/.exec(before)?.[1] === by;
    const isMacro = text[end] === '(' && tags.some((tag) => tag.start < start && start < tag.end);
    // The model's own entry holds its tests, which dbt would drop with only a warning.
    const section = isYaml(file)
      ? text
          .slice(0, start)
          .match(/^\w+(?=:)/gm)
          ?.at(-1)
      : undefined;
    const isEntry =
      by === 'ref' &&
      section !== 'sources' &&
      /^ {0,4}(- name|model): +['"]?$/.test(before.split('\n').at(-1) ?? '');
    return isArgument || isMacro || isEntry ? { start, end, text: name } : [];
  });
  return splice(text, splices);
}
