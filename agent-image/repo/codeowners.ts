import { posix } from 'node:path';
import ignore from 'ignore';
import type { Git } from '../../lib/util/git.js';
import { withoutBom } from '../../lib/util/text.js';

const CODEOWNERS_FILES = ['.github/CODEOWNERS', 'CODEOWNERS', 'docs/CODEOWNERS'];
const HANDLE = /^@?([\w-]+(?:\/[\w.-]+)?)$/;
const OWNER = /^(@[\w-]+(\/[\w.-]+)?|[^@\s]+@[^@\s]+)$/;

/** The first CODEOWNERS at `base`, in the order that GitHub looks; empty when there is none. */
export async function readCodeowners(git: Git, base: string): Promise<string> {
  const present = (await git('ls-tree', '--name-only', base, '--', ...CODEOWNERS_FILES)).split('\n');
  const file = CODEOWNERS_FILES.find((name) => present.includes(name));
  return file ? git('cat-file', 'blob', `${base}:${file}`) : '';
}

/** A file's owners, as CODEOWNERS spells them. */
export function parseCodeowners(codeowners: string): (path: string | undefined) => string[] {
  const rules = withoutBom(codeowners).split('\n').flatMap(parseRule);
  return (path) => rules.findLast((rule) => path && rule.matches(path))?.owners ?? [];
}

/** `login` and `org/team` names. The API cannot request a review from an email address. */
export function chooseReviewers(
  owner: string | undefined,
  codeowners: string,
  paths: string[],
  affected: string[] = [],
): string[] {
  // A consumer's owner may be a plain name, such as Finance, that is also an unrelated user's login.
  const handles = affected.filter((name) => name.startsWith('@'));
  const owners = paths.flatMap(parseCodeowners(codeowners));
  const names = [owner ?? '', ...owners, ...handles];
  return [...new Set(names.flatMap((name) => HANDLE.exec(name)?.[1]?.toLowerCase() ?? []))];
}

/** No rule for a comment, or for a line that GitHub skips as invalid. */
function parseRule(line: string) {
  const [pattern, ...owners] = line.replace(/(^|\s)#[^]*/, '').match(/(?:\\ |\S)+/g) ?? [];
  if (!pattern || /^!|\[.*\]/.test(pattern) || !owners.every((owner) => OWNER.test(owner))) return [];
  const matcher = ignore({ ignorecase: false, allowRelativePaths: true }).add(pattern);
  // Unlike in .gitignore, `docs/*` does not reach into the folders of `docs`.
  const isTooDeep = (path: string) =>
    pattern.endsWith('/*') && path.includes('/') && matcher.ignores(posix.dirname(path));
  return [{ owners, matches: (path: string) => matcher.ignores(path) && !isTooDeep(path) }];
}
