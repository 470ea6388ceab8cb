import { count } from '../../../lib/util/text.js';

const MAX_LINES = 100;

export function truncateLines(limit: number, lines: string[]): string[] {
  return lines.length > limit ? [...lines.slice(0, limit), `And ${lines.length - limit} more.`] : lines;
}

/** The files under a folder. If there are many, the deepest folders show only a file count. */
export function formatListing(files: Iterable<string>, folder: string): string {
  const prefix = folder === '.' ? '' : `${folder}/`;
  const paths = [...files].flatMap((file) =>
    file.startsWith(prefix) ? [file.slice(prefix.length).split('/')] : [],
  );
  const linesAt = (depth: number) => {
    const sizes = new Map<string, number>();
    for (const parts of paths) {
      const entry = prefix + parts.slice(0, depth).join('/') + (parts.length > depth ? '/' : '');
      sizes.set(entry, (sizes.get(entry) ?? 0) + 1);
    }
    return [...sizes].map(([entry, size]) =>
      entry.endsWith('/') ? `${entry} (${count(size, 'file')})` : entry,
    );
  };
  let depth = paths.reduce((deepest, { length }) => Math.max(deepest, length), 1);
  while (depth > 1 && linesAt(depth).length > MAX_LINES) depth--;
  return linesAt(depth).join('\n');
}
