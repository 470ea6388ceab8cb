import { randomUUID } from 'node:crypto';
import { realpath, rm, writeFile } from 'node:fs/promises';
import { join, posix, sep } from 'node:path';
import { type Git, gitIn, mergedTree } from '../../lib/git.js';
import { handover, type Job } from '../job.js';

/** The id of a git tree or commit: one version of the whole repository. */
export type Revision = string;

/** Whole files by path from the repository's root. `null` deletes. */
export type Edits = ReadonlyMap<string, string | null>;

export const BASE_REF = 'refs/midwatch/base';
/** The change that is under review. */
export const HEAD_REF = 'refs/midwatch/head';
/** No checkout removes a file of this name, and so none removes its folder. */
export const KEEP_FILE = '.midwatch-keep';
const SYMLINK = '120000';

/** Files that tend to hold credentials. Neither the model nor a query gets to read them. */
export function isSecretFile(path: string): boolean {
  return /(^|\/)(profiles\.ya?ml|\.env[^/]*|\.netrc|id_(rsa|ed25519))$|\.(pem|key|p8|p12|tfvars|env)$/i.test(
    path,
  );
}

/** A path for git, in which `*` and `:` mean nothing. */
export function pathspec(path: string): string {
  return `:(literal)${path}`;
}

interface Entry {
  mode: string;
  size: number;
}

/**
 * The Job's copy of the repository. Files are read from and written to git's objects, so no path or link can
 * lead outside, and nothing that a build leaves on disk can end up in a patch.
 */
export class Repository {
  readonly git: Git;
  /** Where `checkOut` puts files. It holds no `.git`. */
  readonly tree: string;
  private readonly gitDir: string;
  private readonly listings = new Map<Revision, Map<string, Entry>>();

  constructor(private readonly job: Job) {
    ({ gitDir: this.gitDir, tree: this.tree } = handover(job.workDir));
    this.git = this.gitWith({});
  }

  async base(): Promise<Revision> {
    return (await this.git('rev-parse', BASE_REF)).trim();
  }

  async files(revision: Revision): Promise<Map<string, Entry>> {
    const known = this.listings.get(revision);
    if (known) return known;
    const listing = await this.git('ls-tree', '-r', '-z', '--long', '--full-tree', revision);
    const files = new Map<string, Entry>();
    for (const [, mode = '', size, path = ''] of listing.matchAll(/(\d+) blob \w+ +(\d+)\t([^\0]+)\0/g)) {
      files.set(path, { mode, size: Number(size) });
    }
    this.listings.set(revision, files);
    return files;
  }

  async read(revision: Revision, path: string): Promise<string | undefined> {
    const entry = (await this.files(revision)).get(path);
    return entry && entry.mode !== SYMLINK ? this.git('cat-file', 'blob', `${revision}:${path}`) : undefined;
  }

  async edit(revision: Revision, edits: Edits): Promise<Revision> {
    const scratch = join(this.gitDir, randomUUID());
    const git = this.gitWith({ GIT_INDEX_FILE: `${scratch}.index` });
    await git('read-tree', revision);
    for (const [path, text] of edits) {
      if (text === null) {
        await git('update-index', '--force-remove', '--', path);
        continue;
      }
      // Reading replaced such bytes, and writing the file back would lose them.
      if (text.includes('\uFFFD')) throw new Error(`${path} is not UTF-8, so it cannot be edited safely.`);
      await writeFile(scratch, text);
      const blob = (await git('hash-object', '-w', '--no-filters', scratch)).trim();
      const mode = (await this.files(revision)).get(path)?.mode ?? '100644';
      await git('update-index', '--add', '--cacheinfo', `${mode},${blob},${path}`);
    }
    return (await git('write-tree')).trim();
  }

  /** `ours` with the change from `ancestor` to `theirs`. `undefined` when the two collide. */
  async merge(ours: string, ancestor: string, theirs: string): Promise<string | undefined> {
    const files = [ours, ancestor, theirs].map((text) => ({ text, path: join(this.gitDir, randomUUID()) }));
    await Promise.all(files.map(({ path, text }) => writeFile(path, text)));
    return this.git('merge-file', '--stdout', ...files.map(({ path }) => path)).catch(() => undefined);
  }

  /** What merging the two commits would give. `undefined` when they conflict. */
  merged(ours: string, theirs: string): Promise<Revision | undefined> {
    return mergedTree(this.git, ours, theirs);
  }

  diff(from: Revision, to: Revision): Promise<string> {
    return this.git('diff', '--no-ext-diff', '--no-textconv', '--no-renames', '--text', from, to);
  }

  async changedFiles(from: Revision, to: Revision): Promise<string[]> {
    return (await this.git('diff', '--name-only', '--no-renames', '-z', from, to))
      .split('\0')
      .filter(Boolean);
  }

  /** Makes `tree` hold this revision and the folders in `keep`, without secret files or links that lead out. */
  async checkOut(revision: Revision, keep: string[] = []): Promise<void> {
    await this.git('read-tree', '--reset', '-u', revision);
    await this.git(
      'clean',
      '-ffdxq',
      `--exclude=${KEEP_FILE}`,
      ...keep.map((folder) => `--exclude=${posix.join('/', folder)}`),
    );
    const root = await realpath(this.tree);
    for (const [path, { mode }] of await this.files(revision)) {
      const file = join(root, path);
      const leadsOut = mode === SYMLINK && !(await realpath(file).catch(() => '')).startsWith(root + sep);
      if (leadsOut || isSecretFile(path)) await rm(file, { force: true });
    }
  }

  private gitWith(env: Record<string, string>): Git {
    const places = { GIT_DIR: this.gitDir, GIT_WORK_TREE: this.tree };
    return gitIn(this.tree, { env: { ...places, ...env }, signal: this.job.signal });
  }
}
