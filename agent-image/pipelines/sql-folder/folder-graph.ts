import { posix } from 'node:path';
import { qualified, type Relation, sameName, sameRelation, shortName } from '../../sql/names.js';
import type { Warehouse } from '../../warehouse/warehouse.js';
import { Graph, type Node } from '../graph.js';
import { readScript } from './script.js';

const TEST_FILE = /(^|\/)(tests?|checks?)\/|(^|\/)(test|assert)[_-][^/]*$|[._-]test\.sql$/i;

interface Folder {
  /** The project's folder in the repository. */
  path: string;
  /** Each file's text, by its path from the repository's root. */
  files: Map<string, string>;
  home: Warehouse['home'];
}

/** Orders files by the tables that they read and write. Files that write one table run in order of name. */
export function folderGraph({ path, files, home }: Folder): Graph {
  const relationOf = (parts: string[]): Relation => {
    const [name = '', schema = home.schema, database = home.database] = parts.toReversed();
    return {
      database,
      schema: parts.length === 2 && sameName(schema, database) ? home.schema : schema,
      name,
    };
  };
  const scripts = [...files]
    .sort(([a], [b]) => a.localeCompare(b, 'en', { numeric: true }))
    .map(([file, text]) => {
      const script = readScript(text);
      const kept = script.writes.filter(({ how, isTemporary }) => how !== 'drop' && !isTemporary);
      const tables = new Map(kept.map(({ parts }) => [qualified(relationOf(parts)), relationOf(parts)]));
      const isTest = tables.size === 0 && TEST_FILE.test(posix.relative(path, file));
      return { ...script, file, text, isTest, tables: [...tables.values()] };
    })
    // A query outside the tests is somebody's analysis.
    .filter(({ isQuery, isTest }) => isTest || !isQuery);

  const setup = scripts.filter(({ tables, reads, isTest }) => !isTest && tables.length + reads.length === 0);
  const sources = new Map<string, Node>();
  const nodes = scripts.flatMap((script, index): Node[] => {
    const { file, text, tables, writes, isTest } = script;
    const isOwn = (table: Relation) => writes.some(({ parts }) => sameRelation(relationOf(parts), table));
    const parents = [...script.reads.map(relationOf), ...tables].flatMap((table) => {
      const writers = scripts.filter((other) => other.tables.some((made) => sameRelation(made, table)));
      if (isOwn(table))
        return writers.filter((other) => scripts.indexOf(other) < index).map((other) => other.file);
      if (writers.length > 0) return writers.map((other) => other.file);
      const id = `source.${qualified(table)}`;
      sources.set(id, {
        id,
        name: shortName(table),
        kind: 'source',
        relation: table,
        parents: [],
        fingerprint: '',
        keys: [],
      });
      return [id];
    });
    const materializationOf = (table: Relation) => {
      const hows = writes.filter(({ parts }) => sameRelation(relationOf(parts), table)).map(({ how }) => how);
      if (hows.includes('view')) return 'view';
      return hows.includes('table') && !/\btable\s+if\s+not\s+exists\b/i.test(text) ? 'table' : 'incremental';
    };
    const relation = tables.at(-1);
    const node: Node = {
      id: file,
      name: relation?.name ?? posix.basename(file).replace(/\.sql$/i, ''),
      kind: isTest ? 'test' : 'model',
      parents: [...parents, ...(setup.includes(script) ? [] : setup.map((other) => other.file))],
      file,
      relation,
      materialization: relation && materializationOf(relation),
      sql: script.query,
      fingerprint: text,
      keys: [],
    };
    // A file's other tables are compared too.
    const others = tables.slice(0, -1).map((table) => ({
      ...node,
      id: `${file}#${shortName(table)}`,
      name: table.name,
      parents: [file],
      relation: table,
      materialization: materializationOf(table),
    }));
    return [node, ...others];
  });
  return new Graph([...sources.values(), ...nodes]);
}
