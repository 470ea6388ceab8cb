// What a change does to the data, and why a difference is accepted, from what the proof measured.
import { isAtLeast, type Proof, type TableChange } from '../contracts/proof.js';
import { count, groupDigits, number } from '../util/text.js';
import { describeLargeMoves, isNewData } from './large-moves.js';
import { describeLater } from './later.js';
import { clipWords, type Passage } from './word-budget.js';

/** `new_data` and `repair` are differences that the proof has accounted for. */
type Source = 'change' | 'new_data' | 'repair';

interface Difference {
  source: Source;
  what: 'changed' | 'added' | 'removed';
  amount: number;
  table: TableChange;
}

const NEW_DATA = "data loaded since production's last good run";

export function describeData(proof: Proof): string {
  const { lead, rest = [] } = dataPassage(proof);
  return [lead, ...rest].join(' ');
}

export function dataPassage(proof: Proof): Passage {
  const { tables, findings, without_data } = proof;
  const differences = tables.flatMap(listDifferences);
  const [first, ...others] = tables.filter(({ profile }) => profile);
  const isAccounted = differences.some(({ source }) => source !== 'change');
  const isInFindings = ({ column, value }: { column: string; value: string }) =>
    findings.some(({ message }) => message.includes(`${column} = ${value}`));
  const moves = describeLargeMoves(proof);
  const [later, ...moreLater] = tables.map(describeLater).filter(Boolean);
  const alsoLater = moreLater.length > 0 ? ` (${count(moreLater.length, 'more table')})` : '';
  const lead = [
    without_data ? describeCodeOnly(tables) : describeAmounts(proof, differences),
    explain(proof, differences, moves !== ''),
    moves && `Large move, possibly bad data: ${moves}.`,
    later && `${differences.length > 0 ? 'Also,' : 'But'} ${later}${alsoLater}.`,
    first && `New: ${describeNewTable(first)}${others.length > 0 ? `, and ${others.length} more` : ''}.`,
  ];
  const rest = [
    // The notes hold what confirmed a repair.
    ...findings
      .flatMap(({ verdict, message }) => (isAccounted && verdict === 'pass' ? message : []))
      .slice(0, 1),
    ...tables
      .flatMap(({ name, segment, rows, baseline }) =>
        segment && baseline !== 'production' && !isInFindings(segment)
          ? `In ${name}, ${describeSegment(segment, rows)}.`
          : [],
      )
      .slice(0, 1),
  ];
  return { label: 'Data', lead: lead.filter(Boolean).join(' '), rest, isEssential: true };
}

export function describeSegment(segment: NonNullable<TableChange['segment']>, rows: TableChange['rows']) {
  const share = segment.rows === segment.of ? 'all' : `${number(segment.rows)} of the`;
  const kind = rows?.changed === 0 ? 'added or removed' : 'changed';
  return `${share} ${number(segment.of)} ${kind} rows have \`${segment.column} = ${segment.value}\``;
}

export function describeTotal({ before, after }: { before: string; after: string }): string {
  return `${groupDigits(before)} → ${groupDigits(after)}`;
}

export function describeNewTable({ name, rows_after, profile }: TableChange): string {
  const key = profile?.key.length ? `key ${clipWords(profile.key.join(', '), 3)}` : 'no key found';
  return `${clipWords(name, 2)} (${count(rows_after ?? 0, 'row')}, ${key})`;
}

function listDifferences(table: TableChange): Difference[] {
  const { effect, shared, rows } = table;
  const findSource = (column = ''): Source => {
    if (isNewData(table, column)) return 'new_data';
    return !effect || effect.rows || effect.columns.includes(column.toLowerCase()) ? 'change' : 'repair';
  };
  const all: Omit<Difference, 'table'>[] = [
    ...(shared?.changed ?? []).map(({ column, rows: amount }) => ({
      source: findSource(column),
      what: 'changed' as const,
      amount,
    })),
    { source: findSource(), what: 'added', amount: rows?.added ?? 0 },
    { source: findSource(), what: 'removed', amount: rows?.removed ?? 0 },
  ];
  return all.filter(({ amount }) => amount > 0).map((each) => ({ ...each, table }));
}

