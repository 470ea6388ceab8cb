// Every changed file is one whose effect the proof sees, or one that has none, or it is not checked.
import { posix } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { parseDocument } from 'yaml';
import { isWithin } from '../../../lib/util/paths.js';
import { isGlossaryFile } from '../../catalogs/glossary.js';
import { findFileReaders } from '../../pipelines/data-files.js';
import { isPipelineSqlFile } from '../../pipelines/sql-folder/run-folder.js';
import { parseYaml } from '../../repo/dbt-project.js';
import { isSecretFile } from '../../repo/repository.js';
import { words } from '../../sql/tokens.js';
import { type Fact, uncheckedFact } from '../evidence.js';
import { formatNames } from '../rollback-steps.js';
import { type Change, type ChangedFile, mentions, unseenFact } from './change.js';
import { findChangedKeys, projectFileFacts } from './project-file.js';

const MAX_NAMED = 5;
/** For people, or for tools that run no pipeline. */
const DOCUMENT =
  /\.(md|markdown|rst|adoc|png|jpe?g|gif|svg|ico|pdf|drawio)$|^(readme|licen[sc]e|notice|changelog|authors|codeowners)(\.txt)?$|^\.(gitignore|gitkeep|editorconfig|sqlfluff\w*|yamllint.*|prettier.*|pre-commit-config\.yaml|dbtignore)$/i;
const SETUP_FILE = /^(profiles|packages|package-lock|dependencies)\.yml$/;
/** The resources that a properties file can describe, and that midwatch compares. */
const PROPERTIES =
  words(`version models seeds snapshots sources exposures macros analyses data_tests unit_tests metrics
  semantic_models saved_queries functions groups anchors`);

const UNKNOWN = 'midwatch does not know what reads it';

/** `known` are the facts so far: a file that one of them names needs no other. */
export function fileFacts(change: Change, known: Fact[]): Fact[] {
  const facts: Fact[] = [];
  const groups = new Map<string, { paths: string[]; make: typeof unseenFact }>();
  const add = (path: string, why: string, make: typeof unseenFact = uncheckedFact) => {
    if (known.some(({ message }) => mentions(message, path))) return;
    groups.set(why, { make, paths: [...(groups.get(why)?.paths ?? []), path] });
  };
  const { workspace, before, after, builds, isCodeFile } = change;
  const project = posix.normalize(workspace.job.spec.pipeline.path).replace(/\/$/, '');
  const isDbt = workspace.pipeline.kind === 'dbt';
  const isDbtFile = (path: string) => isDbt && isCodeFile(path);
  const owners = [before, after].flatMap(({ graph, definitions = [] }) => [...graph.nodes, ...definitions]);
  const parsed = new Set(owners.map(({ file }) => file));
  const nodes = [...before.graph.nodes, ...after.graph.nodes];

  for (const file of change.files) {
    const { path } = file;
    const [name, inside] = [posix.basename(path), posix.relative(project, path)];
    const [reader] = findFileReaders(nodes, project, [path]).keys();
    if (reader) {
      if (!builds) add(path, `${reader.name} reads it, and no data was compared`);
    } else if (DOCUMENT.test(name) || isGlossaryFile(path) || isSameData(file)) continue;
    else if (isDbt && name === 'dbt_project.yml' && isDbtFile(path)) {
      const [was, now] = [file.before, file.after].map(parseYaml);
      if (isValidYaml(file.before)) facts.push(...projectFileFacts(change, path, was, now));
    } else if (isDbt && SETUP_FILE.test(inside))
      add(path, 'both sides were built with the same profile and packages');
    else if (isDbt && inside === 'selectors.yml') add(path, 'it decides what the jobs run');
    else if (isDbtFile(path) && /\.ya?ml$/.test(name)) {
      const keys = isValidYaml(file.before)
        ? findChangedKeys(parseYaml(file.before), parseYaml(file.after))
        : [];
      const unknown = keys.find((key) => !PROPERTIES.has(key));
      if (unknown) add(path, `midwatch does not know the key ${unknown}`);
    } else if (
      parsed.has(path) ||
      (isDbt
        ? isReadByDbt(change, file, project)
        : isPipelineSqlFile(project, path) ||
          (isCodeFile(path) && /\.sql$/i.test(path) && !isWithin(path, project)))
    )
      continue;
    else if (nodes.some(({ meta }) => JSON.stringify(meta?.queries ?? '').includes(JSON.stringify(inside))))
      continue;
    else if (isWithin(path, project) || isCodeFile(path)) {
      if (/(^|\/)\./.test(inside) && !isSecretFile(path)) add(path, 'it configures another tool', unseenFact);
      else add(path, UNKNOWN);
    } else if (
      nodes.some(({ script, template, hookCode }) =>
        [script, template, hookCode].some((code) => mentions(code, name)),
      )
    )
      add(path, 'the code names it, and may read it');
  }
  for (const [why, { paths, make }] of groups)
    facts.push(make(`The change to ${formatNames(paths, MAX_NAMED)} was not checked: ${why}.`));
  return facts;
}

/** A package's code and a unit test's rows show in the nodes. A base that does not parse has no nodes to tell by. */
function isReadByDbt({ isCodeFile, before }: Change, { path, after }: ChangedFile, project: string): boolean {
  if (!isCodeFile(path) || !/\.(sql|csv|py)$/.test(path)) return false;
  const isGone = after === undefined && before.graph.nodes.length === 0;
  return isGone || path.includes('/fixtures/') || !isWithin(path, project);
}

function isValidYaml(text = ''): boolean {
  return parseDocument(text, { uniqueKeys: false, logLevel: 'silent' }).errors.length === 0;
}

/** Only comments or layout differ. */
function isSameData({ path, before, after }: ChangedFile): boolean {
  if (!/\.(ya?ml|json)$/i.test(path) || !before || !after) return false;
  return isValidYaml(before) && isValidYaml(after) && isDeepStrictEqual(parseYaml(before), parseYaml(after));
}
