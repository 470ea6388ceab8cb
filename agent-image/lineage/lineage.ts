import type { Graph, Node } from '../pipelines/graph.js';
import { findTable, type Table } from '../sandbox/warehouse.js';
import { canMean } from '../sql/names.js';
import type { Grammar } from '../sql/parser.js';
import { type Derivation, directRefs, type Ref, type Resolver, trace, type Trace } from '../sql/trace.js';

/** A pseudo-column for a table's set of rows. */
export const ROWS = '*';

/** How a change gets to a column. `value`: it is computed from it, row by row. `control`: by a join, filter or group. */
type Route = 'value' | 'aggregate' | 'control';
const ROUTES: Route[] = ['value', 'aggregate', 'control'];

/** By node id, then by column in lower case or ROWS. */
export type Reach = Map<string, Map<string, Route>>;

/** Column lineage across a compiled project. A query that cannot be traced depends on its inputs in full. */
export class Lineage {
  private readonly traces = new Map<string, Trace | undefined>();
  private readonly tracedColumns = new Map<string, string[]>();

  constructor(
    readonly graph: Graph,
    private readonly tables: Table[],
    readonly grammar: Grammar,
  ) {}

  getColumns(node: Node): string[] {
    const table = findTable(this.tables, node.relation);
    return table ? table.columns.map(({ name }) => name.toLowerCase()) : this.traceColumns(node);
  }

  /** A failed run can leave a model without its table: a script drops it first, or a view goes with its input. */
  private traceColumns(node: Node): string[] {
    if (!/^(view|table)$/.test(node.materialization ?? '') || !node.sql) return [];
    if (!this.tracedColumns.has(node.id)) {
      // Models may read each other in a cycle.
      this.tracedColumns.set(node.id, []);
      const found = this.trace(node.sql, this.resolver(this.graph.getInputs(node)));
      this.tracedColumns.set(node.id, [...(found?.columns.keys() ?? [])]);
    }
    return this.tracedColumns.get(node.id) ?? [];
  }

  /** Finds the tables that a query names among these nodes. `fallbackColumns` is for a table that is missing. */
  resolver(nodes: Node[], fallbackColumns: string[] = []): Resolver {
    return (parts) => {
      const isMeant = ({ relation }: Node) => relation && canMean(parts, relation);
      // An incremental model also reads its own table.
      const node =
        nodes.findLast(isMeant) ?? (parts.length > 1 ? this.graph.nodes.findLast(isMeant) : undefined);
      const columns = node ? this.getColumns(node) : [];
      return node && { id: node.id, columns: columns.length > 0 ? columns : fallbackColumns };
    };
  }

  /** Traces any query in this project's dialect. */
  trace(sql: string, resolve: Resolver): Trace | undefined {
    return trace(sql, resolve, this.grammar);
  }

  /** Only when it accounts for exactly the columns that the table has. */
  getTrace(node: Node): Trace | undefined {
    if (!this.traces.has(node.id)) {
      const found = node.sql ? this.trace(node.sql, this.resolver(this.graph.getInputs(node))) : undefined;
      const columns = this.getColumns(node);
      const isWhole =
        found?.columns.size === columns.length && columns.every((name) => found.columns.has(name));
      this.traces.set(node.id, isWhole ? found : undefined);
    }
    return this.traces.get(node.id);
  }

  /** All that a change to these columns can alter, themselves included. */
  reach(start: Ref[]): Reach {
    const reach: Reach = new Map();
    const mark = (id: string, column: string, route: Route) => {
      const columns = reach.get(id) ?? new Map<string, Route>();
      reach.set(id, columns.set(column, nearest([route, columns.get(column)]) ?? route));
    };
    const routeTo = ({ table, column }: Ref) => reach.get(table)?.get(column);
    for (const { table, column } of start) mark(table, column, 'value');

    for (const node of this.graph.downstream(start.flatMap(({ table }) => this.graph.get(table) ?? []))) {
      if (!node.relation || !this.graph.getInputs(node).some(({ id }) => reach.has(id))) continue;
      const found = this.getTrace(node);
      if (!found) {
        for (const column of [ROWS, ...this.getColumns(node)]) mark(node.id, column, 'control');
        continue;
      }
      // An unknown part may read a column that its `controls` cannot list.
      const isControlled = (part: Derivation) => part.isUnknown || part.controls.some(routeTo);
      // A model that reads its own table can pass a change from one of its columns to another.
      for (let size = -1; size < (reach.get(node.id)?.size ?? 0);) {
        size = reach.get(node.id)?.size ?? 0;
        if (isControlled(found.rows) || directRefs(found.rows).some(routeTo)) mark(node.id, ROWS, 'control');
        for (const [column, part] of found.columns) {
          const read = nearest(directRefs(part).map(routeTo));
          if (read) mark(node.id, column, read === 'value' && part.isAggregate ? 'aggregate' : read);
          else if (isControlled(part)) mark(node.id, column, 'control');
        }
      }
    }
    return reach;
  }
}

function nearest(routes: (Route | undefined)[]): Route | undefined {
  return ROUTES.find((route) => routes.includes(route));
}
