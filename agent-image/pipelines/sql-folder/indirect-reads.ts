// Orders a folder's steps by what they read without naming it: through a view, a function or a macro.
import { codeTokens, is, toIdentifier } from '../../sql/tokens.js';
import { Graph, type Node } from '../graph.js';

/** A step, with its tables as keys. */
export interface Access {
  node: Node;
  reads: string[];
  /** What the functions that it calls read. */
  functionReads: string[];
  writes: string[];
  /** It defines views, and fills no table. */
  isView: boolean;
}

/** Leaves out the steps that themselves come after this one. */
export function runAfter(nodes: Node[], id: string, steps: string[]): void {
  const node = nodes.find((each) => each.id === id);
  const added = new Set(steps.filter((step) => !node?.parents.includes(step)));
  if (!node || added.size === 0) return;
  for (const later of new Graph(nodes).downstream([node])) added.delete(later.id);
  node.parents.push(...added);
}

/** `steps` are in their callers' order. `outsideViews` has the inputs of the views that no file defines. */
export function orderByViews(nodes: Node[], steps: Access[], outsideViews: Map<string, string[]>): void {
  const writersOf = (tables: string[]) =>
    steps.filter(({ writes }) => writes.some((table) => tables.includes(table)));
  if (outsideViews.size === 0 && !steps.some(({ node }) => node.task ?? node.calls)) return;
  const definitions = steps.filter(({ isView }) => isView);
  const traced = steps.map((step) => ({ step, ...traceViews(step, definitions, outsideViews) }));

  // A task may fill a table from a view of that table. The view was deployed long ago, so that is no cycle.
  const detached = new Map<Access, string[]>();
  for (const [at, { step, views, indirect }] of traced.entries()) {
    const { task, calls } = step.node;
    if (!task && !calls) continue;
    const later = steps.slice(at + 1).filter(({ node }) => calls && node.calls?.caller === calls.caller);
    const ids = writersOf([...step.reads, ...indirect])
      .filter((other) => later.includes(other) || (other === step && writersOf(indirect).includes(step)))
      .map(({ node }) => node.id);
    if (ids.length === 0) continue;
    step.node.readsBefore = ids;
    step.node.fingerprint += ` before ${ids.join()}`;
    for (const view of views) {
      const { parents } = view.node;
      detached.set(view, [...(detached.get(view) ?? []), ...parents.filter((id) => ids.includes(id))]);
      view.node.parents = parents.filter((id) => !ids.includes(id));
    }
  }
  for (const { step, views } of traced) {
    const outside = step.reads.flatMap((table) => outsideViews.get(table) ?? []);
    runAfter(nodes, step.node.id, [
      ...writersOf(outside).map(({ node }) => node.id),
      ...views.flatMap((view) => detached.get(view) ?? []),
    ]);
  }
}

/** The folder's views that a step reads, and the tables behind those, behind other views and in its functions. */
function traceViews(step: Access, definitions: Access[], outsideViews: Map<string, string[]>) {
  const views = new Set<Access>();
  const indirect = new Set(step.functionReads);
  const reached = new Set([...step.reads, ...indirect]);
  for (const table of reached) {
    const found = definitions.filter((each) => each !== step && each.writes.includes(table));
    for (const view of found) views.add(view);
    const inputs = found.flatMap(({ reads, functionReads }) => [...reads, ...functionReads]);
    for (const input of [...inputs, ...(outsideViews.get(table) ?? [])]) {
      indirect.add(input);
      reached.add(input);
    }
  }
  return { views: [...views], indirect: [...indirect] };
}

/** In DuckDB, a script runs after those that define the macros that it calls. */
export function orderByMacros(nodes: Node[], steps: Node[]): void {
  const definitions = steps.flatMap(({ id, script = '' }) =>
    /\b(macro|function)\b/i.test(script) ? listCalls(script).defined.map((name) => ({ id, name })) : [],
  );
  for (const { id, script = '' } of definitions.length > 0 ? steps : []) {
    const { called } = listCalls(script);
    runAfter(
      nodes,
      id,
      definitions.filter(({ name }) => called.includes(name)).map((each) => each.id),
    );
  }
}

/** The names before an opening bracket. */
function listCalls(script: string): { defined: string[]; called: string[] } {
  const [defined, called]: [string[], string[]] = [[], []];
  const tokens = codeTokens(script, 'duckdb');
  let isDefinition = false;
  for (const [at, token] of tokens.entries()) {
    isDefinition ||=
      is(token, 'macro', 'function') && is(tokens[at - 1], 'create', 'replace', 'temp', 'temporary');
    if (!is(tokens[at + 1], '(')) continue;
    const name = toIdentifier(token)?.toLowerCase();
    if (name) (isDefinition ? defined : called).push(name);
    isDefinition = false;
  }
  return { defined, called };
}
