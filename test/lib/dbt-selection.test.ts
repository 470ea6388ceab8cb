import { expect, test } from 'vitest';
import { selectionCaveats, toReplayableSelection } from '../../lib/dbt/selection.js';

test.each([
  [{ select: ['state:modified+'] }, {}],
  [{ select: ['orders', '2+state:modified.body+1'] }, {}],
  [{ select: ['orders @result:error'], exclude: ['tag:slow'] }, { exclude: ['tag:slow'] }],
  [{ select: ['+source_status:fresher+,tag:a,tag:b orders'] }, { select: ['tag:a,tag:b', 'orders'] }],
  [{ select: ['orders+'], exclude: ['state:old'] }, { select: ['orders+'] }],
  [{ exclude: ['tag:a,result:success tag:b'] }, { exclude: ['tag:b'] }],
])('%j is repeated as %j, with a caveat', (recorded, expected) => {
  expect(toReplayableSelection(recorded)).toEqual(expected);
  expect(selectionCaveats(recorded)).toEqual([expect.stringContaining('which this run left out')]);
});

test('leaves alone what only looks like a method that needs state', () => {
  const recorded = { select: ['state+ tag:state:ny', 'config.meta.result:x'], exclude: ['source:state'] };
  expect(toReplayableSelection(recorded)).toEqual(recorded);
  expect(selectionCaveats(recorded)).toEqual([]);
});
