import { expect, test } from 'vitest';
import { midwatch } from '../support/cli.js';

test.each([
  [
    'discount',
    ['Verdict: needs_human', 'region = APAC', 'values change: board_report', 'finance@example.com'],
  ],
  ['fan-out', ['Verdict: block', '20,000 rows → 20,040 rows', 'new-duplicate-keys']],
  ['refactor', ['Verdict: pass']],
])('midwatch demo --check %s', async (change, expected) => {
  const { code, stdout, stderr } = await midwatch(['demo', '--check', change]);
  expect(code, stderr).toBe(0);
  for (const text of expected) expect(stdout).toContain(text);
});
