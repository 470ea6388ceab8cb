import { posix } from 'node:path';
import { findExportedFile, findFileReads, unquoted } from '../../sql/file-uses.js';
import { splitStatements } from '../../sql/script.js';
import { Graph, type Node } from '../graph.js';

/** A script that reads a file runs after those that write it, unless they need the script's own tables. */
export function withFileOrder(nodes: Node[]): Graph {
  let graph = new Graph(nodes);
  const outputs = nodes.flatMap(({ id, script = '' }) =>
    /\b(copy|export)\b/i.test(script)
      ? splitStatements(script).flatMap((tokens) => {
          const output = findExportedFile(tokens);
          return output ? [{ id, path: unquoted(output) }] : [];
        })
      : [],
  );
  for (const reader of outputs.length > 0 ? nodes : []) {
    const read = findFileReads(reader.script ?? '').flatMap(({ paths }) => paths.map(unquoted));
    const writers = outputs.filter(({ path }) => read.some((pattern) => mayName(pattern, path)));
    if (writers.length === 0) continue;
    const later = graph.downstream([reader]);
    const isLater = (id: string) => later.some((node) => node.id === id || node.file === graph.get(id)?.file);
    reader.parents.push(...writers.map(({ id }) => id).filter((id) => !isLater(id)));
    graph = new Graph(nodes);
  }
  return graph;
}

/** Whether a path or a glob may name this file, or a file in this folder. */
function mayName(pattern: string, written: string): boolean {
  const wanted = posix.normalize(pattern).split('/');
  return posix
    .normalize(written)
    .split('/')
    .filter((part, at) => part || at === 0)
    .every((part, at) => {
      if (wanted.slice(0, at + 1).includes('**')) return true;
      const [start = '', ...rest] = (wanted[at] ?? '/').split(/[*?[\]]/);
      return rest.length === 0 ? part === start : part.startsWith(start) && part.endsWith(rest.at(-1) ?? '');
    });
}
