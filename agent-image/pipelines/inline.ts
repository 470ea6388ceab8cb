import { canMean, type Relation } from '../sql/names.js';
import type { Grammar } from '../sql/parser.js';
import { tablesRead } from '../sql/statements/index.js';
import { splice } from '../sql/tokens.js';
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
  const splices = tablesRead(sql, grammar).flatMap(({ parts, last, alias, start, end }) => {
    const [, text] = replacements.findLast(([relation]) => relation && canMean(parts, relation)) ?? [];
    return text ? [{ start, end, text: text + (alias ? '' : ` as ${last}`) }] : [];
  });
  return splice(sql, splices);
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
