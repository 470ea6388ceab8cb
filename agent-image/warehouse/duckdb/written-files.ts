import { mkdir } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { SandboxLimit, type Side } from '../warehouse.js';
import { isInside } from './file-locations.js';

/** The files that SQL writes, as dbt's `external` models do. They belong to a side, as its tables do. */
export class WrittenFiles {
  /** For each side: from the path that SQL gave to where it went. */
  private readonly places = new Map<Side, Map<string, string>>();
  private writes = 0;

  constructor(
    private readonly folder: string,
    private readonly project: string,
  ) {}

  /** A new place each time, since a view on another side may still read the last one. */
  async placeToWrite(path: string): Promise<string> {
    const file = join(this.folder, String(this.writes++), basename(path));
    await mkdir(dirname(file), { recursive: true });
    this.places.set('sandbox', new Map(this.places.get('sandbox')).set(resolve(this.project, path), file));
    return file;
  }

  /** For a path that the sandbox has written, or a glob under one. */
  placeToRead(path: string): string | undefined {
    const wanted = resolve(this.project, path);
    const targets = [...(this.places.get('sandbox') ?? [])];
    const found = targets.find(([target]) => isInside(wanted, target));
    const [start = '', ...rest] = wanted.split(/[*?[\]]/);
    const mayMatch = ([target]: [string, string]) =>
      target.startsWith(start) && target.endsWith(rest.at(-1) ?? '');
    if (!found && rest.length > 0 && targets.some(mayMatch))
      throw new SandboxLimit(
        `${path} may match files that the pipeline writes, and the sandbox keeps those apart.`,
      );
    return found && found[1] + wanted.slice(found[0].length);
  }

  has(path: string): boolean {
    return this.places.get('sandbox')?.has(resolve(this.project, path)) ?? false;
  }

  copySide(from: Side, to: Side): void {
    this.places.set(to, new Map(this.places.get(from)));
  }
}
