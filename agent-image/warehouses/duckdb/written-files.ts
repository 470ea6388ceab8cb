import { constants } from 'node:fs';
import { copyFile, link, mkdir, rm } from 'node:fs/promises';
import { dirname, isAbsolute, join, relative, resolve } from 'node:path';
import { SandboxLimit, type Side } from '../../sandbox/warehouse.js';
import type { Engine } from './engine.js';
import { type FileLocation, isInside, listFiles } from './file-locations.js';

const FROM_FIRST_PATTERN = /[^/]*[*?[].*/s;

/**
 * The files that SQL writes, as dbt's `external` models do. They belong to a side, as its tables do. Each write goes
 * under a new root, at its own absolute path, since a view on another side may still read the last one.
 */
export class WrittenFiles {
  /** For each side: the root of each file or folder that was written, the oldest first. */
  private readonly roots = new Map<Side, Map<string, string>>();
  private rootCount = 0;
  /** The roots of the writes in the script that is about to run. */
  readonly unwritten = new Set<string>();

  constructor(
    private readonly engine: Engine,
    private readonly folder: string,
    private readonly project: string,
  ) {}

  /** `before` is where the sandbox has the folder that the write adds to. */
  async resolveWrite(path: string, before?: FileLocation): Promise<FileLocation> {
    const target = resolve(this.project, path);
    const root = await this.newRoot();
    await mkdir(dirname(root + target), { recursive: true });
    // Copies, since DuckDB overwrites a file in place.
    for (const [file, name] of before ? await this.listNamedFiles(before) : []) {
      await mkdir(dirname(join(root, target, name)), { recursive: true });
      await copyFile(file, join(root, target, name), constants.COPYFILE_FICLONE);
    }
    const others = this.written().filter(([other]) => !isInside(other, target));
    this.roots.set('sandbox', new Map([...others, [target, root]]));
    this.unwritten.add(root);
    return this.locationUnder(root, path);
  }

  /** `original` gives the files that are there when nothing has been written. */
  async resolveRead(path: string, original: () => Promise<FileLocation>): Promise<FileLocation> {
    const wanted = resolve(this.project, path);
    const start = resolve(wanted.replace(FROM_FIRST_PATTERN, ''));
    const written = this.written();
    const [, whole] = written.findLast(([target]) => isInside(start, target)) ?? [];
    const parts = written.filter(([target]) => target !== start && isInside(target, start));
    const under = whole ? this.locationUnder(whole, path) : await original();
    const layers = parts.map(([, root]) => this.locationUnder(root, path));
    const newer = (await Promise.all(layers.map((layer) => this.listNamedFiles(layer)))).flat();
    if (newer.length === 0) return under;

    const isReplaced = (name: string) => parts.some(([target]) => isInside(join(start, name), target));
    const older = (await this.listNamedFiles(under)).filter(([, name]) => !isReplaced(name));
    const root = await this.newRoot();
    for (const [file, name] of [...older, ...newer]) {
      const linked = join(root, start, name);
      await mkdir(dirname(linked), { recursive: true });
      await rm(linked, { force: true });
      await link(file, linked);
    }
    return this.locationUnder(root, path);
  }

  /** Whether everything that this path or glob can match was written in the sandbox. */
  has(path: string): boolean {
    return this.written().some(([target]) => isInside(resolve(this.project, path), target));
  }

  /** Removes the sandbox's roots from the paths in a message. */
  toProductionNames(message: string): string {
    const [first = '', ...rest] = message.split(`${this.folder}/`);
    const paths = rest.map((text) => text.replace(/^\d+/, ''));
    const inProject = `${this.project}/`;
    const shortened = paths.map((text) => (text.startsWith(inProject) ? text.slice(inProject.length) : text));
    return first + shortened.join('');
  }

  copySide(from: Side, to: Side): void {
    this.roots.set(to, new Map(this.roots.get(from)));
  }

  private written(): [target: string, root: string][] {
    return [...(this.roots.get('sandbox') ?? [])];
  }

  private async newRoot(): Promise<string> {
    const root = join(this.folder, String(this.rootCount++));
    // A relative path goes through it.
    await mkdir(root + this.project, { recursive: true });
    return root;
  }

  private locationUnder(root: string, path: string): FileLocation {
    return { prefix: isAbsolute(path) ? root : `${root}${this.project}/`, path, files: [] };
  }

  /** Each file, and its name below the folder or the glob's first pattern. */
  private async listNamedFiles({ prefix, path }: FileLocation): Promise<[file: string, name: string][]> {
    if ([...this.unwritten].some((root) => isInside(prefix, root)))
      throw new SandboxLimit(
        `the sandbox cannot list ${path} in the same hook or macro call that writes there.`,
      );
    const pattern = resolve(this.project, prefix + path);
    const start = pattern.replace(FROM_FIRST_PATTERN, '');
    return (await listFiles(pattern, this.engine)).map((file) => [file, relative(start, file)]);
  }
}
