import { randomUUID } from 'node:crypto';
import { realpath, rm, writeFile } from 'node:fs/promises';
import { join, posix, sep } from 'node:path';
import { type Git, gitIn, type GitOptions, mergedTree, readBlobs } from '../../lib/git.js';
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
/** How many files one git process gets: few enough for any system's limit on arguments. */
const BATCH = 200;
/** A larger file is read only when it is asked for, and is not kept. */
const SMALL_BYTES = 32_000;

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
  blob: string;
}

function inBatches<T>(items: T[]): T[][] {
  return Array.from({ length: Math.ceil(items.length / BATCH) }, (_, at) =>
    items.slice(at * BATCH, (at + 1) * BATCH),
  );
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
  private readonly listings = new Map<Revision, Promise<Map<string, Entry>>>();
  private readonly texts = new Map<string, () => Promise<string | undefined>>();

  constructor(private readonly job: Job) {
    ({ gitDir: this.gitDir, tree: this.tree } = handover(job.workDir));
    this.git = gitIn(this.tree, this.gitOptions());
  }

  async base(): Promise<Revision> {
    return (await this.git('rev-parse', BASE_REF)).trim();
  }

  files(revision: Revision): Promise<Map<string, Entry>> {
    const listing = this.listings.get(revision) ?? this.list(revision);
    this.listings.set(revision, listing);
    return listing;
  }

  async read(revision: Revision, path: string): Promise<string | undefined> {
    const files = await this.files(revision);
    const entry = files.get(path);
    if (!entry || entry.mode === SYMLINK) return undefined;
    if (entry.size > SMALL_BYTES) return this.git('cat-file', 'blob', entry.blob);
    if (!this.texts.has(entry.blob)) this.readFrom(entry, [...files.values()]);
    return this.texts.get(entry.blob)?.();
  }

  async edit(revision: Revision, edits: Edits): Promise<Revision> {
    const scratch = join(this.gitDir, randomUUID());
    const git = gitIn(this.tree, this.gitOptions({ GIT_INDEX_FILE: `${scratch}.index` }));
    await git('read-tree', revision);
    const removed = [...edits].flatMap(([path, text]) => (text === null ? [path] : []));
    for (const paths of inBatches(removed)) await git('update-index', '--force-remove', '--', ...paths);
    const written = [...edits].flatMap(([path, text]) => (text === null ? [] : [{ path, text }]));
    const files = await this.files(revision);
    for (const batch of inBatches(written)) {
      for (const [at, { path, text }] of batch.entries()) {
        // Reading replaced such bytes, and writing the file back would lose them.
        if (text.includes('\uFFFD')) throw new Error(`${path} is not UTF-8, so it cannot be edited safely.`);
        await writeFile(`${scratch}.${at}`, text);
      }
      const copies = batch.map((_, at) => `${scratch}.${at}`);
      const blobs = (await git('hash-object', '-w', '--no-filters', ...copies)).split('\n');
      const entries = batch.map(
        ({ path }, at) => `${files.get(path)?.mode ?? '100644'},${blobs[at]},${path}`,
      );
      await git('update-index', '--add', ...entries.flatMap((entry) => ['--cacheinfo', entry]));
    }
    return (await git('write-tree')).trim();
  }

  /** `ours` with the change from `ancestor` to `theirs`. `undefined` when the two collide. */
  async merge(ours: string, ancestor: string, theirs: string): Promise<string | undefined> {
    if (ours === ancestor) return theirs;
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

  private async list(revision: Revision): Promise<Map<string, Entry>> {
    const listing = await this.git('ls-tree', '-r', '-z', '--long', '--full-tree', revision);
    const entries = listing.matchAll(/(\d+) blob (\w+) +(\d+)\t([^\0]+)\0/g);
    return new Map(
      Array.from(entries, ([, mode = '', blob = '', size, path = '']) => [
        path,
        { mode, blob, size: Number(size) },
      ]),
    );
  }

  /** Also reads the files that follow, so that going through a commit of thousands takes few processes. */
  private readFrom(first: Entry, entries: Entry[]): void {
    const blobs = entries
      .slice(entries.indexOf(first))
      .flatMap(({ blob, size }) => (size <= SMALL_BYTES && !this.texts.has(blob) ? [blob] : []))
      .slice(0, BATCH);
    const texts = readBlobs(this.tree, blobs, this.gitOptions());
    for (const [at, blob] of blobs.entries()) this.texts.set(blob, async () => (await texts)[at]);
  }

  private gitOptions(env: Record<string, string> = {}): GitOptions {
    return { env: { GIT_DIR: this.gitDir, GIT_WORK_TREE: this.tree, ...env }, signal: this.job.signal };
  }
}
