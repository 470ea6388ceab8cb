// Differences that the next ordinary run does not show, and the tables that they will reach.
import type { LaterDifference } from '../../lib/contracts/proof.js';
import { ROWS } from '../lineage/lineage.js';
import type { Fact, MeasuredChange } from './evidence.js';

/** Records them on each table's change, so that consumers, the rollback and the summary all account for them. */
export function withLaterDifferences(measured: MeasuredChange): MeasuredChange {
  const { after, effects, history, origins } = measured;
  const facts = measured.facts.filter(({ foundOn }) => foundOn);
  if (facts.length === 0) return measured;

  function listColumns({ node, column, foundOn, isSchemaOnly }: Fact): string[] {
    if (!node || isSchemaOnly) return [];
    if (!column) return [ROWS, ...after.getColumns(node)];
    // The search for synthetic rows stops at its first find, so any edited column may differ too.
    const edited = foundOn === 'synthetic_rows' ? origins.filter((each) => each.node.id === node.id) : [];
    return [column.toLowerCase(), ...edited.map((each) => each.column)];
  }
  const reach = after.reach(
    facts.flatMap((fact) => listColumns(fact).map((column) => ({ table: fact.node?.id ?? '', column }))),
  );

  function describe(id: string): LaterDifference | undefined {
    const own = facts.filter(({ node }) => node?.id === id);
    const reached = [...(reach.get(id)?.keys() ?? [])];
    if (own.length + reached.length === 0) return undefined;
    const stale = own.flatMap(({ foundOn, rows }) => (foundOn === 'full_rebuild' && rows) || []);
    return {
      found_on: [...new Set(own.flatMap(({ foundOn }) => foundOn ?? []))],
      columns: reached.filter((column) => column !== ROWS),
      rows: reached.includes(ROWS),
      stale_rows: stale.length > 0 ? Math.max(...stale) : undefined,
      history_rows: history.get(id),
    };
  }
  return {
    ...measured,
    effects: effects.map((effect) => {
      const later = describe(effect.node.id);
      return later ? { ...effect, change: { ...effect.change, later } } : effect;
    }),
  };
}
