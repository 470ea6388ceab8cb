import { canMean, dottedNameAt, type Relation } from '../sql/names.js';
import type { Grammar } from '../sql/parser.js';
import { tablesRead } from '../sql/statements/index.js';
import { codeTokens, is, splice } from '../sql/tokens.js';
import type { Graph, Node } from './graph.js';

/** The stored models from one node to another, both included, in order. */
export function modelsBetween(graph: Graph, first: Node, last: Node): Node[] {
  const below = graph.downstream([first]);
  return graph
    .upstream([last])
    .filter((node) => below.includes(node) && node.kind === 'model' && node.relation);
}

/** Makes a query read something else in place of some tables, under their own names. */
export function replaceTables(
  sql: string,
  replacements: [Relation | undefined, string][],
  grammar: Grammar,
): string {
  const find = (parts: string[]) =>
    replacements.findLast(([relation]) => relation && canMean(parts, relation));
  return replaceReads(sql, (parts) => find(parts)?.[1], grammar);
}

/** As `replaceTables`, for each table that `replace` gives a text for. */
export function replaceReads(
  sql: string,
  replace: (parts: string[]) => string | undefined,
  grammar: Grammar,
): string {
  const reads = tablesRead(sql, grammar).flatMap((read) => {
    const text = replace(read.parts);
    return text ? [{ ...read, text: text + (read.alias ? '' : ` as ${read.last}`) }] : [];
  });
  // The new table has only the last part of the name that qualifies `schema.table.column`.
  const tokens = codeTokens(sql, grammar);
  const qualifiers = tokens.flatMap((_, at) => {
    const name = is(tokens[at - 1], '.') ? undefined : dottedNameAt(tokens, at);
    if (!name || reads.some(({ start }) => start === name.start)) return [];
    const table = is(tokens[name.next], '.') ? name.parts : name.parts.slice(0, -1);
    const isReplaced = table.length > 1 && reads.some(({ parts }) => parts.join() === table.join());
    return isReplaced
      ? [{ start: name.start, end: tokens[at + 2 * (table.length - 1)]?.start ?? 0, text: '' }]
      : [];
  });
  return splice(sql, [...reads, ...qualifiers]);
}

/** Inlines a chain of models into one query, so that trying a fix writes nothing and starts no dbt. */
export function inlineModels(models: Node[], rewrite: (sql: string) => string, grammar: Grammar): string {
  const names = models.map(({ relation }, at): [Relation | undefined, string] => [
    relation,
    `midwatch_${at}`,
  ]);
  const ctes = models.map(
    ({ sql = '' }, at) =>
      `midwatch_${at} as (\n${replaceTables(rewrite(sql), names.slice(0, at), grammar)}\n)`,
  );
  return `with ${ctes.join(', ')} select * from midwatch_${models.length - 1}`;
}
