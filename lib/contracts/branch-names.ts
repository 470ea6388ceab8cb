/** The prefix of a run's branch. */
export const BRANCH_PREFIX = /^midwatch[/-]/;

/**
 * `branch`, or `midwatch-ID` when `midwatch/ID` would conflict with an existing branch, such as one named `midwatch`.
 * A name that an earlier attempt has used is kept.
 */
export function freeBranchName(branch: string, existing: string[]): string {
  const names = [branch, branch.replace(BRANCH_PREFIX, 'midwatch-')];
  // Some file systems ignore letter case, and git keeps a branch as a file.
  const isUnder = (name: string, other: string) => name.toLowerCase().startsWith(`${other.toLowerCase()}/`);
  const isFree = (name: string) => !existing.some((other) => isUnder(name, other) || isUnder(other, name));
  return names.find((name) => existing.includes(name)) ?? names.find(isFree) ?? branch;
}
