import { expect, it } from 'vitest';
import { checkYaml } from '../../../agent-image/guard/yaml.js';

const violations = (after: string, before = '') =>
  checkYaml(before, after, { macros: new Set(), packages: new Set() });

it.each([
  'models: [{name: a, description: "Renamed; {{ doc(\'a\') }}", columns: [{name: location, tests: [unique]}]}]',
  'sources: [{name: raw, tables: [{name: a, identifier: a_v2}]}]',
  'models: {shop: {marts: {+materialized: table}}}',
  'seeds: {shop: {a: {+column_types: {location: text}}}}',
  'vars: {language: en}',
  '',
])('allows %s', (source) => expect(violations(source)).toEqual([]));

it.each([
  'on-run-start: [select 1]',
  'models: {shop: {+post-hook: select 1}}',
  'models: {shop: {"+ post-hook": select 1}}',
  'models: {shop: {"+post\\x2dhook": select 1}}',
  'models: {shop: {rows: {+post-hook: select 1}}}',
  'models: {shop: {rows: {+materialized: external}}}',
  'models: [{name: a, config: {pre_hook: [select 1]}}]',
  'models: [{name: a, config: {grants: {select: [public]}}}]',
  'models: [{name: a, description: "\\x7b{ env_var(\'A\') }}"}]',
  'models: [{name: a, tests: [{unique: {config: {where: "true); select (1"}}}]}]',
  'sources: [{name: raw, meta: {external_location: a.csv}}]',
  'macro-paths: [elsewhere]',
  'dispatch: [{macro_namespace: dbt, search_order: [shop]}]',
  'a: &a [*a]',
  'a: [',
  'a: 1\n---\non-run-end: [select 1]',
])('refuses %s', (source) => expect(violations(source)).not.toEqual([]));

it('allows existing hooks and variables, but not changing or copying them', () => {
  const before = 'models: {a: &a {+post-hook: one, +schema: "{{ env_var(\'A\') }}"}, b: {}}';
  expect(violations(`vars: {day: 1}\n${before}`, before)).toEqual([]);
  expect(violations(before.replace('one', 'two'), before)).toHaveLength(1);
  expect(violations(before.replace("'A'", "'B'"), before)).toHaveLength(1);
  expect(violations(before.replace('b: {}', 'b: {<<: *a}'), before)).toHaveLength(1);
});

it('lets a fix for broken YAML keep its hooks', () => {
  const valid = 'name: shop\non-run-end: [select 1]\nvars:\n  days: [1, 2]\n';
  expect(violations(valid, valid.replace('2]', '2'))).toEqual([]);
});
