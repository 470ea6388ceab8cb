import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Lineage } from '../../../agent-image/lineage/lineage.js';
import { Graph, type Node } from '../../../agent-image/pipelines/graph.js';
import { CONDITIONS, type Fact } from '../../../agent-image/proof/evidence.js';
import { applyPolicy, defaultPolicy, type Policy } from '../../../agent-image/proof/policy.js';
import { belongsToOtherTool, parsePolicy, policyJsonSchema } from '../../../agent-image/proof/policy-file.js';
import { packageRoot } from '../../../lib/util/paths.js';
import { midwatch } from '../../support/cli.js';
import { tempDir } from '../../support/repo.js';

const read = (path: string) => readFileSync(join(packageRoot, path), 'utf8');
const policyText = (...rules: string[]) =>
  `version: 1\nrules:\n${rules.map((rule) => `  - ${rule}\n`).join('')}`;
const makePolicy = (...rules: string[]) => parsePolicy(policyText(...rules), 'policy.yml');

const plain: Node = {
  id: 'orders',
  name: 'fct_orders',
  kind: 'model',
  parents: [],
  fingerprint: '',
  keys: [],
};
const labelled: Node = {
  ...plain,
  tags: ['certified', 'Finance'],
  columns: [{ name: 'email', meta: { pii: true }, tags: [] }],
};

function matchRules(policy: Policy, fact: Partial<Fact>, now = plain, was = now): string[] {
  const project = {
    before: new Lineage(new Graph([was]), [], 'duckdb'),
    after: new Lineage(new Graph([now]), [], 'duckdb'),
  };
  const facts: Fact[] = [{ condition: 'changed_values', message: 'It changed.', node: now, ...fact }];
  return applyPolicy(policy, facts, project).judged.map(({ rule, verdict }) => `${rule} ${verdict}`);
}

test.each(Object.keys(CONDITIONS))('%s has a general default rule', async (condition) => {
  expect((await defaultPolicy()).rules.map(({ when }) => when)).toContainEqual({ condition });
});

test('the JSON Schema is what `npm run docs` writes', () => {
  expect(JSON.parse(read('workflows/schemas/policy.schema.json'))).toEqual(policyJsonSchema());
});

test('the worst matching rule wins, and a fact that no rule matches gives no finding', () => {
  const policy = makePolicy(
    '{ name: any, when: changed_values, then: warn }',
    '{ name: many, when: { condition: changed_values, more_than: 10 }, then: block }',
    '{ name: note, when: changed_values, then: pass }',
  );
  expect(matchRules(policy, { rows: 10 })).toEqual(['any warn']);
  expect(matchRules(policy, { rows: 11 })).toEqual(['many block']);
  expect(matchRules(policy, { rows: undefined })).toEqual(['many block']);
  expect(matchRules(policy, { condition: 'lost_rows' })).toEqual([]);
});

test.each(['certified: true', 'pii: true', 'tag: finance'])(
  '%s holds when the change drops the label',
  (key) => {
    const policy = makePolicy(`{ name: strict, when: { condition: changed_values, ${key} }, then: block }`);
    const fact = { column: 'EMAIL' };
    expect(matchRules(policy, fact, plain)).toEqual([]);
    expect(matchRules(policy, fact, labelled, plain)).toEqual(['strict block']);
    expect(matchRules(policy, fact, plain, labelled)).toEqual(['strict block']);
  },
);

test.each([
  ['FCT_*', 1],
  ['fct_orders', 1],
  ['orders', 0],
  ['fct.orders', 0],
])('table: %s', (pattern, matches) => {
  const policy = makePolicy(
    `{ name: a, when: { condition: changed_values, table: "${pattern}" }, then: warn }`,
  );
  expect(matchRules(policy, {})).toHaveLength(matches);
});

test.each([
  ['# nothing\n', /^policy.yml:1:1: is empty/],
  ['version: 1\nrules: []', /^policy.yml:2:8: rules must not be empty/],
  ['version: 2\nrules: []', /^policy.yml:1:10: version must be 1/],
  ['version: 1\nrules: [', /^policy.yml:2:\d+: is not valid YAML/],
  [policyText('{ name: a, when: lost_row, then: warn }'), /^policy.yml:3:22: .*Did you mean "lost_rows"/],
  [policyText('{ name: a, when: lost_rows, then: blok }'), /^policy.yml:3:\d+: .*Did you mean "block"/],
  [
    policyText('{ name: a, when: { condition: lost_rows, tags: x }, then: warn }'),
    /:3:46: .*Did you mean "tag"/,
  ],
  [policyText('{ name: a, then: warn }'), /^policy.yml:3:5: rules\[0\].when is missing/],
])('refuses %j', (text, message) => {
  expect(belongsToOtherTool(text)).toBe(false);
  expect(() => parsePolicy(text, 'policy.yml')).toThrow(message);
});

test.each([
  ['version: 2\nmodels:\n  - name: policy', true],
  ['apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: []', true],
  ['version: 1\nrule: []', false],
  ['checks:\n  - { when: lost_rows }', false],
])("whether %j is another tool's file", (text, expected) => {
  expect(belongsToOtherTool(text)).toBe(expected);
});

test('`midwatch validate` checks the policy beside it', async () => {
  const cwd = tempDir({ 'policy.yml': policyText('{ name: a, when: lost_row, then: warn }') });
  const { code, stderr } = await midwatch(['validate'], { cwd });
  expect(code).toBe(2);
  expect(stderr).toContain('policy.yml:3:22');
});
