// What it means that a catalog could not name all of a table's readers.
import { count } from '../../../lib/util/text.js';
import type { Node } from '../../pipelines/graph.js';
import type { Evidence, Fact } from '../evidence.js';
import { sameRelation } from '../../sql/names.js';
import { effectOn, judgeRead } from './impact.js';
import type { Gap } from '../../catalogs/outside-catalog.js';

const MAX_NAMED = 5;

export function judgeGaps(
  evidence: Evidence,
  reached: Node[],
  gaps: Gap[],
): { lines: string[]; facts: Fact[] } {
  const { before } = evidence;
  const isNew = ({ relation }: Node) =>
    before.nodes.length > 0 && !before.nodes.some((node) => sameRelation(node.relation, relation));
  const byCause = new Map<string, Node[]>();
  for (const { table, why, isAbsent } of gaps) {
    const node = reached.find(({ relation }) => sameRelation(relation, table));
    // No catalog can know a table that the change itself adds.
    if (node && !(isAbsent && isNew(node))) byCause.set(why, [...(byCause.get(why) ?? []), node]);
  }
  const causes = [...byCause];
  return {
    lines: causes.map(([why, nodes]) => `Who else reads ${namesOf(nodes)}: ${why}.`),
    facts: causes.flatMap(([why, nodes]): Fact[] => {
      const altered = nodes.filter((node) => !isNew(node) && couldHurt(evidence, node));
      const message = `The change can alter ${namesOf(altered)}, whose readers are not all known: ${why}.`;
      return altered.length > 0 ? [{ condition: 'catalog_gap', node: altered[0], message }] : [];
    }),
  };
}

/** As for a reader of every column. A column that is only added hurts nobody. */
function couldHurt(evidence: Evidence, table: Node): boolean {
  const impact = judgeRead(evidence, { table, evidence: 'worst_case', columns: [] })?.impact;
  const change = effectOn(evidence, table)?.change;
  if (impact === 'advisory' && change)
    return change.removed_columns.length + change.retyped_columns.length > 0;
  return impact !== undefined && impact !== 'safe';
}

function namesOf(nodes: Node[]): string {
  const names = nodes.slice(0, MAX_NAMED).map(({ name }) => name);
  const rest = nodes.length - names.length;
  return names.join(', ') + (rest > 0 ? ` and ${count(rest, 'more table')}` : '');
}
