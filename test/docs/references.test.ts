import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import type { z } from 'zod';
import { CONDITIONS } from '../../agent-image/proof/evidence.js';
import { parsePolicy, policyJsonSchema } from '../../agent-image/proof/policy-file.js';
import { RULES } from '../../agent-image/scan/smells/rules/index.js';
import { inputsSchema } from '../../cli/action/inputs.js';
import { packageRoot } from '../../lib/util/paths.js';
import { findCodeSpans, findRows, parseKeys, parseLiteral, read } from './manual.js';

type Schema = z.core.JSONSchema.JSONSchema;

interface Key {
  path: string;
  /** "Required", a value, or nothing. */
  fallback: unknown;
  choices: unknown[];
}

const isSchema = (value: unknown): value is Schema => typeof value === 'object' && value !== null;
const isEmpty = (value: unknown) => isSchema(value) && Object.keys(value).length === 0;

/** The object that a schema holds: itself, a list's item, a map's value or one side of a union. */
function findObject(schema: Schema): Schema | undefined {
  if (schema.properties) return schema;
  return [schema.items, schema.additionalProperties, ...(schema.anyOf ?? [])]
    .filter(isSchema)
    .find(({ properties }) => properties);
}

/** The leaf keys. A key with no default inherits it from its parent's default. */
function listKeys(schema: Schema, prefix = ''): Key[] {
  const { properties = {}, required = [] } = findObject(schema) ?? {};
  return Object.entries(properties).flatMap(([name, child]) => {
    if (!isSchema(child) || name === '$schema') return [];
    const path = prefix + name;
    if (findObject(child)) return listKeys(child, `${path}.`);
    const value = child.default ?? (isSchema(schema.default) ? schema.default[name] : undefined);
    const fallback = required.includes(name) ? 'Required' : isEmpty(value) ? undefined : value;
    return [{ path, fallback, choices: child.enum ?? [] }];
  });
}

const POLICY_KEYS: Key[] = [
  // The conditions have their own table.
  ...listKeys(policyJsonSchema()).map((key) =>
    key.path === 'rules.when.condition' ? { ...key, choices: [] } : key,
  ),
  ...['rules', 'rules.when'].map((path) => ({ path, fallback: 'Required', choices: [] })),
];

/** The prefix of the keys under each heading of docs/policy.md. */
const POLICY_SECTIONS: Record<string, string> = {
  Policy: '',
  Rules: 'rules.',
  Filters: 'rules.when.',
  Budget: 'budget.',
};

/** As YAML, so that a string needs no quotes. A number may have commas. */
function parseDefault(cell = ''): unknown {
  if (cell === 'Required') return cell;
  if (/^[\d,]+$/.test(cell)) return Number(cell.replaceAll(',', ''));
  return parse(parseLiteral(cell) ?? '') ?? undefined;
}

const byPath = (a: { path: string }, b: { path: string }) => a.path.localeCompare(b.path);

test('each key of policy.yml is listed once, with its default and choices', () => {
  const documented = findRows('docs/policy.md', 'Key').flatMap((row) =>
    parseKeys(row.Key).map((key) => ({ path: `${POLICY_SECTIONS[row.heading]}${key}`, row })),
  );
  expect(
    documented.map(({ path, row }) => ({ path, fallback: parseDefault(row.Default) })).toSorted(byPath),
  ).toEqual(POLICY_KEYS.map(({ path, fallback }) => ({ path, fallback })).toSorted(byPath));
  for (const { path, choices } of POLICY_KEYS) {
    const { row } = documented.find((each) => each.path === path) ?? {};
    expect(findCodeSpans(row?.Meaning), path).toEqual(expect.arrayContaining(choices));
  }
});

test("each condition is listed once, with the default policy's verdict", () => {
  const { rules } = parsePolicy(read('workflows/policy.yml'), 'policy.yml');
  const general = rules.filter(({ when }) => Object.keys(when).length === 1);
  const real = Object.keys(CONDITIONS).map(
    (condition) => `${condition} ${general.find(({ when }) => when.condition === condition)?.then}`,
  );
  const documented = findRows('docs/policy.md', 'Condition').map(
    (row) => `${parseLiteral(row.Condition)} ${parseLiteral(row.Default)}`,
  );
  expect(documented.toSorted()).toEqual(real.toSorted());
});

test('the environment has each variable that the source reads, and no other', () => {
  /** Set by midwatch for its own processes, or by the Action's runner. */
  const internal = /^(MIDWATCH_(JOB_\w+|POD)|GITHUB_EVENT_NAME)$/;
  const source = execFileSync(
    'grep',
    ['-rhE', '--include=*.ts', '[A-Z]_[A-Z]', 'agent-image', 'cli', 'lib', 'orchestrator'],
    { cwd: packageRoot, encoding: 'utf8' },
  );
  const used = source.match(/(?<=\benv\.)(MIDWATCH|GITHUB|SLACK|SMTP|ANTHROPIC|DATAHUB|DBT)_[A-Z_]+/g) ?? [];
  const documented = findRows('docs/configuration.md', 'Variable').flatMap((row) =>
    findCodeSpans(row.Variable),
  );
  expect(used.filter((name) => !internal.test(name) && !documented.includes(name))).toEqual([]);
  // The source puts these two names together.
  const composed = ['MIDWATCH_SNOWFLAKE_URL', 'GITHUB_APP_PRIVATE_KEY_FILE'];
  expect(documented.filter((name) => !source.includes(name) && !composed.includes(name))).toEqual([]);
});

test("the Action's inputs are listed, with their defaults", () => {
  const defaults: Record<string, unknown> = inputsSchema.parse({ 'github-token': 'token' });
  const documented = findRows('docs/integrations.md', 'Input').flatMap((row) =>
    findCodeSpans(row.Input).map((name) => ({ name, value: parseLiteral(row.Default) })),
  );
  expect(documented.map(({ name }) => name).toSorted()).toEqual(Object.keys(inputsSchema.shape).toSorted());
  for (const { name, value } of documented) if (value) expect(String(defaults[name]), name).toBe(value);
});

test("the chart's values are listed", () => {
  const values = parse(read('helm/values.yaml')) as Record<string, object>;
  /** Their keys are the user's own, or are documented as midwatch.json's. */
  const open = ['config', 'workflows', 'instructions', 'schedules', 'jobs', 'replicas'];
  const real = Object.entries(values).flatMap(([name, value]) =>
    open.includes(name) ? [name] : Object.keys(value).map((key) => `${name}.${key}`),
  );
  const documented = findRows('docs/kubernetes.md', 'Value').flatMap((row) => parseKeys(row.Value));
  expect(documented.map((key) => key.replace(/\."?NAME.*/, '')).toSorted()).toEqual(real.toSorted());
});

test('the rules of the scan are listed', () => {
  const documented = findRows('docs/scan.md', 'Rule').flatMap((row) => findCodeSpans(row.Rule));
  expect(documented.toSorted()).toEqual(RULES.map(({ name }) => name).toSorted());
});
