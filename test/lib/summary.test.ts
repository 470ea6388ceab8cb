import { expect, test } from 'vitest';
import type { Proof, TableChange } from '../../lib/contracts/proof.js';
import { describeData } from '../../lib/summary/data.js';
import { orderRollback } from '../../lib/summary/rollback.js';
import { splitSentences } from '../../lib/summary/word-budget.js';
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
