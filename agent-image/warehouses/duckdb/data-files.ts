// The files that a pipeline's SQL reads and writes. DuckDB cannot allow a folder for reading alone, so SQL never
// touches production's files: one outside git is copied on first use, and writes are redirected to the sandbox.
import { constants, existsSync } from 'node:fs';
import { copyFile, link, mkdir, realpath, rm, stat, symlink, utimes, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { errorMessage } from '../../../lib/util/errors.js';
import { orFullDisk } from '../../../lib/util/full-disk.js';
import { isSecretFile } from '../../repo/repository.js';
import { SandboxLimit, unlessSqlError } from '../../sandbox/warehouse.js';
import { findExportedFile, findFileReads, unquoted } from '../../sql/file-uses.js';
import { literal } from '../../sql/names.js';
import { splitStatements } from '../../sql/statements/index.js';
import { codeTokens, is, sourceText, type Splice, splice, type Token, tokenSpan } from '../../sql/tokens.js';
import { type Engine, IN_MEMORY, withConnection } from './engine.js';
import {
  type FileLocation,
  type Folders,
  lacksFolder,
  locate,
  redirectReads,
  replacePath,
  staysInCheckout,
} from './file-locations.js';
import { canAllowFolders } from './settings.js';
import { WrittenFiles } from './written-files.js';

/** A marker file. Each checkout deletes it along with the links to the copies, which must then be recreated. */
const LINKED = '.midwatch-linked';
const URL_SCHEME = /^[a-z][\w+.-]+:/i;

export class DataFiles {
  /** Set while the base commit's SQL runs. That SQL may read any file that it names. */
  isBase = false;
  readonly written: WrittenFiles;
  /** Folders that SQL wrote to but that production's checkout lacks. A wrapper script may create them. */
  readonly missingFolders = new Set<string>();
  private readonly folders: Folders;
  private readonly named = new Set<string>();
  private readonly provided = new Map<string, FileLocation>();

  constructor(
    private readonly engine: Engine,
    /** For the copies, and for what SQL writes. */
    readonly folder: string,
    { checkout, project = checkout, origin }: Pick<Folders, 'checkout'> & Partial<Folders>,
  ) {
    this.folders = { checkout, project, origin, copies: join(folder, 'copies') };
    this.written = new WrittenFiles(engine, join(folder, 'written'), project);
  }

  /** Grows whenever another path can be read. */
  get size(): number {
    return this.provided.size;
  }

  /** Lets any revision read the files that this SQL of the base commit names. */
  allow(sql: string): void {
    for (const path of findPaths(sql)) this.named.add(path);
    for (const output of splitStatements(sql, 'duckdb').map(findExportedFile))
      if (output) this.named.add(unquoted(output));
  }

  /** Copies the files that this SQL reads. A failure is reported later, by the statement that reads the file. */
  async prepare(sql: string): Promise<void> {
    for (const path of findPaths(sql)) await unlessSqlError(this.provide(path));
  }

  isReady(sql: string): boolean {
    return findPaths(sql).every((path) => this.provided.has(path) || this.written.has(path));
  }

  /** Whether production was searched for this path, as spelled in an error message. */
  hasSearched(path: string): boolean {
    return [...this.provided.values()].some((known) => known.path === path);
  }

  /** Rewrites the script's file paths to the sandbox's. */
  async rewrite(script: string): Promise<string> {
    await this.relink();
    this.written.unwritten.clear();
    if (!/'|\.\w+"/.test(script)) return script;
    const splices: Splice[] = [];
    for (const tokens of splitStatements(script, 'duckdb')) {
      splices.push({ ...tokenSpan(tokens), text: await this.rewriteStatement(sourceText(script, tokens)) });
    }
    return splice(script, splices);
  }

  /** Calls `define` with a production view's SQL, if its file paths had to be rewritten. Copies nothing. */
  async redefine(sql: string, define: (sql: string) => Promise<unknown>): Promise<void> {
    const locations = new Map<string, FileLocation>();
    for (const path of findPaths(sql)) {
      const location = await unlessSqlError(this.locate(path));
      if (!location) return;
      locations.set(path, location);
    }
    const redefined = splice(sql, redirectReads(sql, locations));
    if (redefined === sql) return;
    // DuckDB looks at a view's files when it creates the view.
    const files = [...locations.values()].flatMap((each) => each.files).filter(({ to }) => !existsSync(to));
    try {
      for (const { from, to } of files) await ensureFile(to, () => symlink(from, to));
      await define(redefined);
    } finally {
      await Promise.all(files.map(({ to }) => rm(to, { force: true })));
    }
  }

  /** Replaces the sandbox's paths in a message with production's. */
  toProductionNames(message: string): string {
    let text = this.written.toProductionNames(message);
    for (const { prefix, path } of this.provided.values())
      if (prefix) text = text.replaceAll(prefix + path, () => path);
    return text.replaceAll(this.folders.copies, '');
  }

  private async rewriteStatement(sql: string): Promise<string> {
    const tokens = codeTokens(sql, 'duckdb');
    if (this.isBase) this.allow(sql);
    const database = is(tokens[0], 'attach') && tokens.find(({ kind }) => kind === 'string');
    if (database && !/^(:memory:.*)?$/.test(unquoted(database)) && !this.findCommitted(unquoted(database))) {
      throw new SandboxLimit(
        `the sandbox cannot ATTACH ${database.text}. It copies only the databases under "attach" in a dbt profile.`,
      );
    }
    const paths = findPaths(sql);
    const seed =
      is(tokens[0], 'copy') && !canAllowFolders(this.engine.version) && this.findCommitted(paths[0]);
    const insert = seed && (await buildSeedInsert(this.engine, tokens, seed));
    if (insert) return insert;

    const locations = new Map<string, FileLocation>();
    for (const path of paths) locations.set(path, await this.resolveRead(path));
    const splices = redirectReads(sql, locations);
    const output = findExportedFile(tokens);
    if (output) {
      const options = tokens.slice(tokens.indexOf(output) + 1);
      splices.push(replacePath(output, await this.resolveWrite(unquoted(output), options)));
    }
    return splice(sql, splices);
  }

  private resolveRead(path: string): Promise<FileLocation> {
    return this.written.resolveRead(path, () => this.provide(path));
  }

  /** A write that adds to a folder must see the files that production has there. */
  private async resolveWrite(path: string, options: Token[]): Promise<FileLocation> {
    this.checkVersion(path);
    if (URL_SCHEME.test(path) || !this.named.has(path)) return this.written.resolveWrite(path);
    if (!this.written.has(dirname(path)) && lacksFolder(path, this.folders))
      this.missingFolders.add(dirname(path));
    const says = (...words: string[]) => options.some((token) => is(token, ...words));
    const addsToFolder = says('partition_by', 'per_thread_output', 'file_size_bytes') && !says('overwrite');
    const before = addsToFolder ? await unlessSqlError(this.resolveRead(path)) : undefined;
    return this.written.resolveWrite(path, before);
  }

  private async provide(path: string): Promise<FileLocation> {
    const known = this.provided.get(path);
    if (known) return known;
    const location = await this.locate(path);
    const outside = location.files.filter(({ isTracked, to }) => !isTracked && !existsSync(to));
    if (outside.length > 0) this.checkNamed(path);
    for (const { from } of outside) await this.copy(from);
    await this.link(location);
    this.provided.set(path, location);
    return location;
  }

  private async locate(path: string): Promise<FileLocation> {
    if (URL_SCHEME.test(path))
      throw new SandboxLimit(`the sandbox has no network, so it cannot read ${path.replace(/\?.*/, '')}.`);
    this.checkVersion(path);
    if (!staysInCheckout(path, this.folders)) this.checkNamed(path);
    return locate(path, this.folders, this.engine);
  }

  private checkNamed(path: string): void {
    if (this.named.has(path)) return;
    throw new SandboxLimit(
      `${path} is not in git, and the sandbox reads only the files that the base commit names.`,
    );
  }

  private checkVersion(path: string): void {
    if (canAllowFolders(this.engine.version)) return;
    throw new SandboxLimit(
      `DuckDB ${this.engine.version} cannot limit SQL to chosen files, so the sandbox blocks access to ${path}. Upgrade to DuckDB 1.2 or later.`,
    );
  }

  /** The checkout's file at this path, if there is one. */
  private findCommitted(path = '/'): string | undefined {
    const file = resolve(this.folders.project, path);
    return staysInCheckout(path, this.folders) && existsSync(file) ? file : undefined;
  }

  private async copy(file: string): Promise<void> {
    const copy = this.folders.copies + file;
    try {
      const real = await realpath(file);
      const entry = await stat(real);
      if (isSecretFile(real) || /^\/(proc|sys|dev)\//.test(real) || !entry.isFile())
        throw new Error('it is not a data file');
      await ensureFile(copy, () => copyFile(real, copy, constants.COPYFILE_FICLONE));
      await utimes(copy, entry.atime, entry.mtime);
    } catch (error) {
      const reason = await orFullDisk(error, this.folder);
      if (reason !== error) throw reason;
      throw new SandboxLimit(`${file} cannot be copied to the sandbox: ${errorMessage(error)}.`);
    }
  }

  private async link({ files }: FileLocation): Promise<void> {
    for (const { from, to, isTracked } of files) {
      const source = isTracked ? from : this.folders.copies + from;
      if (existsSync(source)) await ensureFile(to, () => link(source, to));
    }
  }

  async relink(): Promise<void> {
    const marker = join(this.folders.checkout, LINKED);
    if (this.provided.size === 0 || existsSync(marker)) return;
    for (const location of this.provided.values()) await this.link(location);
    await writeFile(marker, '', { flag: 'wx' });
  }
}

function findPaths(sql: string): string[] {
  return findFileReads(sql).flatMap(({ paths }) => paths.map(unquoted));
}

/** Creates a file unless it exists. */
async function ensureFile(file: string, make: () => Promise<void>): Promise<void> {
  if (existsSync(file)) return;
  await mkdir(dirname(file), { recursive: true });
  await make();
}

/**
 * `COPY table FROM file (options)` as an INSERT of values, for a DuckDB whose lock allows no file. A separate
 * connection reads the file. `undefined` unless the options are only words and strings.
 */
async function buildSeedInsert(engine: Engine, copy: Token[], file: string): Promise<string | undefined> {
  const from = copy.findIndex((token) => is(token, 'from'));
  const [table, options] = [copy.slice(1, from), copy.slice(from + 2)];
  if (!options.every(({ text }) => /^(\w+|'[^']*'|[()[\],])$/.test(text))) return undefined;
  const toSql = (tokens: Token[]) => tokens.map(({ text }) => text).join(' ');
  const delimiter = options.find((_, at) => is(options[at - 1], 'delimiter'))?.text ?? "','";
  const { rows } = await withConnection(engine, IN_MEMORY, async (connection) => {
    await connection.run(`
      create table seed as from read_csv(${literal(file)}, delim = ${delimiter}, header = true, all_varchar = true) limit 0;
      copy seed from ${literal(file)} ${toSql(options)}`);
    return connection.query('from seed', { rows: Number.MAX_SAFE_INTEGER - 1 });
  });
  const values = rows.map((row) => `(${row.map((cell) => (cell === null ? 'null' : literal(cell))).join()})`);
  return rows.length > 0 ? `insert into ${toSql(table)} values ${values.join()}` : 'select 0';
}
