import { expect, it } from 'vitest';
import { yamlRefusals } from '../../../agent-image/guard/yaml.js';

const refusals = (after: string, before = '') =>
  yamlRefusals(before, after, { macros: new Set(), packages: new Set() });

it.each([
  'models: [{name: a, description: "Renamed; {{ doc(\'a\') }}", columns: [{name: location, tests: [unique]}]}]',
  'sources: [{name: raw, tables: [{name: a, identifier: a_v2}]}]',
  'models: {shop: {marts: {+materialized: table}}}',
  'seeds: {shop: {a: {+column_types: {location: text}}}}',
  'vars: {language: en}',
  '',
])('allows %s', (source) => expect(refusals(source)).toEqual([]));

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
])('refuses %s', (source) => expect(refusals(source)).not.toEqual([]));

it('allows existing hooks and variables, but not changing or copying them', () => {
  const before = 'models: {a: &a {+post-hook: one, +schema: "{{ env_var(\'A\') }}"}, b: {}}';
  expect(refusals(`vars: {day: 1}\n${before}`, before)).toEqual([]);
  expect(refusals(before.replace('one', 'two'), before)).toHaveLength(1);
  expect(refusals(before.replace("'A'", "'B'"), before)).toHaveLength(1);
  expect(refusals(before.replace('b: {}', 'b: {<<: *a}'), before)).toHaveLength(1);
});

it('lets a fix for broken YAML keep its hooks', () => {
  const valid = 'name: shop\non-run-end: [select 1]\nvars:\n  days: [1, 2]\n';
  expect(refusals(valid, valid.replace('2]', '2'))).toEqual([]);
});
