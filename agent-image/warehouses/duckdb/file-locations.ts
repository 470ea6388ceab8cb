// Resolves a path in a pipeline's SQL to production's files and to their copies in the sandbox. A statement is
// rewritten to read the copies, while its results still show production's paths.
import { existsSync } from 'node:fs';
import { mkdir, stat } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, isAbsolute, join, relative, resolve, sep } from 'node:path';
import { isAtLeastVersion } from '../../../lib/util/versions.js';
import { SandboxLimit } from '../../sandbox/warehouse.js';
import { type FileRead, findFileReads, unquoted } from '../../sql/file-uses.js';
import { literal } from '../../sql/names.js';
import { splice, type Splice, type Token } from '../../sql/tokens.js';
import { type Engine, IN_MEMORY, queryRows, withConnection } from './engine.js';

/** The readers that always give a file's path, and in which column. */
const PATH_COLUMNS: Record<string, string> = { glob: 'file', read_text: 'filename', read_blob: 'filename' };

export interface Folders {
  /** The run's checkout. */
  checkout: string;
  /** The project's folder in it, where SQL runs. */
  project: string;
  /** Copies of production's files are stored under it, at their own absolute paths. */
  copies: string;
  /** Production's checkout, if it is on this machine. */
  origin?: { root: string; tracked: () => Promise<Set<string>> };
}

export interface FileLocation {
  /** The sandbox reads `prefix` and `path` joined, and production reads `path`. */
  prefix: string;
  path: string;
  /** Each file, and where it must appear. One that git tracks comes from the run's checkout. */
  files: { from: string; to: string; isTracked: boolean }[];
}

export function isInside(path: string, folder: string): boolean {
  return (resolve(path) + sep).startsWith(folder + sep);
}

export function staysInCheckout(path: string, { checkout, project }: Folders): boolean {
  return !path.startsWith('~') && isInside(resolve(project, path), checkout);
}

/** `written` is a path or a glob. */
export async function locate(written: string, folders: Folders, engine: Engine): Promise<FileLocation> {
  const { checkout, project, copies, origin } = folders;
  const path = written.replace(/^~(?=\/)/, homedir);
  const staysInside = staysInCheckout(path, folders);
  if (isAbsolute(path) && staysInside) return { prefix: '', path, files: [] };

  const starts = isAbsolute(path) ? [''] : workingFolders(folders);
  const found = await Promise.all(starts.map((start) => listFiles(join(start, path), engine)));
  const firstFound = found.findIndex((files) => files.length > 0);
  const at = Math.max(firstFound, 0);
  const [start = '', matches = []] = [starts[at], found[at]];
  if (!origin && matches.length === 0) {
    const committed = staysInside ? await listFiles(join(project, path), engine) : [];
    if (committed.length === 0)
      throw new SandboxLimit(`${path} is not in git, and not on the machine that midwatch runs on.`);
  }

  if (!staysInside) {
    await mkdir(copies + start, { recursive: true });
    const files = matches.map((from) => ({ from, to: copies + from, isTracked: false }));
    return { prefix: start ? `${copies}${start}/` : copies, path, files };
  }
  const tracked = (matches.length > 0 && (await origin?.tracked())) || new Set();
  const files = matches.flatMap((match) => {
    const name = relative(origin?.root ?? '', match);
    const isTracked = tracked.has(name);
    const own = join(checkout, name);
    const to = join(project, relative(start, match));
    return isTracked && own === to ? [] : [{ from: isTracked ? own : match, to, isTracked }];
  });
  // Before 1.5, the lock compares a path as it is written with the folders that it allows.
  return { prefix: isAtLeastVersion(engine.version, '1.5') ? '' : `${project}/`, path, files };
}

/** Whether this path's folder is known to be missing in production. */
export function lacksFolder(path: string, folders: Folders): boolean {
  if (!folders.origin || path.startsWith('~')) return false;
  const starts = [folders.project, ...workingFolders(folders)];
  return !starts.some((start) => existsSync(dirname(resolve(start, path))));
}

/** In production, dbt is run from the project's folder, or else from the repository's. */
function workingFolders({ checkout, project, origin }: Folders): string[] {
  return origin ? [join(origin.root, relative(checkout, project)), origin.root] : [];
}

/** Follows DuckDB's own glob rules. A table format, such as Delta, names a folder. */
export async function listFiles(path: string, engine: Engine): Promise<string[]> {
  const entry = await stat(path).catch(() => undefined);
  const pattern = entry?.isDirectory() ? join(path, '**') : path;
  if (!/[*?[]/.test(pattern)) return entry ? [path] : [];
  const sql = `select file from glob(${literal(pattern)})`;
  return (await withConnection(engine, IN_MEMORY, (connection) => queryRows(connection, sql))).flat();
}

export function replacePath({ start, text }: Token, { prefix, path }: Omit<FileLocation, 'files'>): Splice {
  return { start, end: start + text.length, text: literal(prefix + path) };
}

/** The edits that point each file read at its copy in the sandbox. */
export function redirectReads(sql: string, locations: Map<string, FileLocation>): Splice[] {
  return findFileReads(sql).flatMap((read) => {
    const moved = read.paths.flatMap((token) => {
      const { prefix = '', path = unquoted(token) } = locations.get(unquoted(token)) ?? {};
      if (prefix + path === unquoted(token)) return [];
      return [{ prefix, path, ...replacePath(token, { prefix, path }) }];
    });
    const column = findPathColumn(sql, read);
    if (!column || moved.length === 0) return moved;
    const original = [...new Map(moved.flatMap(prefixPairs))].reduce(
      (text, [here, there]) => `replace(${text}, ${literal(here)}, ${literal(there)})`,
      column,
    );
    const { start, end } = read;
    const call = splice(sql.slice(0, end), moved).slice(start);
    return [{ start, end, text: `(select * replace (${original} as ${column}) from ${call})` }];
  });
}

export function findPathColumn(sql: string, { reader = '', start, end }: FileRead): string | undefined {
  return /\bfilename\s*:?=\s*'?(true|1)\b/i.test(sql.slice(start, end)) ? 'filename' : PATH_COLUMNS[reader];
}

/** Pairs of path prefixes: in the sandbox's results, and in production's. DuckDB 2 resolves each `..`. */
function prefixPairs({ prefix, path }: Omit<FileLocation, 'files'>): [string, string][] {
  const up = /^(\.\.\/)+/.exec(path)?.[0];
  const pairs: [string, string][] = [[prefix, '']];
  return up ? [...pairs, [join(prefix, up), up]] : pairs;
}
