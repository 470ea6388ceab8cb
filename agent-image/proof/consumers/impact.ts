import { type Consumer, IMPACTS, type Replay } from '../../../lib/contracts/proof.js';
import { count } from '../../../lib/util/text.js';
import type { ConsumerRead } from '../../lineage/reads.js';
import type { Node } from '../../pipelines/graph.js';
import { sameRelation } from '../../sql/names.js';
import { findAffected } from '../code-changes.js';
import type { Effect, MeasuredChange } from '../evidence.js';
import { describeAmounts, describeNoAmount, describeSchemaChanges, NOT_MEASURED } from './amounts.js';

export interface Assessment extends Pick<Consumer, 'impact' | 'evidence' | 'reason'> {
  /** The break was shown, not just assumed. */
  isProvenBreak?: boolean;
  /** Its values change only after a later load or a full rebuild. */
  isLater?: boolean;
}

const MAX_REASONS = 3;
const lower = (names: string[]) => names.map((name) => name.toLowerCase());
const WEAKEST_FIRST: Consumer['evidence'][] = ['worst_case', 'derived', 'declared'];

export function findEffect(
  { effects }: Pick<MeasuredChange, 'effects'>,
  { relation }: Node,
): Effect | undefined {
  return effects.findLast(({ node }) => sameRelation(node.relation, relation));
}

/** Its table may remain in the warehouse, but nothing builds it any more. */
export function isGone({ after }: MeasuredChange, { kind, relation }: Node): boolean {
  const isBuilt = after.graph.nodes.some((node) => sameRelation(node.relation, relation));
  return kind === 'model' && relation !== undefined && !isBuilt;
}

export function altersData({ columns, altersRows }: Effect): boolean {
  return altersRows || columns.length > 0;
}

/** The worst impact, with every reason for it. Among equals, `safe` is only as good as its weakest evidence. */
export function worstAssessment(assessments: Assessment[]): Assessment | undefined {
  const rank = ({ impact, evidence, isProvenBreak }: Assessment) =>
    10 * IMPACTS.indexOf(impact) -
    5 * Number(isProvenBreak ?? false) +
    WEAKEST_FIRST.indexOf(evidence) * (impact === 'safe' ? 1 : -1);
  const sorted = assessments.toSorted((a, b) => rank(a) - rank(b));
  const [worst] = sorted;
  if (!worst || worst.impact === 'safe') return worst;
  const reasons = new Set(sorted.flatMap(({ impact, reason }) => (impact === worst.impact ? reason : [])));
  return { ...worst, reason: [...reasons].slice(0, MAX_REASONS).join(' ') };
}

/** A model was rebuilt, so its impact is measured. */
export function assessModel(
  measured: Pick<MeasuredChange, 'effects' | 'after' | 'isRepair'>,
  node: Node,
): Assessment {
  const effect = findEffect(measured, node);
  if (!effect) return { impact: 'advisory', evidence: 'worst_case', reason: 'It was not compared.' };
  const { change, columns, altersRows } = effect;
  const evidence = change.rows || measured.after.getTrace(node) ? 'derived' : 'worst_case';
  if (altersData(effect)) {
    if (change.profile)
      return {
        impact: 'distorted',
        evidence,
        reason: `It is new, with ${count(change.rows_after ?? 0, 'row')}.`,
      };
    const what = [...(altersRows ? ['its rows'] : []), ...columns].join(', ');
    const amounts =
      describeAmounts(effect) ||
      describeSchemaChanges(change, (name) => columns.includes(name.toLowerCase()));
    const reason = amounts
      ? `${amounts}.`
      : `The change can alter ${what}. ${describeNoAmount(change, columns)}`;
    return { impact: 'distorted', evidence, reason };
  }
  const schema = describeSchemaChanges(change);
  return schema
    ? { impact: 'advisory', evidence, reason: `${schema}.` }
    : { evidence, ...assessUnaltered(measured, effect, 'Its values') };
}

/**
 * For values that the change was not found to alter. They are `safe` only if they were compared, and any difference is
 * one that a repair accounts for. `columns` are those in question, if not all.
 */
function assessUnaltered(
  { isRepair }: Pick<MeasuredChange, 'isRepair'>,
  { change }: Effect,
  subject: string,
  columns?: string[],
): Pick<Assessment, 'impact' | 'reason'> {
  const { rows, shared, name, baseline, unstable = [] } = change;
  const isRead = (column: string) => columns?.includes(column.toLowerCase()) ?? true;
  if (!rows)
    return {
      impact: 'advisory',
      reason: `${name} was not compared. Its code shows no effect of the change.`,
    };
  const differs =
    rows.added + rows.removed > 0 ||
    (rows.changed > 0 && (shared?.changed.some(({ column }) => isRead(column)) ?? true));
  if (!differs && unstable.some(isRead))
    return {
      impact: 'advisory',
      reason: `${unstable.filter(isRead).join(', ')} of ${name} differ at every build, and were not compared.`,
    };
  if (!differs)
    return {
      impact: 'safe',
      reason: columns ? 'The change alters nothing that it reads.' : 'The change alters none of its values.',
    };
  const cause =
    baseline === 'production'
      ? 'from the last good table only through newly loaded data and'
      : 'from the failed build only through';
  return isRepair
    ? {
        impact: 'safe',
        reason: `${subject} differ ${cause} the confirmed repair.`,
      }
    : {
        impact: 'advisory',
        reason: `${subject} differ from the baseline, and the change was not shown to be the cause.`,
      };
}

