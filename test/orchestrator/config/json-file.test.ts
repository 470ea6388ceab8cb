import fc from 'fast-check';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { UsageError } from '../../../lib/util/errors.js';
import { parseJson } from '../../../orchestrator/config/json-file.js';
import { settingsSchema } from '../../../orchestrator/config/schemas.js';

const SEEDED = { seed: 20_260_131, numRuns: 300 };
const VALID = '{\n  "version": 1,\n  "pipelines": [{ "id": "shop", "path": "dbt", "variables": ["A"] }]\n}';
const settings = (text: string) => parseJson(text, settingsSchema, 'f.json');

function acceptsOrPointsAtAPlace(text: string): void {
  let error: unknown;
  try {
    settings(text);
    return;
  } catch (thrown) {
    error = thrown;
  }
  expect(error).toBeInstanceOf(UsageError);
  for (const line of (error as Error).message.split('\n')) expect(line).toMatch(/^f\.json:(\d+:\d+: | and )/);
}

test('reads any JSON as JSON.parse does', () => {
  const property = fc.property(
    fc.jsonValue({ maxDepth: 6, stringUnit: 'binary' }),
    fc.nat(4),
    (value, indent) => {
      const text = JSON.stringify(value, null, indent);
      expect(JSON.stringify(parseJson(text, z.unknown(), 'f.json'))).toBe(JSON.stringify(value));
    },
  );
  fc.assert(property, SEEDED);
});

test('a damaged file is accepted, or refused with a line and column', () => {
  const insert = fc.string({ unit: fc.constantFrom(...'{}[]",:/*\\\n\t1e-x '.split('')), maxLength: 4 });
  const property = fc.property(fc.nat(VALID.length), fc.nat(8), insert, (at, cut, text) =>
    acceptsOrPointsAtAPlace(VALID.slice(0, at) + text + VALID.slice(at + cut)),
  );
  fc.assert(property, SEEDED);
});

test('any value under any key is accepted, or refused with a line and column', () => {
  const key = fc.oneof(
    fc.constantFrom('id', 'repo', 'branch', 'path', 'variables', '__proto__'),
    fc.string(),
  );
  const property = fc.property(key, fc.jsonValue({ maxDepth: 3 }), (name, value) =>
    acceptsOrPointsAtAPlace(JSON.stringify({ version: 1, pipelines: [{ id: 'a', [name]: value }] })),
  );
  fc.assert(property, SEEDED);
});

test('takes comments, trailing commas and a BOM', () => {
  expect(settings('\uFEFF// ours\n{ "version": 1, /* none yet */ "pipelines": [], }').pipelines).toEqual([]);
});

test.each([
  ['', 'f.json:1:1: is empty'],
  ['{}', 'version is missing. Add it, as 1.'],
  ['{"version": "1"}', 'f.json:1:13: version must be 1, without quotes.'],
  [
    '{"version": 1,\r\n "pipeline": []}',
    'f.json:2:2: pipeline is not a known key. Did you mean "pipelines"?',
  ],
  ['{"version": 1,\n"version": 1}', 'f.json:2:1: version is already set on line 1.'],
  ['{"version": 1 "pipelines": []}', 'f.json:1:15: is not valid JSON. Add a comma before this.'],
  ['{“version”: 1}', 'straight double quotes'],
  ['['.repeat(50_000), 'nested deeper than the limit'],
  [' '.repeat(2_000_001), 'over the limit of 2 MB'],
])('refuses mistake %#', (text, message) => expect(() => settings(text)).toThrow(message));
