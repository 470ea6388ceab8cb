// What recent commits changed in the files that can have caused a fault.
import { diffArrays } from 'diff';
import { type Commit, listRecentCommits } from '../../../proof/breaking-commit.js';
import type { Span } from '../../../sql/parser.js';
import type { Splice } from '../../../sql/tokens.js';
import type { FailureContext } from '../playbook.js';

const MAX_FILES = 12;
const MAX_COMMITS_PER_FILE = 8;
const MAX_CHANGED_TOKENS = 1500;
const SQL_TOKEN = /\{%-?\s*\w+\s*-?[%}]+|[\p{L}\p{N}_$]+|\S/gu;
/** A line's indentation is part of what it says. */
const YAML_TOKEN = /^[ \t]+(?=\S)|[\p{L}\p{N}_$]+|\S/gmu;

export const isYaml = (file: string) => /\.ya?ml$/i.test(file);
export const isSql = (file: string) => /\.sql$/i.test(file);

/** A run of tokens that differ. As a splice, it puts the old text back. */
export interface Change extends Splice {
  removed: string[];
  added: string[];
}

/** How a file differs from what it was before one commit. That includes later commits' changes. */
export interface Version {
  commit: Commit;
  before: string;
  changes: Change[];
}

export interface EditedFile {
  file: string;
  text: string;
  /** Newest first. */
  versions: Version[];
}

export function findChanges(file: string, before: string, text: string): Change[] {
  const [old = [], now = []] = [before, text].map((each) => [
    ...each.matchAll(isYaml(file) ? YAML_TOKEN : SQL_TOKEN),
  ]);
  const texts = (tokens: RegExpExecArray[]) => tokens.map(([token]) => token);
  const parts = diffArrays(texts(old), texts(now), { maxEditLength: MAX_CHANGED_TOKENS });
  if (!parts) return [{ start: 0, end: text.length, text: before, removed: texts(old), added: texts(now) }];
  /** From the end of the token before to the start of the token after. */
  const around = (tokens: RegExpExecArray[], from: number, to: number, length: number) => {
    const previous = tokens[from - 1];
    return { start: previous ? previous.index + previous[0].length : 0, end: tokens[to]?.index ?? length };
  };
  const changes: Change[] = [];
  let [oldFrom, oldTo, from, to] = [0, 0, 0, 0];
  for (const { added, removed, count } of [...parts, { added: false, removed: false, count: 0 }]) {
    if (added) to += count;
    else if (removed) oldTo += count;
    else {
      const was = around(old, oldFrom, oldTo, before.length);
      if (to > from || oldTo > oldFrom)
        changes.push({
          ...around(now, from, to, text.length),
          text: before.slice(was.start, was.end),
          removed: texts(old.slice(oldFrom, oldTo)),
          added: texts(now.slice(from, to)),
        });
      oldFrom = oldTo += count;
      from = to += count;
    }
  }
  return changes;
}

/** The latest commit of which this edit only undoes a part. */
export function findUndone({ file, text, versions }: EditedFile, edited: string): Commit | undefined {
  const measure = (from: string, to: string) =>
    findChanges(file, from, to).reduce((sum, { added, removed }) => sum + added.length + removed.length, 0);
  const size = measure(text, edited);
  return versions.find(({ before }) => measure(before, edited) + size === measure(before, text))?.commit;
}

/** The commit that wrote this part of a file, or else the latest that changed its line. */
export function findAuthor({ text, versions }: EditedFile, { start, end }: Span): Commit | undefined {
  const lineEnd = text.indexOf('\n', end);
  const line = { start: text.lastIndexOf('\n', start - 1) + 1, end: lineEnd < 0 ? text.length : lineEnd };
  const holds = (change: Change) => change.start <= start && end <= change.end;
  const isOnLine = (change: Change) => change.start < line.end && line.start < change.end;
  const find = (test: (change: Change) => boolean) => versions.find(({ changes }) => changes.some(test));
  return (find(holds) ?? find(isOnLine))?.commit;
}

/** Nearest to the fault first. */
export async function loadEditedFiles(context: FailureContext): Promise<EditedFile[]> {
  const { workspace, build, fault, error, revision } = context;
  const { graph, definitions = [] } = build;
  const commits = await listRecentCommits(workspace);
  const upstream = graph.upstream(fault.node ? [fault.node] : []).toReversed();
  const isCalled = (id: string) => upstream.some((node) => node.id === id);
  const macros = definitions.filter(({ callers }) => callers.some(isCalled));
  const near = [fault, ...upstream, ...macros].flatMap(({ file }) => file ?? []);
  // A definition or a setting in any other file matters if the error names it, or names no file.
  const edited = new Set(commits.flatMap(({ files }) => files));
  const others = [...edited].filter(
    (file) =>
      (isSql(file) || isYaml(file)) &&
      !graph.nodes.some((node) => node.file === file && node.kind === 'model'),
  );
  const found: EditedFile[] = [];
  for (const file of new Set([...near, ...others])) {
    if (found.length === MAX_FILES) break;
    const text = edited.has(file) ? await workspace.repository.read(revision, file) : undefined;
    if (text === undefined) continue;
    const versions: Version[] = [];
    for (const commit of commits.filter(({ files }) => files.includes(file)).slice(0, MAX_COMMITS_PER_FILE)) {
      const before = (await workspace.repository.read(commit.parent, file)) ?? '';
      const changes = isSql(file) || isYaml(file) ? findChanges(file, before, text) : [];
      versions.push({ commit, before, changes });
    }
    const isNamed = ({ added, removed }: Change) =>
      error.names.some((name) => added.includes(name) || removed.includes(name));
    if (near.includes(file) || !fault.file || versions.some(({ changes }) => changes.some(isNamed)))
      found.push({ file, text, versions });
  }
  return found;
}
