import { expect, test } from 'vitest';
import { parse, parseDocument, visit } from 'yaml';
import { z } from 'zod';
import { loadGlossary } from '../../agent-image/catalogs/glossary.js';
import { parsePolicy } from '../../agent-image/proof/policy-file.js';
import { tryRowsShape } from '../../agent-image/proof/synthetic/try-rows.js';
import { inputsSchema } from '../../cli/action/inputs.js';
import { parseOwners } from '../../cli/action/owners.js';
import { parseJson } from '../../orchestrator/config/json-file.js';
import { settingsSchema, workflowSchema } from '../../orchestrator/config/schemas.js';
import { revertParamsSchema } from '../../orchestrator/incidents/trigger.js';
import { runParamsSchema } from '../../orchestrator/triggers/request-schemas.js';
import { PAGES, read } from './manual.js';

const override = workflowSchema.partial();

/** Helm merges a file over the chart's values before it checks them. */
function checkValues(text: string): void {
  const given = z.record(z.string(), z.record(z.string(), z.unknown())).parse(parse(text));
  const values = parse(read('helm/values.yaml')) as Record<string, object>;
  for (const [name, value] of Object.entries(given)) values[name] = { ...values[name], ...value };
  z.fromJSONSchema(JSON.parse(read('helm/values.schema.json')) as z.core.JSONSchema.JSONSchema).parse(values);
  settingsSchema.parse({ version: 1, ...given.config });
  z.record(z.string(), override).parse(given.workflows ?? {});
}

function checkGithubWorkflow(text: string): void {
  const step = z.object({
    uses: z.string().default(''),
    with: z.record(z.string(), z.unknown()).default({}),
  });
  const { jobs } = z
    .object({ jobs: z.record(z.string(), z.object({ steps: z.array(step) })) })
    .parse(parse(text));
  const midwatchSteps = Object.values(jobs).flatMap(({ steps }) =>
    steps.filter(({ uses }) => uses.includes('/midwatch@')),
  );
  expect(midwatchSteps).toHaveLength(1);
  expect(Object.keys(inputsSchema.shape)).toEqual(
    expect.arrayContaining(Object.keys(midwatchSteps[0]?.with ?? {})),
  );
}

async function checkGlossary(text: string): Promise<void> {
  const files = new Map([['glossary.yml', { mode: '100644', size: text.length }]]);
  const repository = { files: () => Promise.resolve(files), read: () => Promise.resolve(text) };
  const { terms, problems } = await loadGlossary(repository, 'HEAD');
  expect(problems).toEqual([]);
  expect(terms.size).toBeGreaterThan(0);
}

/** Keyed by the word after a code block's language. Each throws on an invalid example. */
const KINDS: Record<string, (text: string) => unknown> = {
  'midwatch.json': (text) => parseJson(text, settingsSchema, 'midwatch.json'),
  workflow: (text) => parseJson(text, override, 'workflow.json'),
  'policy.yml': (text) => parsePolicy(text, 'policy.yml'),
  'values.yaml': checkValues,
  'github-workflow': checkGithubWorkflow,
  owners: (text) => parseOwners(Buffer.from(text), 'midwatch-owners.json'),
  glossary: checkGlossary,
  try_rows: (text) => z.object(tryRowsShape).parse(JSON.parse(text)),
  // Other programs' formats, of which only the syntax is checked.
  mcp: JSON.parse,
  dbt: parse,
  alertmanager: parse,
};

const examples = PAGES.flatMap(({ file, blocks }) =>
  blocks.filter(({ language }) => /^(jsonc?|ya?ml)$/.test(language)).map((block) => ({ file, ...block })),
);

test.each(examples)('the $kind example in $file is valid', async ({ kind, text }) => {
  expect(Object.keys(KINDS)).toContain(kind);
  await KINDS[kind]?.(text);
  // In `{ a: one, two }` the comma ends the value, which leaves `two` as a key with no value.
  visit(parseDocument(text), { Pair: (_, { key, value }) => expect(value, String(key)).not.toBeNull() });
});

test('the parameters in command lines and SQL are valid', () => {
  const params = PAGES.flatMap(({ blocks }) => blocks)
    .filter(({ language }) => language === 'sh' || language === 'sql')
    .flatMap(({ text }) => text.match(/(?<=')\{".*\}(?=')/g) ?? []);
  expect(params.length).toBeGreaterThan(3);
  for (const text of params)
    parseJson(text, text.includes('run_id') ? revertParamsSchema : runParamsSchema, text);
});
