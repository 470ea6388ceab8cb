import { type Consumer, IMPACTS, type Replay } from '../../../lib/contracts/proof.js';
import type { Node } from '../../pipelines/graph.js';
import type { Effect, Evidence } from '../evidence.js';
import { sameRelation } from '../../sql/names.js';
import type { Read } from '../../lineage/reads.js';

export interface Judgement extends Pick<Consumer, 'impact' | 'evidence' | 'reason'> {
  /** A break that is known, and not only assumed. */
  isProvenBreak?: boolean;
}

const lower = (names: string[]) => names.map((name) => name.toLowerCase());
const WEAKEST_FIRST: Consumer['evidence'][] = ['worst_case', 'derived', 'declared'];

export function effectOn({ effects }: Evidence, { relation }: Node): Effect | undefined {
  return effects.findLast(({ node }) => sameRelation(node.relation, relation));
}

/** Its table may linger in the warehouse, but nothing builds it any more. */
export function isGone({ lineage }: Evidence, { kind, relation }: Node): boolean {
  const isBuilt = lineage.graph.nodes.some((node) => sameRelation(node.relation, relation));
  return kind === 'model' && relation !== undefined && !isBuilt;
}

export function altersData({ columns, altersRows }: Effect): boolean {
  return altersRows || columns.length > 0;
}

/** The worst impact. Among equals, `safe` is only as good as its weakest evidence. */
export function worstJudgement(judgements: Judgement[]): Judgement | undefined {
  const rank = ({ impact, evidence, isProvenBreak }: Judgement) =>
    10 * IMPACTS.indexOf(impact) -
    5 * Number(isProvenBreak ?? false) +
    WEAKEST_FIRST.indexOf(evidence) * (impact === 'safe' ? 1 : -1);
  return judgements.toSorted((a, b) => rank(a) - rank(b))[0];
}

/** A model was rebuilt, so what happens to it is measured. */
export function judgeModel(evidence: Evidence, node: Node): Judgement {
  const effect = effectOn(evidence, node);
  if (!effect) return { impact: 'advisory', evidence: 'worst_case', reason: 'It was not compared.' };
  const { change, columns, altersRows } = effect;
  const how = change.rows || evidence.lineage.traceOf(node) ? 'derived' : 'worst_case';
  if (altersData(effect)) {
    const what = [...(altersRows ? ['its rows'] : []), ...columns].join(', ');
    return { impact: 'distorted', evidence: how, reason: `The change can alter ${what}.` };
  }
  return change.added_columns.length + change.removed_columns.length + change.retyped_columns.length > 0
    ? { impact: 'advisory', evidence: how, reason: 'Its columns or their types differ.' }
    : { impact: 'safe', evidence: how, reason: 'The change alters none of its values.' };
}

/** Nothing when the change does not reach the table. */
export function judgeRead(all: Evidence, { table, evidence, columns }: Read): Judgement | undefined {
  if (isGone(all, table)) {
    return { impact: 'broken', evidence, reason: `${table.name} is no longer built.`, isProvenBreak: true };
  }
  const effect = effectOn(all, table);
  if (!effect) {
    const isBelow = all.lineage.graph
      .upstream([table])
      .some(({ id }) => all.effects.some((other) => other.node.id === id && altersData(other)));
    return isBelow ? { impact: 'advisory', evidence, reason: `${table.name} was not compared.` } : undefined;
  }
  const isAssumed = evidence === 'worst_case';
  const read = (names: string[]) => lower(names).filter((name) => isAssumed || columns.includes(name));
  const judged = (impact: Judgement['impact'], names: string[], what: string): Judgement => ({
    impact,
    evidence,
    reason: `It ${isAssumed ? 'may read' : 'reads'} ${names.map((name) => `${table.name}.${name}`).join(', ')}, ${what}.`,
  });
  const { removed_columns, retyped_columns, added_columns } = effect.change;
  const removed = read(removed_columns);
  // In a repair, it may be the source that took the column away.
  const isOwnDoing = !all.isRepair || removed.some((name) => effect.columns.includes(name));
  if (removed.length > 0 && (!isAssumed || isOwnDoing))
    return { ...judged('broken', removed, 'which the table loses'), isProvenBreak: !isAssumed };
  if (effect.altersRows)
    return { impact: 'distorted', evidence, reason: `The change can add or remove rows of ${table.name}.` };
  if (read(effect.columns).length > 0)
    return judged('distorted', read(effect.columns), 'which the change can alter');
  if (removed.length > 0) return judged('advisory', removed, 'which the table loses');
  const retyped = read(retyped_columns.map(({ name }) => name));
  if (retyped.length > 0) return judged('advisory', retyped, 'whose type changes');
  if (read(added_columns).length > 0) return judged('advisory', read(added_columns), 'which the table gains');
  return { impact: 'safe', evidence, reason: 'The change alters nothing that it reads.' };
}

export function judgeReplay({ query, outcome }: Replay, kind = 'saved'): Judgement | undefined {
  const evidence = 'derived';
  if (outcome === 'broken')
    return {
      impact: 'broken',
      evidence,
      reason: `Its ${kind} ${named(query)} no longer runs.`,
      isProvenBreak: true,
    };
  if (outcome === 'changed')
    return { impact: 'distorted', evidence, reason: `Its ${kind} ${named(query)} gives another result.` };
  if (outcome === 'still_fails' || outcome === 'timed_out')
    return { impact: 'advisory', evidence, reason: `Its ${kind} ${named(query)} could not be replayed.` };
  return undefined;
}

export const named = (query: string) => (/^query \d+$/.test(query) ? query : `query ${query}`);
