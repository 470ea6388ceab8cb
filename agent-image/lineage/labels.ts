import type { Graph, Labels, Node } from '../pipelines/graph.js';
import { type Derivation, type Ref, trace } from '../sql/trace.js';
import type { Workspace } from '../workspace.js';
import type { Lineage } from './lineage.js';

/** Functions that reveal a count or a type, but not the values. */
const COUNTING = /^(count\w*|approx_count_distinct|filter|typeof)$/;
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
    if (piece === '(') counting.push(COUNTING.test(wordAt(at - 1)));
    if (piece === ')') counting.pop();
    if (typeof piece === 'string' || counting.includes(true)) return [];
    const isNullTest = wordAt(at + 1) === 'is' && [wordAt(at + 2), wordAt(at + 3)].includes('null');
    return isNullTest ? [] : [piece];
  });
}

/** Columns that are labelled PII, those that feed them, and all that any of these feed. */
export function findPersonalColumns(lineage: Lineage): (node: Node, column: string) => boolean {
  const { graph } = lineage;
  const tables = graph.nodes.filter(({ relation }) => relation);
  const personal = new Map<string, Set<string>>();
  for (const node of graph.nodes) {
    const labelled = (node.columns ?? []).filter(isPii).map(({ name }) => name.toLowerCase());
    personal.set(node.id, new Set(isPii(node) ? [...lineage.getColumns(node), ...labelled] : labelled));
  }
  const isPersonal = ({ table, column }: Ref) => personal.get(table)?.has(column) ?? false;

  const derivations = new Map<string, Map<string, Derivation> | undefined>();
  /** A partial trace will do: the failing model is the one that will be inspected. */
  const findDerivation = (node: Node, column: string) => {
    if (!derivations.has(node.id))
      derivations.set(node.id, trace(node.sql ?? '', lineage.resolver(graph.getInputs(node)))?.columns);
    return derivations.get(node.id)?.get(column);
  };
  const inputColumns = (node: Node) =>
    graph
      .getInputs(node)
      .flatMap((input) => lineage.getColumns(input).map((column) => ({ table: input.id, column })));

  for (const node of graph.nodes.toReversed()) {
    for (const column of personal.get(node.id) ?? []) {
      const derivation = findDerivation(node, column);
      // Otherwise a customer's lifetime value would make every amount in the project personal.
      if (isPii(node) && derivation?.isAggregate) continue;
      const traced = derivation ? findRevealedColumns(derivation) : [];
      // The source may have renamed it, as from `email` to `email_address`.
      const origins =
        traced.length > 0
          ? traced
          : inputColumns(node).filter((input) => `_${input.column}_`.includes(`_${column}_`));
      for (const origin of origins) personal.get(origin.table)?.add(origin.column);
    }
  }
  for (const node of tables) {
    const inputs = inputColumns(node).filter(isPersonal);
    for (const column of inputs.length > 0 ? lineage.getColumns(node) : []) {
      const derivation = findDerivation(node, column);
      const isFed = derivation
        ? findRevealedColumns(derivation).some(isPersonal)
        : inputs.some((input) => input.column === column);
      if (isFed) personal.get(node.id)?.add(column);
    }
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
