import { existsSync } from 'node:fs';
import { cp, lstat, mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { HISTORY_DEPTH, pathspec } from '../../../agent-image/repo/repository.js';
import { type Git, openGit } from '../../../lib/util/git.js';
import { isNotUserCode } from '../../../orchestrator/config/discover.js';

export const MAIN = 'main';

const DATA_FILE = /\.(csv|tsv|parquet|json|jsonl|ndjson|xlsx)(\.gz|\.zst)?$/i;
const CODE_FILE = /\.(sql|ya?ml)$/i;

/** A private clone of the user's repository, with its history. */
export class CheckoutCopy {
  private constructor(
    readonly root: string,
    /** The project's folder, from the root. */
    private readonly path: string,
    /** The user's commit. */
    readonly base: string,
    readonly git: Git,
  ) {}

  static async clone(from: string, root: string, path: string, base: string): Promise<CheckoutCopy> {
    await cloneCommit(from, root, base);
    await copyDataFiles(from, root, await listUntracked(openGit(from), path));
    // midwatch may name a commit's author, so the drill's commits have an ordinary one.
    const env = Object.fromEntries(
      ['AUTHOR', 'COMMITTER'].flatMap((role) => [
        [`GIT_${role}_NAME`, 'A teammate'],
        [`GIT_${role}_EMAIL`, 'teammate@example.com'],
      ]),
    );
    return new CheckoutCopy(root, path, base, openGit(root, { env }));
  }

  /** The project's committed files, without links: writing to one could reach the user's own file. */
  async listFiles(): Promise<string[]> {
    const listed = await this.git('ls-files', '--stage', '-z', '--', pathspec(this.path));
    return listed.split('\0').flatMap((entry) => /^100\d+ [^\t]+\t(.*)/s.exec(entry)?.[1] ?? []);
  }

  async readCode(): Promise<Map<string, string>> {
    const code = new Map<string, string>();
    for (const file of await this.listFiles()) {
      if (CODE_FILE.test(file) && !isNotUserCode(file)) code.set(file, await this.read(file));
    }
    return code;
  }

  read(file: string): Promise<string> {
    return readFile(join(this.root, file), 'utf8');
  }

  /** Writes these files, commits them with any others that `paths` lists, and returns the commit. */
  async commit(subject: string, files: Record<string, string>, paths = Object.keys(files)): Promise<string> {
    for (const [file, text] of Object.entries(files)) await writeFile(join(this.root, file), text);
    await this.git('add', '--force', '--', ...paths.map(pathspec));
    await this.git('commit', '--allow-empty', '--message', subject);
    return (await this.git('rev-parse', 'HEAD')).trim();
  }

  async switchTo(branch: string, start = branch): Promise<void> {
    await this.git('checkout', '--force', '-B', branch, start, '--');
  }

  /** Saves the data files that differ from the user's commit: seeds with new rows, and files that git does not track. */
  async save(folder: string): Promise<void> {
    await rm(folder, { recursive: true, force: true });
    await mkdir(folder, { recursive: true });
    const files = [...(await this.listChanged()), ...(await listUntracked(this.git, this.path))];
    await copyDataFiles(this.root, folder, files);
  }

  /** Back to the user's commit and the saved data files, with no other branch. */
  async restore(folder: string): Promise<void> {
    await this.switchTo(MAIN, this.base);
    const branches = await this.git('for-each-ref', '--format=%(refname:short)', 'refs/heads');
    const others = branches.split('\n').filter((branch) => branch && branch !== MAIN);
    if (others.length > 0) await this.git('branch', '--delete', '--force', ...others);
    await cp(folder, this.root, { recursive: true });
    const changed = await this.listChanged();
    if (changed.length > 0) await this.commit('Add the latest rows', {}, changed);
  }

  private async listChanged(): Promise<string[]> {
    return (await this.git('diff', '--name-only', '-z', this.base, '--')).split('\0').filter(Boolean);
  }
}

/** With the submodules that the user has checked out. */
async function cloneCommit(from: string, to: string, commit: string): Promise<void> {
  await mkdir(to, { recursive: true });
  const git = openGit(to);
  await git('init');
  await git('fetch', '--no-tags', `--depth=${HISTORY_DEPTH}`, '--', from, commit);
  await git('checkout', '-B', MAIN, commit, '--');
  for (const entry of (await git('ls-files', '--stage', '-z')).split('\0')) {
    const [, pinned, path] = /^160000 (\w+) \d\t(.*)/s.exec(entry) ?? [];
    if (pinned && path && existsSync(join(from, path, '.git')))
      await cloneCommit(join(from, path), join(to, path), pinned);
  }
}

async function listUntracked(git: Git, path: string): Promise<string[]> {
  return (await git('ls-files', '--others', '-z', '--', pathspec(path))).split('\0');
}

async function copyDataFiles(from: string, to: string, files: string[]): Promise<void> {
  for (const file of files.filter((name) => DATA_FILE.test(name) && !isNotUserCode(name))) {
    if (!(await lstat(join(from, file)).catch(() => undefined))?.isFile()) continue;
    await mkdir(dirname(join(to, file)), { recursive: true });
    await cp(join(from, file), join(to, file));
  }
}
