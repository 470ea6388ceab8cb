import { expect, test } from 'vitest';
import { planRecompute } from '../../agent-image/follow-up/recovery.js';
import type { Proof, TableChange } from '../../lib/contracts/proof.js';
import { describeData } from '../../lib/summary/data.js';
import { describeTests, proofActionPassage, proofPassages } from '../../lib/summary/proof.js';
import { orderRollback } from '../../lib/summary/rollback.js';
import { fitPassages, splitSentences } from '../../lib/summary/word-budget.js';
import { groupDigits } from '../../lib/util/text.js';
import { proof } from '../support/proposal.js';

const table = (baseline: TableChange['baseline'], ...columns: string[]): TableChange => ({
  name: 'fares',
  materialization: 'table',
  rows_before: 5000,
  rows_after: 5000,
  added_columns: [],
  removed_columns: [],
  retyped_columns: [],
  baseline,
  rows: { added: 0, removed: 0, changed: 1200 },
  shared: {
    key: ['id'],
    rows: 5000,
    changed: [
      { column: 'Net', rows: 1200, nulled: 0 },
      { column: 'tip', rows: 7, nulled: 0 },
    ],
  },
  effect: { columns, rows: false },
});

test.each<[Proof['verdict'], TableChange[], string]>([
  ['pass', [table('production')], "Accepted: they come from data loaded since production's last good run"],
  ['warn', [table('base')], 'Accepted: they come from the intended repair.'],
  ['pass', [table('base', 'net', 'tip')], 'This change causes them, which the policy allows.'],
  ['needs_human', [table('base', 'net', 'tip')], 'This change causes them.'],
  [
    'needs_human',
    [table('production', 'net')],
    'This change may cause 1,200 of them; the rest come from data loaded',
  ],
  [
    'needs_human',
    [{ ...table('production'), effect: undefined }],
    'They may come from this change, or from data',
  ],
])('under %s, changed values are explained (%#)', (verdict, tables, why) => {
  expect(describeData({ ...proof, verdict, tables })).toContain(`1,207 values changed (1 table). ${why}`);
});

const netTotal = (after: string) => ({ totals: [{ column: 'Net', before: '1000.00', after }] });

test.each<[Partial<TableChange>, string]>([
  [netTotal('5200.50'), 'fares.Net totals 1,000.00 → 5,200.50'],
  [netTotal('900'), 'fares.Net totals 1,000.00 → 900'],
  [{ rows: { added: 0, removed: 1000, changed: 1200 } }, 'fares loses 1,000 of 6,000 rows'],
  [{ rows: { added: 5000, removed: 0, changed: 1200 } }, 'fares gains 5,000 rows on 5,000'],
  [
    { shared: { key: ['id'], rows: 5000, changed: [{ column: 'tip', rows: 900, nulled: 900 }] } },
    'fares.tip becomes NULL in 900 of 5,000 rows',
  ],
])('a large move in new data is named, and not accepted (%#)', (move, text) => {
  const moved: Proof = { ...proof, verdict: 'pass', tables: [{ ...table('production'), ...move }] };
  expect(describeData(moved)).toContain(text);
  expect(describeData(moved)).not.toContain('Accepted');
  expect(proofActionPassage(moved).lead).toMatch(/^Check the new data/);
});

test('an ordinary load is no large move', () => {
  const tables = [{ ...table('production'), ...netTotal('1030') }];
  expect(describeData({ ...proof, verdict: 'pass', tables })).toMatch(/Accepted.*this change\.$/);
});

test('a consequence that needs a backfill is in the open, and the others are counted', () => {
  const finding = (message: string) => ({ rule: 'r', verdict: 'needs_human' as const, message });
  const consequences = [
    finding('Tips change.'),
    { ...finding('Fares are stale.'), found_on: 'full_rebuild' as const },
  ];
  const stale = (history_rows?: number): Proof => ({
    ...proof,
    findings: [{ ...finding('Rides change.'), consequences }],
    tables: [
      {
        ...table('base'),
        later: { found_on: ['full_rebuild'], columns: ['net'], rows: false, stale_rows: 40, history_rows },
      },
    ],
  });
  const [why, data] = fitPassages(proofPassages(stale()), 150);
  expect(why?.items).toEqual(['Rides change.', 'Fares are stale. (1 more)']);
  expect(data?.items[0]).toContain('fares.net differs on a full rebuild (40 rows)');
  expect(proofActionPassage(stale()).lead).toContain('After merging, fully refresh or backfill fares.');
  expect(proofActionPassage(stale(7)).lead).toContain('backfill fares; a full refresh would drop 7 rows.');
});

test('a failed model is not counted among the tests', () => {
  const steps: Proof['steps'] = [{ name: 'fares', kind: 'model', before: 'fail', after: 'pass' }];
  expect(describeTests({ steps })).toBe('1 of 1 model built (1 failed before), no test ran.');
});

test("a revert's recovery recomputes each model once", () => {
  const step = { text: 'Recompute fares.', command: 'dbt build', purpose: 'recompute' } as const;
  const earlier = { tables: [table('base')], rollback: [step] };
  expect(planRecompute(earlier, ['fares'])).toEqual([step]);
  expect(planRecompute(earlier, ['fares', 'tips'])).toEqual([
    step,
    { text: expect.stringMatching(/: tips\.$/) },
  ]);
  expect(planRecompute({ ...earlier, rollback: [] }, ['fares'])).toEqual([
    { text: 'Recompute, in this order: fares.' },
  ]);
});

test('a table that was not compared is not said to be the same', () => {
  const skipped = { ...table('base'), rows: undefined, shared: undefined };
  expect(describeData({ ...proof, tables: [skipped] })).toBe('No value was compared (1 table).');
  expect(describeData({ ...proof, tables: [skipped, ...proof.tables] })).toContain(
    '(2 tables, 1 not compared)',
  );
});

test('a rollback starts with the revert, and keeps apart what comes before the merge', () => {
  const [save, restore] = [
    { text: 'Save.', purpose: 'prepare' },
    { text: 'Restore.', purpose: 'restore' },
  ] as const;
  expect(orderRollback({ rollback: [save, restore, { text: 'It is cheap.' }] })).toEqual({
    before: [save],
    steps: [{ text: expect.stringMatching(/^Revert the commit/) }, restore],
    notes: ['It is cheap.'],
  });
});

test('a sentence does not end in a name, in code or at an abbreviation', () => {
  expect(splitSentences('raw.a has `x. y`, e.g. 1.5. stg_a fails\n\nSo does b')).toEqual([
    'raw.a has `x. y`, e.g. 1.5.',
    'stg_a fails',
    'So does b',
  ]);
});

test('only the whole part of a total is grouped', () => {
  expect(['-1234567.12345', '0.12345', '999', '1e+21'].map(groupDigits)).toEqual([
    '-1,234,567.12345',
    '0.12345',
    '999',
    '1e+21',
  ]);
});
