import type { Commit } from '../proof/breaking-commit.js';
import type { Revision } from '../repo/repository.js';
import type { Workspace } from '../workspace.js';

/** What a merged pull request changed on the base branch: the range `parent..id`. */
export type MergedChange = Pick<Commit, 'id' | 'parent' | 'files'>;

/** A merge or a squash adds one commit to the branch. A rebase adds each commit of the pull request. */
export async function findMergedChange(
  { repository, base, job }: Workspace,
  runId: string,
): Promise<MergedChange | undefined> {
  const { commit, subjects = [] } = job.spec.merge ?? {};
  const lines = async (...args: string[]) => (await repository.git(...args)).split('\n').filter(Boolean);
  const history = (await lines('log', '--first-parent', '--format=%H%x00%P%x00%s', base)).map((line) => {
    const [id = '', parents = '', subject] = line.split('\0');
    return { id, parents: parents.split(' ').filter(Boolean), subject };
  });
  async function findMergeCommit(): Promise<string | undefined> {
    const own = (await lines('log', '--format=%H', `--grep=^Midwatch-Run: ${runId}$`, base)).at(-1);
    const descendants = own ? [own, ...(await lines('rev-list', '--ancestry-path', `${own}..${base}`))] : [];
    return history.findLast(({ id }) => descendants.includes(id))?.id;
  }
  const id = commit ?? (await findMergeCommit());
  const at = history.findIndex((each) => each.id === id);
  const replayed = history.slice(at, at + subjects.length).toReversed();
  const isRebase = subjects.every(
    (subject, nth) => replayed[nth]?.subject === subject && replayed[nth].parents.length === 1,
  );
  const parent = at < 0 ? undefined : ((isRebase && replayed[0]) || history[at])?.parents[0];
  return id && parent ? { id, parent, files: await repository.changedFiles(parent, id) } : undefined;
}

/** Reverts the change on the base, keeping later commits. On a conflict, returns the conflicting files. */
export async function revertChange(
  { repository, base }: Workspace,
  { id, parent, files }: MergedChange,
): Promise<Revision | string[]> {
  const edits = new Map<string, string | null>();
  const conflicts: string[] = [];
  for (const file of files) {
    const [before, after, now] = await Promise.all(
      [parent, id, base].map((version) => repository.read(version, file)),
    );
    if (now === before) continue;
    const isMergeable = before !== undefined && after !== undefined && now !== undefined;
    const text =
      now === after ? (before ?? null) : isMergeable ? await repository.merge(now, after, before) : undefined;
    if (text === undefined) conflicts.push(file);
    else edits.set(file, text);
  }
  return conflicts.length > 0 ? conflicts : repository.edit(base, edits);
}
