import { randomUUID } from 'node:crypto';
import { realpath, rm, writeFile } from 'node:fs/promises';
import { join, posix, sep } from 'node:path';
import { FullDisk } from '../../lib/util/full-disk.js';
import { type Git, type GitOptions, mergedTree, openGit, readBlobs } from '../../lib/util/git.js';
import { isWithin } from '../../lib/util/paths.js';
import { handover, type Job } from '../job.js';

/** The id of a git tree or commit: one version of the whole repository. */
export type Revision = string;

/** Whole files by path from the repository's root. `null` deletes. */
export type Edits = ReadonlyMap<string, string | null>;

export const BASE_REF = 'refs/midwatch/base';
/** The change that is under review. */
export const HEAD_REF = 'refs/midwatch/head';
/** Enough history to find a breaking commit, without the cost of all of it. */
export const HISTORY_DEPTH = 200;
/** No checkout removes a file of this name, and so none removes its folder. */
export const KEEP_FILE = '.midwatch-keep';
const SYMLINK = '120000';
const TREE_ENTRY = /(\d+) (blob|commit) (\w+) +(\S+)\t([^\0]+)\0/g;
/** How many files one git process gets: few enough for any system's limit on arguments. */
const BATCH = 200;
/** A larger file is read only when it is asked for. */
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

export interface Submodule {
  /** From the repository's root, as is `parent`: the submodule that holds this one, or `.`. */
  path: string;
  parent: string;
  commit: string;
  /** Its commit was fetched, so its files are among the revision's. */
  isPresent: boolean;
}

interface Listing {
  /** The revision, with each submodule that is present as an ordinary folder. */
  tree: Revision;
  files: Map<string, Entry>;
  /** Each comes before those that it holds. */
  submodules: Submodule[];
}

function inBatches<T>(items: T[]): T[][] {
  return Array.from({ length: Math.ceil(items.length / BATCH) }, (_, at) =>
    items.slice(at * BATCH, (at + 1) * BATCH),
  );
}

/**
 * The Job's copy of the repository. Files are read from and written to git's objects, so no path or link can
 * lead outside, and nothing that a build leaves on disk can end up in a patch. A revision's files include
 * those of its submodules, at the commits that it pins.
 */
export class Repository {
  readonly git: Git;
  /** Where `checkOut` puts files. It holds no `.git`. */
  readonly tree: string;
  private readonly gitDir: string;
  private readonly listings = new Map<Revision, Promise<Listing>>();
  private readonly contents = new Map<string, () => Promise<Buffer | undefined>>();

  constructor(private readonly job: Job) {
    ({ gitDir: this.gitDir, tree: this.tree } = handover(job.workDir));
    this.git = openGit(this.tree, this.gitOptions());
  }

  async base(): Promise<Revision> {
    return (await this.git('rev-parse', BASE_REF)).trim();
  }

  async files(revision: Revision): Promise<Map<string, Entry>> {
    return (await this.listing(revision)).files;
  }

  async submodules(revision: Revision): Promise<Submodule[]> {
    return (await this.listing(revision)).submodules;
  }

  /** What to give a git command in place of the revision, for it to see into submodules. */
  async withSubmodules(revision: Revision): Promise<Revision> {
    return (await this.listing(revision)).tree;
  }

  /** Where each symbolic link points, from the repository's root. */
  async links(revision: Revision): Promise<Map<string, string>> {
    const links = new Map<string, string>();
    for (const [path, { mode, blob }] of await this.files(revision)) {
      if (mode !== SYMLINK) continue;
      const target = await this.git('cat-file', 'blob', blob);
      links.set(path, posix.join(posix.dirname(path), target).replace(/\/$/, ''));
    }
    return links;
  }

  async read(revision: Revision, path: string): Promise<string | undefined> {
    const files = await this.files(revision);
    const entry = files.get(path);
    if (!entry || entry.mode === SYMLINK) return undefined;
    if (entry.size > SMALL_BYTES) return this.git('cat-file', 'blob', entry.blob);
    if (!this.contents.has(entry.blob)) this.readFrom(entry, [...files.values()]);
    return (await this.contents.get(entry.blob)?.())?.toString();
  }

  /** The bytes of those of these files that are not links. */
  async bytes(revision: Revision, paths: string[]): Promise<Map<string, Buffer>> {
    const files = await this.files(revision);
    const entries = paths.flatMap((path) => {
      const entry = files.get(path);
      return entry && entry.mode !== SYMLINK ? [{ path, blob: entry.blob }] : [];
    });
    this.load(entries.flatMap(({ blob }) => (this.contents.has(blob) ? [] : [blob])));
    const found = new Map<string, Buffer>();
    for (const { path, blob } of entries) found.set(path, (await this.contents.get(blob)?.()) ?? Buffer.of());
    return found;
  }

