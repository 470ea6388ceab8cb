// The project's YAML files, with the position of each entry.
import { isMap, isNode, isScalar, isSeq, parseDocument, type YAMLMap } from 'yaml';
import type { Code } from '../project.js';
import type { TextFile } from './changes.js';
import type { Span } from './outline.js';

export interface Entry {
  /** The keys from the root down to its own. */
  keys: string[];
  /** The `name` of each mapping from the root down, such as a model's and then a column's. */
  owners: string[];
  key: Span;
  value: unknown;
  parent: YAMLMap;
}

export interface YamlFile extends TextFile {
  entries: Entry[];
}

/** Those that dbt reads as the project's settings or as the properties of its nodes. */
export function yamlFiles(code: Code): YamlFile[] {
  if (code.kind !== 'dbt') return [];
  const root = code.path === '.' ? '' : `${code.path}/`;
  const topFolder = (path: string) => path.slice(root.length).split('/')[0];
  const folders = new Set(['dbt_project.yml', ...code.models.map(({ file }) => topFolder(file))]);
  return [...code.files]
    .filter(([path]) => /\.ya?ml$/.test(path) && path.startsWith(root) && folders.has(topFolder(path)))
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([path, text]) => ({ path, text, entries: entriesOf(parseDocument(text).contents, [], []) }));
}

function entriesOf(node: unknown, above: string[], named: string[]): Entry[] {
  if (isSeq(node)) return node.items.flatMap((item) => entriesOf(item, above, named));
  if (!isMap(node)) return [];
  const name = node.get('name');
  const owners = typeof name === 'string' ? [...named, name] : named;
  return node.items.flatMap(({ key, value }) => {
    if (!isScalar(key)) return [];
    const keys = [...above, String(key.value)];
    return [{ keys, owners, key: spanOf(key), value, parent: node }, ...entriesOf(value, keys, owners)];
  });
}

/** A block's range runs to the start of the next line, so this ends at its last value. */
export function spanOf(node: unknown): Span {
  const [start = 0, end = 0] = (isNode(node) && node.range) || [];
  if (isSeq(node) && !node.flow) return { start, end: spanOf(node.items.at(-1)).end };
  if (isMap(node) && !node.flow) return { start, end: spanOf(node.items.at(-1)?.value).end };
  return { start, end };
}

/** The spaces that line up a new line with this offset. */
export const indentAt = (text: string, at: number) =>
  ' '.repeat(text.slice(text.lastIndexOf('\n', at) + 1, at).replace('\uFEFF', '').length);
