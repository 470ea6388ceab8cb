import { isWithin } from '../../lib/util/paths.js';
import type { Build, Fault } from '../pipelines/pipeline.js';
import { pathspec, type Repository, type Revision } from '../repo/repository.js';
import type { Workspace } from '../workspace.js';

const RECENT_COMMITS = 30;
const MAX_SUSPECTS = 4;

export interface Commit {
  id: string;
  parent: string;
  author: string;
  subject: string;
  files: string[];
  /** The base's build without it, once that has been run. */
  buildWithout?: Build;
}

/** Its short id, subject and author. */
export function describeCommit({ id, author, subject }: Commit): string {
  return `${id.slice(0, 7)} ("${subject}", by ${author})`;
}

async function loadCommits({ repository, base }: Workspace, path: string, ...filters: string[]) {
  const options = [`-${RECENT_COMMITS}`, '--first-parent', '-m', '--no-renames', '--name-only'];
  const format = '--format=%x01%H%x00%P%x00%an%x00%s';
  const log = await repository.git('log', ...options, format, ...filters, base, '--', pathspec(path));
  return log.split('\u0001').flatMap((entry): Commit[] => {
    const [heading = '', ...files] = entry.split('\n').filter(Boolean);
    const [id = '', parents = '', author = '', subject = ''] = heading.split('\0');
    return parents ? [{ id, parent: parents.split(' ')[0] ?? '', author, subject, files }] : [];
  });
}

/** The latest commit that added this word to the file, or removed it. */
export async function findCommitThatWrote(
  workspace: Workspace,
  file: string,
  word: string,
): Promise<Commit | undefined> {
  const whole = `(^|[^[:alnum:]_])${word.replace(/[.[\\()*+?{|^$]/g, '\\$&')}([^[:alnum:]_]|$)`;
  return (await loadCommits(workspace, file, '--pickaxe-regex', '--regexp-ignore-case', `-S${whole}`))[0];
}

/** The latest commit that changed the file. */
export async function findLastCommitTo(workspace: Workspace, file: string): Promise<Commit | undefined> {
  return (await loadCommits(workspace, file))[0];
}

/** A commit that moves a submodule's pin changes the files inside, if both pinned commits were fetched. */
async function withMovedPins(repository: Repository, base: Revision, commit: Commit): Promise<Commit> {
  const moved = (await repository.submodules(base)).filter(({ path }) => commit.files.includes(path));
  if (moved.length === 0) return commit;
  const isInside = (path: string) => moved.some((submodule) => isWithin(path, submodule.path));
  const pins = [...(await repository.submodules(commit.parent)), ...(await repository.submodules(commit.id))];
  const isComparable = pins.every(({ path, isPresent }) => isPresent || !isInside(path));
  const inside = isComparable
    ? (await repository.changedFiles(commit.parent, commit.id)).filter(isInside)
    : [];
  return { ...commit, files: [...commit.files.filter((file) => !isInside(file)), ...inside] };
}

/** The recent commits that changed the project, newest first. */
export async function listRecentCommits(workspace: Workspace): Promise<Commit[]> {
  const { repository, base, job } = workspace;
  const commits: Commit[] = [];
  for (const commit of await loadCommits(workspace, job.spec.pipeline.path))
    commits.push(await withMovedPins(repository, base, commit));
  return commits;
}

/** The recent commits most likely to have caused a fault, likeliest first. */
export async function findSuspectCommits(
  workspace: Workspace,
  build: Build,
  fault: Fault,
): Promise<Commit[]> {
  const upstream = build.graph.upstream(fault.node ? [fault.node] : []).map(({ file }) => file);
  const isModel = (file: string) =>
    build.graph.nodes.some((node) => node.file === file && node.kind === 'model');
  const words = [...fault.error.matchAll(/['"]([\w.]{3,})['"]/g)].map(([, word = '']) => word.toLowerCase());

  const ranked = [];
  for (const commit of await listRecentCommits(workspace)) {
    const code = commit.files.filter((file) => /\.(sql|ya?ml|csv|py)$/i.test(file));
    // A macro or a setting can break any model. Another model can break only those downstream.
    const nearness = Math.max(
      0,
      ...code.map((file) => (file === fault.file ? 3 : upstream.includes(file) ? 2 : isModel(file) ? 0 : 1)),
    );
    if (nearness === 0) continue;
    const diff = await workspace.repository.diff(commit.parent, commit.id);
    const changed = (diff.toLowerCase().match(/^[+-].*/gm) ?? []).join('\n');
    ranked.push({ commit, rank: nearness + (words.some((word) => changed.includes(word)) ? 2 : 0) });
  }
  return ranked
    .sort((a, b) => b.rank - a.rank)
    .slice(0, MAX_SUSPECTS)
    .map(({ commit }) => commit);
}

export interface Reverted {
  revision: Revision;
  /** The files in which later edits conflict, and which went back whole to before the commit. */
  overwritten: string[];
}

/** Reverts one commit and keeps the later ones. */
export async function revertCommit(
  { repository }: Workspace,
  revision: Revision,
  { id, parent, files }: Commit,
): Promise<Reverted> {
  const edits = new Map<string, string | null>();
  const overwritten: string[] = [];
  for (const file of files) {
    const [before, after, now] = await Promise.all(
      [parent, id, revision].map((version) => repository.read(version, file)),
    );
    const isMergeable = before !== undefined && after !== undefined && now !== undefined;
    const text = isMergeable
      ? ((await repository.merge(now, after, before)) ?? (await mergeWords(repository, now, after, before)))
      : undefined;
    if (text === undefined && now !== after) overwritten.push(file);
    // A file that was not UTF-8 would lose characters.
    const isLossy = (text ?? before)?.includes('\uFFFD') && !now?.includes('\uFFFD');
    if (!isLossy) edits.set(file, text ?? before ?? null);
  }
  return { revision: await repository.edit(revision, edits), overwritten };
}

/** git finds a conflict between edits to neighbouring lines. With one word on each line, only neighbouring words conflict. */
async function mergeWords(repository: Repository, ours: string, ancestor: string, theirs: string) {
  const split = (text: string) =>
    (text.match(/\w+|[^]/gu) ?? []).map((word) => `${JSON.stringify(word)}\n`).join('');
  const merged = await repository.merge(split(ours), split(ancestor), split(theirs));
  return merged?.replace(/[^\n]*\n/g, (line) => String(JSON.parse(line)));
}