  /** Any file can be edited for a candidate. The patch rules refuse one that is in a submodule, or is not UTF-8. */
  async edit(revision: Revision, edits: Edits): Promise<Revision> {
    const scratch = join(this.gitDir, randomUUID());
    const git = await this.withOwnIndex(revision);
    for (const submodule of await this.submodules(revision)) {
      if (submodule.parent === '.' && [...edits.keys()].some((path) => isWithin(path, submodule.path)))
        await this.makeFolder(git, submodule);
    }
    const removed = [...edits].flatMap(([path, text]) => (text === null ? [path] : []));
    for (const paths of inBatches(removed)) await git('update-index', '--force-remove', '--', ...paths);
    const written = [...edits].flatMap(([path, text]) => (text === null ? [] : [{ path, text }]));
    const files = await this.files(revision);
    for (const batch of inBatches(written)) {
      for (const [at, { text }] of batch.entries()) await writeFile(`${scratch}.${at}`, text);
      const copies = batch.map((_, at) => `${scratch}.${at}`);
      const blobs = (await git('hash-object', '-w', '--no-filters', ...copies)).split('\n');
      const entries = batch.map(
        ({ path }, at) => `${files.get(path)?.mode ?? '100644'},${blobs[at]},${path}`,
      );
      await git('update-index', '--add', ...entries.flatMap((entry) => ['--cacheinfo', entry]));
    }
    return (await git('write-tree')).trim();
  }

  /** `ours` with the change from `ancestor` to `theirs`. `undefined` when the two conflict. */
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

  /** `git diff` with these arguments, which also shows what changed inside submodules. */
  async compare(from: Revision, to: Revision, options: string[], paths: string[] = []): Promise<string> {
    const trees = await Promise.all([from, to].map((revision) => this.withSubmodules(revision)));
    return this.git('diff', '--no-renames', '--ignore-submodules=none', ...options, ...trees, '--', ...paths);
  }

  diff(from: Revision, to: Revision): Promise<string> {
    return this.compare(from, to, ['--no-ext-diff', '--no-textconv', '--text']);
  }

  async changedFiles(from: Revision, to: Revision): Promise<string[]> {
    return (await this.compare(from, to, ['--name-only', '-z'])).split('\0').filter(Boolean);
  }

  /** Makes `tree` hold this revision and the folders in `keep`, without secret files or links that point outside. */
  async checkOut(revision: Revision, keep: string[] = []): Promise<void> {
    await this.git('read-tree', '--reset', '-u', await this.withSubmodules(revision));
    const kept = [KEEP_FILE, ...keep.map((folder) => posix.join('/', folder))];
    await this.git('clean', '-ffdxq', ...kept.map((pattern) => `--exclude=${pattern}`));
    const root = await realpath(this.tree);
    for (const [path, { mode }] of await this.files(revision)) {
      const file = join(root, path);
      const pointsOutside =
        mode === SYMLINK && !(await realpath(file).catch(() => '')).startsWith(root + sep);
      if (pointsOutside || isSecretFile(path)) await rm(file, { force: true });
    }
  }

  private listing(revision: Revision): Promise<Listing> {
    const listing = this.listings.get(revision) ?? this.list(revision);
    this.listings.set(revision, listing);
    return listing;
  }

  private async list(revision: Revision): Promise<Listing> {
    const listing = await this.git('ls-tree', '-r', '-z', '--long', '--full-tree', revision);
    const files = new Map<string, Entry>();
    const pins = new Map<string, string>();
    for (const [, mode = '', kind, id = '', size, path = ''] of listing.matchAll(TREE_ENTRY)) {
      if (kind === 'blob') files.set(path, { mode, blob: id, size: Number(size) });
      else pins.set(path, id);
    }
    if (pins.size === 0) return { tree: revision, files, submodules: [] };

    const git = await this.withOwnIndex(revision);
    const submodules: Submodule[] = [];
    for (const [path, commit] of pins) {
      // git also refuses to read a tree with a path such as `..` or `.git`.
      const inner = await this.withOwnIndex(commit).then(
        () => this.listing(commit),
        (error: unknown) => {
          this.job.signal.throwIfAborted();
          if (error instanceof FullDisk) throw error;
        },
      );
      const submodule = { path, parent: '.', commit, isPresent: inner !== undefined };
      submodules.push(submodule);
      if (!inner) continue;
      await this.makeFolder(git, submodule);
      for (const [file, entry] of inner.files) files.set(`${path}/${file}`, entry);
      for (const each of inner.submodules)
        submodules.push({ ...each, path: `${path}/${each.path}`, parent: posix.join(path, each.parent) });
    }
    return { tree: (await git('write-tree')).trim(), files, submodules };
  }

  /** git, with an index of its own that holds the revision. */
  private async withOwnIndex(revision: Revision): Promise<Git> {
    const index = join(this.gitDir, `${randomUUID()}.index`);
    const git = openGit(this.tree, this.gitOptions({ GIT_INDEX_FILE: index }));
    await git('read-tree', revision);
    return git;
  }

  /** Replaces a submodule in the index with its files. */
  private async makeFolder(git: Git, { path, commit, isPresent }: Submodule): Promise<void> {
    await git('update-index', '--force-remove', '--', path);
    if (isPresent) await git('read-tree', `--prefix=${path}/`, await this.withSubmodules(commit));
  }

  /** Also reads the files that follow, so that going through a commit of thousands takes few processes. */
  private readFrom(first: Entry, entries: Entry[]): void {
    const blobs = entries
      .slice(entries.indexOf(first))
      .flatMap(({ blob, size }) => (size <= SMALL_BYTES && !this.contents.has(blob) ? [blob] : []))
      .slice(0, BATCH);
    this.load(blobs);
  }

  private load(blobs: string[]): void {
    if (blobs.length === 0) return;
    const contents = readBlobs(this.tree, blobs, this.gitOptions());
    for (const [at, blob] of blobs.entries()) this.contents.set(blob, async () => (await contents)[at]);
  }

  private gitOptions(env: Record<string, string> = {}): GitOptions {
    return { env: { GIT_DIR: this.gitDir, GIT_WORK_TREE: this.tree, ...env }, signal: this.job.signal };
  }
}
