// Differences that a comparison of today's tables does not show.
import type { FoundOn, Proof, TableChange } from '../contracts/proof.js';
import { count, number } from '../util/text.js';
import { clipWords } from './word-budget.js';

const WHERE: Record<FoundOn, string> = {
  full_rebuild: 'on a full rebuild',
  later_load: 'in what a later load writes',
  synthetic_rows: 'on synthetic rows that may arrive later',
};

/** Such as `log.amount differs on a full rebuild (20 rows)`. Empty if it was found in another table, or not at all. */
export function describeLater({ name, later }: TableChange): string {
  if (!later?.found_on.length) return '';
  const { found_on, columns, rows, stale_rows } = later;
  const subject = columns.length === 1 && !rows ? `${name}.${columns.join()}` : name;
  const places = found_on.map(
    (each) => WHERE[each] + (each === 'full_rebuild' && stale_rows ? ` (${count(stale_rows, 'row')})` : ''),
  );
  return `${clipWords(subject, 2)} differs ${places.join(' and ')}`;
}

/** What is left to do after the merge, because an ordinary run does not rewrite old rows. */
export function listBackfills({ tables }: Pick<Proof, 'tables'>): string[] {
  const stale = tables.filter(({ later }) => later?.found_on.includes('full_rebuild'));
  const [first, ...others] = stale;
  if (!first) return [];
  const names = clipWords(first.name, 2) + (others.length > 0 ? ` and ${number(others.length)} more` : '');
  const lost = stale.reduce((rows, { later }) => rows + (later?.history_rows ?? 0), 0);
  return [
    lost > 0
      ? `After merging, backfill ${names}; a full refresh would drop ${count(lost, 'row')}.`
      : `After merging, fully refresh or backfill ${names}.`,
  ];
}
