// Makes each file that a pipeline reads a source table of its graph, and registers the files that the sandbox may read.
import { posix } from 'node:path';
import { Graph, type Node, sourceNode } from '../../pipelines/graph.js';
import { type Build, type Pipeline, wrapBuilds } from '../../pipelines/pipeline.js';
import type { Revision } from '../../repo/repository.js';
import { findExportedFile, findFileReads, unquoted } from '../../sql/file-uses.js';
import { ansiName, ansiQuote, type Relation } from '../../sql/names.js';
import { splitStatements } from '../../sql/statements/index.js';
import { codeTokens, splice } from '../../sql/tokens.js';
import type { DuckdbWarehouse } from './duckdb-warehouse.js';
import { isSkipped } from './settings.js';

/** The catalog of the file tables. Production does not have it, so only midwatch's own SQL names it. */
export const FILE_CATALOG = 'midwatch_files';

/** A view for each read of a file, so that lineage, the playbooks and the proof can treat it as a source table. */
export class FileTables {
  /** By the SQL that reads the file. */
  private readonly relations = new Map<string, Relation>();

  /** Another read never gets the same name, or a change of file would look like no change. */
  register(read: string, { schema, name }: Omit<Relation, 'database'>): Relation {
    const known = this.relations.get(read);
    if (known) return known;
    const taken = new Set([...this.relations.values()].map((other) => ansiName(other).toLowerCase()));
    let relation = { database: FILE_CATALOG, schema, name };
    for (let nth = 2; taken.has(ansiName(relation).toLowerCase()); nth++)
      relation = { ...relation, name: `${name}_${nth}` };
    this.relations.set(read, relation);
    return relation;
  }

  /** Each one's name in SQL, and the script that creates it. */
  definitions(): { name: string; sql: string }[] {
    return Array.from(this.relations, ([read, relation]) => ({
      name: ansiName(relation),
      sql: `create schema if not exists ${FILE_CATALOG}.${ansiQuote(relation.schema)}; create view ${ansiName(relation)} as select * from ${read}`,
    }));
  }
}

export function withFileSources(pipeline: Pipeline, warehouse: DuckdbWarehouse, base: Revision): Pipeline {
  const { files } = warehouse.interceptor;
  let hasSeenBase = false;

  async function withFiles(work: () => Promise<Build>, revision: Revision): Promise<Build> {
    if (revision !== base && !hasSeenBase) await withFiles(() => pipeline.parse(base), base);
    hasSeenBase = true;
    files.isBase = revision === base;
    const build = await work().finally(() => (files.isBase = false));
    const { graph, results } = build;
    if (revision === base) graph.nodes.flatMap(nodeTexts).forEach((text) => files.allow(text));
    // A model that was skipped is built next, and both sides must know its inputs' columns.
    const skipped = graph.nodes.filter(({ id }) => results.get(id)?.status === 'skipped');
    for (const text of skipped.flatMap((node) => [node, ...graph.getInputs(node)]).flatMap(nodeTexts))
      await files.prepare(text);
    return { ...build, graph: withFileTables(graph, warehouse) };
  }

  return wrapBuilds(pipeline, withFiles);
}

function nodeTexts({ location, sql, template, script }: Node): string[] {
  return [location && `from ${location}`, sql, template, script].filter((text) => text !== undefined);
}

/** Each node's SQL then names a view where it read a file. */
function withFileTables(graph: Graph, { fileTables }: DuckdbWarehouse): Graph {
  const added = new Map<string, Node>();
  const resolveRelation = ({ location, relation }: Node): Relation | undefined =>
    location && relation ? fileTables.register(location, relation) : relation;

  /** Adds a source for each read that the project does not declare. */
  function addUndeclaredReads(sql = '') {
    return (/'|\.\w+"/.test(sql) ? findFileReads(sql) : []).flatMap(({ start, end, paths: [path] }) => {
      const read = sql.slice(start, end);
      if (!path || /\{[{%]/.test(read)) return [];
      const relation = fileTables.register(read, { schema: 'file', name: posix.normalize(unquoted(path)) });
      const source = sourceNode(relation.name, relation);
      added.set(source.id, source);
      return [{ start, end, text: ansiName(relation), source }];
    });
  }

  const nodes = graph.nodes.map((node): Node => {
    if (node.kind === 'source') return { ...node, relation: resolveRelation(node) };
    const declared = graph.getInputs(node).flatMap((input) => {
      const relation = resolveRelation(input);
      return input.location && relation ? [{ location: input.location, name: ansiName(relation) }] : [];
    });
    const sql = node.sql && declared.reduce(replaceRead, node.sql);
    const reads = addUndeclaredReads(sql);
    // Also from the template, so that a node has the same parents before and after it is compiled.
    const parents = [...reads, ...addUndeclaredReads(node.template)].map(({ source }) => source.id);
    return {
      ...node,
      frame: buildFrame(node),
      sql: sql && splice(sql, reads),
      parents: [...new Set([...node.parents, ...parents])],
    };
  });
  return new Graph([...added.values(), ...nodes]);
}

/** Only where it is read as a table: a model may also pass a source's path to a function. */
function replaceRead(sql: string, { location, name }: { location: string; name: string }): string {
  const uses = codeTokens(sql, 'duckdb').filter(
    ({ start }, at, tokens) =>
      sql.startsWith(location, start) && /^(from|join|,)$/i.test(tokens[at - 1]?.text ?? ''),
  );
  const splices = uses.map(({ start }) => ({ start, end: start + location.length, text: name }));
  return splice(sql, splices);
}

/** Adds a script's exports and the statements that the sandbox skips, since no table shows their effect. */
function buildFrame({ frame, script = '' }: Node): string | undefined {
  const unmeasured = splitStatements(script, 'duckdb').filter(
    (tokens) => findExportedFile(tokens) || isSkipped(tokens),
  );
  return [frame, ...unmeasured.flat().map(({ text }) => text)].join(' ').trim() || undefined;
}
