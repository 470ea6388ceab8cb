import { expect, test } from 'vitest';
import { parseRecordedFailure } from '../../lib/dbt/artifacts.js';

const results = [
  { unique_id: 'model.shop.a', status: 'success', message: 'OK' },
  { unique_id: 'model.shop.b', status: 'error', message: 'Binder Error' },
  { unique_id: 'model.shop.c', status: 'skipped', message: null },
];
const read = (document: unknown) => parseRecordedFailure(JSON.stringify(document));

test('reads the first failure and its invocation', () => {
  const args = { target: 'prod', vars: { day: 3 }, select: ['b+'], exclude: [], which: 'build' };
  expect(read({ metadata: { generated_at: '2026-01-31T02:00:00.123456Z' }, args, results })).toEqual({
    failure: {
      node: 'model.shop.b',
      nodes: ['model.shop.b'],
      error: 'Binder Error',
      target: 'prod',
      vars: { day: 3 },
      select: ['b+'],
    },
    at: Date.parse('2026-01-31T02:00:00.123Z'),
  });
});

test('distinguishes an invocation without variables from an unknown one', () => {
  expect(read({ args: {}, results })?.failure.vars).toEqual({});
  expect(read({ results })?.failure.vars).toBeUndefined();
  expect(read({ args: { vars: '{day: 3}' }, results })?.failure.vars).toBeUndefined();
});

test('redacts and bounds the error', () => {
  const message = `ghp_${'a'.repeat(36)} ${'x'.repeat(10_000)}`;
  const error = read({ results: [{ unique_id: 'test.shop.t', status: 'fail', message }] })?.failure.error;
  expect(error).toMatch(/^\[redacted\] x+…$/);
});

test.each([
  '',
  '{"results": [',
  'null',
  '{"results": 1}',
  '{"results": [{"unique_id": "t", "status": "warn"}]}',
])('finds no failure in %j', (text) => expect(parseRecordedFailure(text)).toBeUndefined());

test('does not list the failures of a run that stopped at the first', () => {
  expect(read({ args: { fail_fast: true }, results })?.failure).toEqual({
    node: 'model.shop.b',
    error: 'Binder Error',
    vars: {},
  });
});

test.each([
  [{ which: 'build', invocation_command: 'dbt build --select orders --no-empty' }, undefined],
  [{ full_refresh: true, invocation_command: 'dbt build --full-refresh' }, ['--full-refresh']],
  [{ warn_error: true }, ['--warn-error']],
  [
    { invocation_command: 'dbt run --sample=3d --warn-error-options {}' },
    ['--sample', '--warn-error-options'],
  ],
  [{ which: 'run-operation' }, ['run-operation']],
])('records the flags of %j that a run does not repeat', (args, flags) => {
  expect(read({ args, results })?.failure.flags).toEqual(flags);
});
