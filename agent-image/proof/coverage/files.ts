// Every changed file is one whose effect the proof sees, or one that has none, or it is not checked.
import { posix } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { parseDocument } from 'yaml';
import { isWithin } from '../../../lib/util/paths.js';
import { isGlossaryFile } from '../../catalogs/glossary.js';
import { findFileReaders } from '../../pipelines/data-files.js';
import type { Node } from '../../pipelines/graph.js';
import { isPipelineSqlFile } from '../../pipelines/sql-folder/run-folder.js';
import { parseYaml } from '../../repo/dbt-project.js';
import { isSecretFile } from '../../repo/repository.js';
import { words } from '../../sql/tokens.js';
import { type Fact, uncheckedFact } from '../evidence.js';
import { formatNames } from '../rollback-steps.js';
import { type Change, type ChangedFile, findOldTables, mentions, unseenFact } from './change.js';
import { findChangedKeys, projectFileFacts } from './project-file.js';

const MAX_NAMED = 5;
/** For people, or for tools that run no pipeline. */
const DOCUMENT =
  /\.(md|markdown|rst|adoc|png|jpe?g|gif|svg|ico|pdf|drawio)$|^(readme|licen[sc]e|notice|changelog|authors|codeowners)(\.txt)?$|^\.(gitignore|gitkeep|editorconfig|sqlfluff\w*|yamllint.*|prettier.*|pre-commit-config\.yaml|dbtignore)$/i;
const PACKAGE_LIST = /^(packages|package-lock|dependencies)\.yml$/;
/** The resources that a properties file can describe, and that midwatch compares. */
const PROPERTIES =
  words(`version models seeds snapshots sources exposures macros analyses data_tests unit_tests metrics
  semantic_models saved_queries functions groups anchors`);

/** Why a file was not checked. */
interface Gap {
  why: string;
  altersValues: boolean;
}

const gap = (why: string, altersValues = true): Gap => ({ why, altersValues });

/** `known` are the facts so far: a file that one of them names needs no other. */
export function fileFacts(change: Change, known: Fact[]): Fact[] {
  const { before, after, project, files } = change;
  const nodes = [...before.graph.nodes, ...after.graph.nodes];
  const readers = [
    ...findFileReaders(
      nodes,
      project,
      files.map(({ path }) => path),
    ),
  ];
  const facts: Fact[] = [];
  const gaps = new Map<string, Gap & { paths: string[] }>();
  for (const file of files) {
    const { path } = file;
    const own = readers.flatMap(([node, paths]) => (paths.includes(path) ? node : []));
    if (own.length === 0 && (DOCUMENT.test(posix.basename(path)) || isGlossaryFile(path) || isSameData(file)))
      continue;
    if (isProjectFile(change, path)) {
      if (isValidYaml(file.before))
        facts.push(...projectFileFacts(change, path, parseYaml(file.before), parseYaml(file.after)));
      continue;
    }
    const found = own.length > 0 ? judgeDataFile(change, own) : judgeFile(change, file, nodes);
    if (found && !known.some(({ message }) => mentions(message, path)))
      gaps.set(found.why, { ...found, paths: [...(gaps.get(found.why)?.paths ?? []), path] });
  }
  for (const { why, paths, altersValues } of gaps.values()) {
    const message = `The change to ${formatNames(paths, MAX_NAMED)} was not checked: ${why}.`;
    facts.push((altersValues ? uncheckedFact : unseenFact)(message));
  }
  return facts;
}

function isProjectFile({ workspace, isCodeFile }: Change, path: string): boolean {
  return workspace.pipeline.kind === 'dbt' && posix.basename(path) === 'dbt_project.yml' && isCodeFile(path);
}

function judgeDataFile(change: Change, readers: Node[]): Gap | undefined {
  const missed = findOldTables(change, readers).find(({ id }) => !change.compared.has(id));
  return missed && gap(`${missed.name} depends on it, and was not compared`);
}

function judgeFile(change: Change, file: ChangedFile, nodes: Node[]): Gap | undefined {
  const { workspace, project, isCodeFile } = change;
  const { path } = file;
  const [name, inside] = [posix.basename(path), posix.relative(project, path)];
  if (workspace.pipeline.kind === 'dbt') {
    const isProfile = name === 'profiles.yml' && isWithin(project, posix.dirname(path));
    if (isProfile || PACKAGE_LIST.test(inside))
      return gap('both sides were built with the same profile and packages');
    if (inside === 'selectors.yml') return gap('it decides what the jobs run');
    if (isCodeFile(path) && /\.ya?ml$/.test(name)) {
      const keys = isValidYaml(file.before)
        ? findChangedKeys(parseYaml(file.before), parseYaml(file.after))
        : [];
      const unknown = keys.find((key) => !PROPERTIES.has(key));
      return unknown === undefined ? undefined : gap(`midwatch does not know the key ${unknown}`);
    }
  }
  if (isPipelineCode(change, file)) return undefined;
  if (nodes.some(({ meta }) => JSON.stringify(meta?.queries ?? '').includes(JSON.stringify(inside))))
    return undefined;
  if (isWithin(path, project) || isCodeFile(path)) {
    const isHidden = /(^|\/)\.(?!\.)/.test(inside) && !isSecretFile(path);
    return isHidden ? gap('it configures another tool', false) : gap('midwatch does not know what reads it');
  }
  const isNamed = nodes.some(({ script, template, hookCode }) =>
    mentions([script, template, hookCode].join(), name),
  );
  return isNamed ? gap('the code names it, and may read it') : undefined;
}

/** Whether the file shows in the nodes or the definitions, which are judged by themselves. */
function isPipelineCode(change: Change, { path, after: text }: ChangedFile): boolean {
  const { workspace, project, before, after, isCodeFile, isIncludedFile } = change;
  if (workspace.pipeline.kind !== 'dbt')
    return isPipelineSqlFile(project, path) || (isIncludedFile(path) && /\.sql$/i.test(path));
  const parts = [before, after].flatMap(({ graph, definitions = [] }) => [...graph.nodes, ...definitions]);
  if (parts.some(({ file }) => file === path)) return true;
  // A base that does not parse has no nodes to tell by.
  const isGone = text === undefined && before.graph.nodes.length === 0;
  return (
    isCodeFile(path) &&
    /\.(sql|csv|py)$/.test(path) &&
    (isGone || isIncludedFile(path) || path.includes('/fixtures/'))
  );
}

function isValidYaml(text = ''): boolean {
  return parseDocument(text, { uniqueKeys: false, logLevel: 'silent' }).errors.length === 0;
}

/** Only comments or layout differ. */
function isSameData({ path, before, after }: ChangedFile): boolean {
  if (!/\.(ya?ml|json)$/i.test(path) || !before || !after) return false;
  return isValidYaml(before) && isValidYaml(after) && isDeepStrictEqual(parseYaml(before), parseYaml(after));
}
