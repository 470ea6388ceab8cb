// Rewrites a statement's paths to the sandbox's, while its results still show production's paths.
import { join } from 'node:path';
import { type FileRead, findFileReads, unquoted } from '../../sql/file-uses.js';
import { literal } from '../../sql/names.js';
import { splice, type Splice, type Token } from '../../sql/tokens.js';
import type { FileLocation } from './file-locations.js';

/** The readers that always give a file's path, and in which column. */
const PATH_COLUMNS: Record<string, string> = { glob: 'file', read_text: 'filename', read_blob: 'filename' };

export function replacePath({ start, text }: Token, { prefix, path }: Omit<FileLocation, 'files'>): Splice {
  return { start, end: start + text.length, text: literal(prefix + path) };
}

/** The edits that point each file read at its copy in the sandbox. */
export function redirectReads(sql: string, locations: Map<string, FileLocation>): Splice[] {
  return findFileReads(sql).flatMap((read) => {
    const moved = read.paths.flatMap((token) => {
      const { prefix = '', path = unquoted(token) } = locations.get(unquoted(token)) ?? {};
      return prefix + path === unquoted(token)
        ? []
        : [{ prefix, path, ...replacePath(token, { prefix, path }) }];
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
  return up
    ? [
        [prefix, ''],
        [join(prefix, up), up],
      ]
    : [[prefix, '']];
}
