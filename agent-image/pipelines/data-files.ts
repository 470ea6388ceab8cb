// The files in git that a pipeline's SQL reads as data. An edit to one is an edit to the nodes that read it.
import { posix } from 'node:path';
import type { Repository } from '../repo/repository.js';
import { findFileReads, unquoted } from '../sql/file-uses.js';
import { codeTokens, is } from '../sql/tokens.js';
import { Graph, type Node } from './graph.js';
import { type Pipeline, wrapBuilds } from './pipeline.js';

const MAY_NAME_FILE =
  /\b(read_\w+|\w+_scan|st_read\w*|glob|copy)\b|\.(csv|tsv|parquet|\w*json\w*|xlsx|txt)\b/i;

/** The paths and globs that a node reads, as its SQL spells them. */
function listPatterns({ location, script, template, sql }: Node): string[] {
  const texts = [location && `from ${location}`, script ?? template, script ? undefined : sql];
  return texts.flatMap((text = '') => {
    if (!MAY_NAME_FILE.test(text)) return [];
    const tokens = /\bcopy\b/i.test(text) ? codeTokens(text, 'duckdb') : [];
    const loaded = tokens.filter(({ kind }, at) => kind === 'string' && is(tokens[at - 1], 'from'));
    return [...findFileReads(text).flatMap(({ paths }) => paths), ...loaded].map(unquoted);
  });
}

function toRegExp(project: string, glob: string): RegExp {
  const escaped = posix.join(project, glob).replace(/[.+^$(){}|\\]/g, '\\$&');
  const pattern = escaped.replace(/\*\*\/?|\*|\?|\[[^\]]*\]?|\]/g, (part) =>
    part.startsWith('**') ? '.*' : part === '*' ? '[^/]*' : '[^/]',
  );
  return new RegExp(`^${pattern}(/|$)`);
}

/** The nodes that read any of these files, each with the files that it reads. */
export function findFileReaders(nodes: Node[], project: string, files: string[]): Map<Node, string[]> {
  const readers = new Map<Node, string[]>();
  for (const node of nodes) {
    const patterns = listPatterns(node).map((glob) => toRegExp(project, glob));
    const read =
      patterns.length > 0 ? files.filter((file) => patterns.some((pattern) => pattern.test(file))) : [];
    if (read.length > 0) readers.set(node, read);
  }
  return readers;
}

/** Adds to each node's fingerprint the versions of the files that it reads. */
export function withDataFiles(pipeline: Pipeline, repository: Repository, project: string): Pipeline {
  return wrapBuilds(pipeline, async (run, revision) => {
    const build = await run();
    const files = await repository.files(revision);
    const readers = findFileReaders(build.graph.nodes, project, [...files.keys()]);
    const withVersions = (node: Node) => {
      const blobs = readers.get(node)?.map((file) => files.get(file)?.blob);
      return blobs ? { ...node, fingerprint: `${node.fingerprint} ${blobs.join()}` } : node;
    };
    return readers.size > 0 ? { ...build, graph: new Graph(build.graph.nodes.map(withVersions)) } : build;
  });
}
