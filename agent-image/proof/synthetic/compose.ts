// Rewrites queries so that they read named sets of rows in place of tables, with the models in between inlined.
import { type Graph, keepsHistory, type Node } from '../../pipelines/graph.js';
import { replaceReads } from '../../pipelines/inline.js';
import type { TableSet } from '../../sandbox/table-set.js';
import type { Column, Warehouse } from '../../sandbox/warehouse.js';
import { findFileReads } from '../../sql/file-uses.js';
import { ansiName, canMean, type Relation, sameRelation, shortName } from '../../sql/names.js';
import { tablesRead } from '../../sql/statements/index.js';
import { splice } from '../../sql/tokens.js';

/** The project before or after a change. */
export interface Version {
  graph: Graph;
  tables: TableSet;
}

export type Sides<T> = { before: T; after: T };
export type SideName = keyof Sides<unknown>;
export const SIDES: SideName[] = ['before', 'after'];

export function onBothSides<T>(make: (side: SideName) => T): Sides<T> {
  return { before: make('before'), after: make('after') };
}

/** A table or file whose rows can be replaced. */
export interface Input {
  /** What the composed SQL calls it. */
  alias: string;
  /** For messages. */
  name: string;
  /** How SQL reads its real rows. */
  from: string;
  relation?: Relation;
  node?: Node;
  /** Empty for a file until it is described, and for a table that does not exist. */
  columns: Column[];
}

export interface Composed {
  /** `name as (query)` for each inlined model, in order. */
  ctes: string[];
  queries: string[];
  inputs: Set<Input>;
  inlined: Node[];
}

/** Its query gives all that its table holds. */
export function canInline(node: Node): boolean {
  return node.kind === 'model' && node.sql !== undefined && !keepsHistory(node) && !node.hasHooks;
}

/** Everything composed by one instance calls a table by the same alias. */
export class Composer {
  private readonly inputs = new Map<string, Input>();

  constructor(
    private readonly warehouse: Warehouse,
    readonly versions: Sides<Version>,
  ) {}

  /** The tables that a query names, with the node that last writes each. */
  findReads(side: SideName, sql: string): { relation: Relation; node?: Node }[] {
    return tablesRead(sql, this.warehouse.dialect.grammar).flatMap(
      ({ parts }) => this.resolve(side, parts) ?? [],
    );
  }

  compose(side: SideName, queries: string[], inlines: (node: Node) => boolean): Composed {
    const { grammar } = this.warehouse.dialect;
    const composed: Omit<Composed, 'queries'> = { ctes: [], inputs: new Set(), inlined: [] };
    const names = new Map<Node, string | undefined>();
    const use = (input: Input) => composed.inputs.add(input) && input.alias;

    const nameOf = (parts: string[]): string | undefined => {
      const { relation, node } = this.resolve(side, parts) ?? {};
      if (node && canInline(node) && inlines(node) && !names.has(node)) {
        // Marked first, since a model can read its own table.
        names.set(node, undefined);
        const sql = rewrite(node.sql ?? '');
        const name = `midwatch_${side}_${composed.ctes.length}`;
        names.set(node, name);
        composed.ctes.push(`${name} as (\n${sql}\n)`);
        composed.inlined.push(node);
      }
      return (node && names.get(node)) ?? (relation && use(this.getTable(side, relation, node)));
    };
    const rewrite = (sql: string): string => {
      const text = replaceReads(sql, nameOf, grammar);
      const files = findFileReads(text).map(({ start, end, paths }) => {
        const input = this.getFile(side, text.slice(start, end), paths[0]?.text ?? '');
        return { start, end, text: use(input) };
      });
      return splice(text, files);
    };
    return { queries: queries.map(rewrite), ...composed };
  }

  private getTable(side: SideName, relation: Relation, node?: Node): Input {
    const { tables } = this.versions[side];
    return this.getInput(ansiName(relation).toLowerCase(), () => ({
      name: node?.name ?? shortName(relation),
      from: tables.sqlName(relation),
      relation,
      node,
      columns: tables.find(relation)?.columns ?? [],
    }));
  }

  private getFile(side: SideName, from: string, path: string): Input {
    return this.getInput(from, () => {
      const node = this.versions[side].graph.nodes.find(({ location }) => location?.trim() === from);
      return { name: node?.name ?? path, from, node, columns: [] };
    });
  }

  private getInput(key: string, describe: () => Omit<Input, 'alias'>): Input {
    const input = this.inputs.get(key) ?? { alias: `midwatch_input_${this.inputs.size}`, ...describe() };
    this.inputs.set(key, input);
    return input;
  }

  private resolve(side: SideName, parts: string[]): { relation: Relation; node?: Node } | undefined {
    const { graph, tables } = this.versions[side];
    const name = parts.at(-1);
    const named = (relation?: Relation) => relation?.name.toLowerCase() === name;
    const nodes = graph.nodes.filter(({ relation }) => named(relation));
    const meant = [...nodes.flatMap(({ relation }) => relation ?? []), ...tables.tables.filter(named)].filter(
      (each) => canMean(parts, each),
    );
    const relation =
      meant.find((each) => sameRelation(each, { ...this.warehouse.home, name: each.name })) ?? meant[0];
    const writers = nodes.filter((node) => sameRelation(node.relation, relation));
    // A seed that is also declared as a source stands in for loaded data.
    const node = writers.findLast(({ materialization }) => materialization !== 'seed') ?? writers[0];
    return relation && { relation, node };
  }
}