function sum<T>(items: T[], pick: (item: T) => number): number {
  return items.reduce((total, item) => total + pick(item), 0);
}

function describeColumns(tables: TableChange[]): string[] {
  return (['removed', 'retyped', 'added'] as const).flatMap((what) => {
    const amount = sum(tables, (table) => table[`${what}_columns`].length);
    return amount > 0 ? `${count(amount, 'column')} ${what}` : [];
  });
}

function describeCodeOnly(tables: TableChange[]): string {
  const affected = [`${count(tables.length, 'table')} affected`, ...describeColumns(tables)];
  return `Static analysis only. Data was not checked. ${affected.join(', ')}.`;
}

function describeAmounts({ tables: all, baseline }: Proof, differences: Difference[]): string {
  if (all.length === 0) return baseline === 'none' ? 'Nothing was compared.' : 'No table was compared.';
  const tables = all.filter(({ profile }) => !profile);
  if (tables.length === 0) return 'No existing table is affected.';
  const compared = tables.filter(({ rows, shared }) => rows ?? shared?.rows);
  const amounts = (['changed', 'added', 'removed'] as const).flatMap((what) => {
    const amount = sum(differences, (each) => (each.what === what ? each.amount : 0));
    return amount > 0 ? `${count(amount, what === 'changed' ? 'value' : 'row')} ${what}` : [];
  });
  const matched = sum(compared, ({ shared }) => shared?.rows ?? 0);
  const same = compared.length > 0 ? `No value changed in ${count(matched, 'row')}` : 'No value was compared';
  const parts = [...(amounts.length > 0 ? amounts : [same]), ...describeColumns(tables)];
  const skipped = compared.length > 0 ? tables.filter((table) => !compared.includes(table)) : [];
  // Such as the view that failed, which has no rows to compare with.
  const why = skipped.every(({ rows_before }) => rows_before === null)
    ? 'without a baseline'
    : 'not compared';
  const gap = skipped.length > 0 ? `, ${number(skipped.length)} ${why}` : '';
  return `${parts.join(', ')} (${count(tables.length, 'table')}${gap}).`;
}

function explain({ verdict }: Proof, differences: Difference[], hasLargeMove: boolean): string {
  if (differences.length === 0) return '';
  const has = (source: Source) => differences.some((each) => each.source === source);
  const isPassed = !isAtLeast(verdict, 'needs_human');
  const accounted = [has('repair') && 'the intended repair', has('new_data') && NEW_DATA].filter(Boolean);
  const share = (source: Source) =>
    number(sum(differences, (each) => (each.source === source ? each.amount : 0)));
  if (!has('change')) {
    const isAccepted = isPassed && !hasLargeMove;
    const they = isAccepted ? 'Accepted: they' : 'They';
    if (!has('repair')) return `${they} come from ${NEW_DATA}; none was traced to this change.`;
    if (!has('new_data')) return `${they} come from the intended repair.`;
    return `${isAccepted ? 'Accepted: ' : ''}${share('repair')} come from the intended repair, the rest from ${NEW_DATA}.`;
  }
  const own = differences.filter(({ source }) => source === 'change');
  const isExact = own.every(({ table }) => table.baseline === 'base' || table.baseline === 'reverted');
  const allowed = isPassed ? ', which the policy allows' : '';
  if (accounted.length > 0) {
    return `This change ${isExact ? 'causes' : 'may cause'} ${share('change')} of them${allowed}; the rest come from ${accounted.join(' and ')}.`;
  }
  return isExact
    ? `This change causes them${allowed}.`
    : `They may come from this change${allowed}, or from ${NEW_DATA}.`;
}