const uncompared = new WeakMap<MeasuredChange, Set<string>>();

/** The ids of the affected tables that have no effect, as when they are over the budget or could not be built. */
function findUncompared(measured: MeasuredChange): Set<string> {
  const { before, after, effects } = measured;
  const known = uncompared.get(measured);
  if (known) return known;
  const ids = new Set(
    findAffected(before.graph, after.graph).flatMap(({ id, kind }) => (kind === 'model' ? id : [])),
  );
  for (const { node } of effects) ids.delete(node.id);
  uncompared.set(measured, ids);
  return ids;
}

/** For a part of the semantic layer whose definition changes, or a consumer of one. */
export function assessRedefinition(
  { before, after }: MeasuredChange,
  redefined: Set<string>,
  node: Node,
): Assessment | undefined {
  // A metric lists all that it uses, which is only a part of its semantic model.
  const own = node.semantic ? [node] : before.graph.getParents(node);
  const part = own.find(({ id }) => redefined.has(id));
  if (!part) return undefined;
  const [subject, evidence] = [part === node ? 'It' : `It reads ${part.name}, which`, 'derived' as const];
  return after.graph.get(part.id)
    ? { impact: 'distorted', evidence, reason: `${subject} is computed in a new way. ${NOT_MEASURED}` }
    : { impact: 'broken', evidence, reason: `${subject} is removed.` };
}

/** `undefined` when the change does not affect the table. */
export function assessRead(
  measured: MeasuredChange,
  { table, evidence, columns }: ConsumerRead,
): Assessment | undefined {
  if (isGone(measured, table)) {
    return { impact: 'broken', evidence, reason: `${table.name} is no longer built.`, isProvenBreak: true };
  }
  const effect = findEffect(measured, table);
  if (!effect) {
    const isDownstream = measured.after.graph
      .upstream([table])
      .some(({ id }) => measured.effects.some((other) => other.node.id === id && altersData(other)));
    const reason = `${table.name} was not compared.`;
    return isDownstream || findUncompared(measured).has(table.id)
      ? { impact: 'advisory', evidence, reason }
      : undefined;
  }
  const isAssumed = evidence === 'worst_case';
  const read = (names: string[]) => lower(names).filter((name) => isAssumed || columns.includes(name));
  const assess = (impact: Assessment['impact'], names: string[], what: string): Assessment => ({
    impact,
    evidence,
    reason: `It ${isAssumed ? 'may read' : 'reads'} ${names.map((name) => `${table.name}.${name}`).join(', ')}, ${what}.`,
  });
  const { removed_columns, retyped_columns, added_columns } = effect.change;
  const removed = read(removed_columns);
  // In a repair, the source may have dropped the column.
  const isCausedByChange = !measured.isRepair || removed.some((name) => effect.columns.includes(name));
  if (removed.length > 0 && (!isAssumed || isCausedByChange))
    return { ...assess('broken', removed, 'which the table loses'), isProvenBreak: !isAssumed };
  const isRead = (name: string) => read([name]).length > 0;
  const measuredIn = (impact: Assessment['impact'], what: string): Assessment => ({
    impact,
    evidence,
    reason: `It ${isAssumed ? 'may read' : 'reads'} ${table.name}, where ${what}.`,
  });
  const altered = read(effect.columns);
  const schema = describeSchemaChanges(effect.change, isRead);
  if (effect.altersRows || altered.length > 0) {
    const amounts = describeAmounts(effect, isRead) || schema;
    if (amounts) return measuredIn('distorted', amounts);
    const possible = effect.altersRows
      ? `The change can add or remove rows of ${table.name}.`
      : assess('distorted', altered, 'which the change can alter').reason;
    return {
      impact: 'distorted',
      evidence,
      reason: `${possible} ${describeNoAmount(effect.change, altered)}`,
    };
  }
  if (removed.length > 0) return assess('advisory', removed, 'which the table loses');
  if (retyped_columns.some(({ name }) => isRead(name))) return measuredIn('advisory', schema);
  if (read(added_columns).length > 0) return assess('advisory', read(added_columns), 'which the table gains');
  const named = isAssumed ? measured.after.getColumns(table) : columns;
  return { evidence, ...assessUnaltered(measured, effect, 'The values that it reads', named) };
}

export function assessReplay({ query, outcome }: Replay, kind = 'saved'): Assessment | undefined {
  const evidence = 'derived';
  const subject = `Its ${kind} ${queryLabel(query)}`;
  if (outcome === 'broken')
    return { impact: 'broken', evidence, reason: `${subject} no longer runs.`, isProvenBreak: true };
  if (outcome === 'changed')
    return { impact: 'distorted', evidence, reason: `${subject} returns a different result.` };
  if (outcome === 'still_fails' || outcome === 'timed_out')
    return { impact: 'advisory', evidence, reason: `${subject} could not be replayed.` };
  return undefined;
}

export const queryLabel = (query: string) => (/^query \d+$/.test(query) ? query : `query ${query}`);
