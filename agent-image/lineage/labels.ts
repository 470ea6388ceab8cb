import { withPlainSql } from '../pipelines/dbt/uncompiled.js';
import type { Graph, Labels, Node } from '../pipelines/graph.js';
import { ANYTHING, type Derivation, directRefs, type Ref, tracePartly } from '../sql/trace.js';
import type { Workspace } from '../workspace.js';
import type { Lineage } from './lineage.js';

/** Functions that reveal a count or a type, but not the values. */
const COUNTING = /^(count(_?if|_star)?|approx_count_distinct|typeof)$/;
const ABSENT = new Set<unknown>([undefined, null, false, 0, '']);

/** As a tag, or as a key of `meta` with any value except false, no, none or empty. */
export function hasLabel({ meta = {}, tags = [] }: Partial<Labels>, label: RegExp): boolean {
  const isYes = (value: unknown) =>
    typeof value === 'string' ? !/^(false|no|none|)$/i.test(value) : !ABSENT.has(value);
  return (
    tags.some((tag) => label.test(tag)) ||
    Object.entries(meta).some(([key, value]) => label.test(key) && isYes(value))
  );
}

export function isCertified(node: Node): boolean {
  return hasLabel(node, /^certified$/i);
}

export function isPii(labels: Partial<Labels>): boolean {
  return hasLabel(labels, /^((contains|is|has)_)?pii([:.].*)?$/i);
}

export function hasPii({ nodes }: Pick<Graph, 'nodes'>): boolean {
  return nodes.some((node) => [node, ...(node.columns ?? [])].some(isPii));
}

/** The columns whose values can show in an expression: not those that it only counts or tests for NULL. */
export function findRevealedColumns({ pieces }: Derivation): Ref[] {
  const wordAt = (at: number) => {
    const piece = pieces[at];
    return typeof piece === 'string' ? piece : '';
  };
  const counting: boolean[] = [];
  return pieces.flatMap((piece, at) => {
    const isFilter = wordAt(at - 1) === 'filter' && wordAt(at + 1) === 'where';
    if (piece === '(') counting.push(isFilter || COUNTING.test(wordAt(at - 1)));
    if (piece === ')') counting.pop();
    if (typeof piece === 'string' || counting.includes(true)) return [];
    const isNullTest = wordAt(at + 1) === 'is' && [wordAt(at + 2), wordAt(at + 3)].includes('null');
    return isNullTest ? [] : [piece];
  });
}

/** Traces each model, and takes the columns of a table that was not built from its SQL. */
function traceProject(lineage: Lineage) {
  const { graph } = lineage;
  const traces = new Map<string, ReturnType<typeof tracePartly>>();
  let uncompiled: Graph | undefined;
  function getTrace(node: Node) {
    // A build has no SQL for the models that it skipped, and one label on such a model would reach all upstream.
    const sql = node.sql ?? (node.template && (uncompiled ??= withPlainSql(graph)).get(node.id)?.sql);
    if (sql && !traces.has(node.id)) {
      const resolve = lineage.resolver(graph.getInputs(node));
      // Set first, since a model can read its own table.
      traces.set(node.id, undefined);
      const withColumns: typeof resolve = (parts) => {
        const table = graph.get(resolve(parts)?.id ?? '');
        return table && { id: table.id, columns: getColumns(table) };
      };
      traces.set(node.id, tracePartly(sql, withColumns, lineage.grammar));
    }
    return traces.get(node.id);
  }
  function getColumns(node: Node): string[] {
    const built = lineage.getColumns(node);
    const traced = built.length > 0 ? undefined : getTrace(node);
    return traced?.isWhole ? [...traced.columns.keys()] : built;
  }
  return { getTrace, getColumns };
}

/** Columns that are labelled PII, those that feed them, and all that any of these feed. */
export function findPersonalColumns(lineage: Lineage): (node: Node, column: string) => boolean {
  const { graph } = lineage;
  const { getTrace, getColumns } = traceProject(lineage);
  const personal = new Map<string, Set<string>>();
  for (const node of graph.nodes) {
    const labelled = (node.columns ?? []).filter(isPii).map(({ name }) => name.toLowerCase());
    personal.set(node.id, new Set(isPii(node) ? [...getColumns(node), ...labelled] : labelled));
  }
  const isPersonal = ({ table, column }: Ref) => personal.get(table)?.has(column) ?? false;

  /** The input columns whose values can show in a column. Where that is unknown, all of them can. */
  function findOrigins(node: Node, column: string): Ref[] {
    const traced = getTrace(node);
    const derivation = traced?.columns.get(column);
    const revealed = derivation ? findRevealedColumns(derivation) : [];
    if (derivation && !derivation.unresolved) return revealed;

    const inputs = graph.getInputs(node).flatMap((input) => {
      const listed = getColumns(input);
      const names = listed.length > 0 ? listed : [column, ...(personal.get(input.id) ?? [])];
      return names.map((name) => ({ table: input.id, column: name }));
    });
    const namedLike = (name: string) => inputs.filter((input) => `_${input.column}_`.includes(`_${name}_`));
    // A snapshot adds columns of its own, and a label can outlive its column.
    const isAdded = node.materialization === 'snapshot' || !getColumns(node).includes(column);
    if (!derivation) return traced?.isWhole && isAdded ? namedLike(column) : inputs;

    // The source may have renamed a lost column: to a longer name, or else to one that the query does not read.
    const toKey = (ref: Ref) => `${ref.table}\0${ref.column}`;
    const read = new Set([...(traced?.columns.values() ?? [])].flatMap(directRefs).map(toKey));
    const unread = inputs.filter((input) => !read.has(toKey(input)));
    const suspects = (derivation.unresolved ?? []).flatMap((name) => {
      if (name === ANYTHING) return inputs;
      return namedLike(name).length > 0 ? namedLike(name) : unread;
    });
    return [...revealed, ...suspects];
  }

  for (const node of graph.nodes.toReversed()) {
    for (const column of personal.get(node.id) ?? []) {
      // Otherwise a customer's lifetime value would make every amount in the project personal.
      if (isPii(node) && getTrace(node)?.columns.get(column)?.isAggregate) continue;
      for (const origin of findOrigins(node, column)) personal.get(origin.table)?.add(origin.column);
    }
  }
  for (const node of graph.nodes) {
    if (!node.relation || !graph.getInputs(node).some(({ id }) => personal.get(id)?.size)) continue;
    const columns = getColumns(node);
    // Where its columns are not known, ANYTHING carries the label to its readers.
    for (const column of columns.length > 0 ? columns : [ANYTHING])
      if (findOrigins(node, column).some(isPersonal)) personal.get(node.id)?.add(column);
  }
  return (node, column) => isPii(node) || isPersonal({ table: node.id, column: column.toLowerCase() });
}

export function withholdsRows({ job }: Pick<Workspace, 'job'>): boolean {
  return job.spec.pipeline.row_values === 'withhold';
}

/** The columns whose values may be quoted. */
export function findShowableColumns(workspace: Pick<Workspace, 'job'>, lineage: Lineage) {
  if (withholdsRows(workspace)) return () => false;
  const isPersonal = findPersonalColumns(lineage);
  return (node: Node, column: string) => !isPersonal(node, column);
}
