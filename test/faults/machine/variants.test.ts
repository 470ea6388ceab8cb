// Files as editors, shells and chat windows save them.
import { expect, test } from 'vitest';
import { belongsToOtherTool, parsePolicy } from '../../../agent-image/proof/policy-file.js';
import { openCheckout } from '../../../orchestrator/config/checkout.js';
import { loadConfig } from '../../../orchestrator/config/config.js';
import { readLastFailure } from '../../../orchestrator/config/working-tree.js';
import { buildDigest } from '../../../orchestrator/triggers/dbt-digest.js';
import { toTriggerPayloads } from '../../../orchestrator/triggers/dbt-run.js';
import { dbtProject } from '../../support/projects.js';
import { tempDir, tempRepo } from '../../support/repo.js';
import { REQUEST } from '../../support/runs.js';

const POLICY =
  'version: 1\nrules:\n  - name: a\n    when: { condition: lost_rows, table: café }\n    then: block\n';
const fenced = (text: string) => `\`\`\`\n${text}\n\`\`\`\n`;
const runResults = (status: string, args: object = {}) =>
  JSON.stringify({
    args: { which: 'build', target: 'prod', ...args },
    results: [
      { unique_id: 'model.shop.a', status: 'success' },
      { unique_id: 'model.shop.b', status },
    ],
  });

async function readAsFix(results: string | Buffer) {
  const repo = tempRepo(dbtProject());
  repo.write({ 'target/run_results.json': results });
  return readLastFailure(await openCheckout(repo.dir), { ...REQUEST.pipeline, path: '.' });
}

test.each([
  ['in UTF-16', Buffer.from(`\uFEFF${runResults('error')}`, 'utf16le')],
  ['with a status in capitals', runResults(' ERROR ')],
  ['with a microbatch model that half failed', runResults('partial success')],
  ['with the variables as text', runResults('error', { vars: '{day: 3}' })],
])('fix reads a run_results.json %s', async (_, results) => {
  expect((await readAsFix(results)).failure).toMatchObject({ node: 'model.shop.b', target: 'prod' });
});

test('fix says so when a run_results.json cannot be read, and not when it holds no failure', async () => {
  expect((await readAsFix(runResults('error').slice(0, -9))).caveats).toEqual([
    expect.stringContaining('cannot be read'),
  ]);
  expect((await readAsFix(runResults('success'))).caveats).toEqual([]);
});

test.each([
  ['Error', { status: 'failed' }],
  ['crashed', { passed: ['model.shop.a'] }],
  ['no-op', { status: 'succeeded', passed: undefined }],
])('report reads a status of %s without guessing', async (status, reading) => {
  const { run } = await buildDigest(
    tempDir({ 'run_results.json': runResults(status, { which: 'Build' }) }),
    undefined,
  );
  expect(toTriggerPayloads(run)).toMatchObject([reading]);
});

test.each([
  [Buffer.from(POLICY, 'latin1').toString(), 'policy.yml:4:45: is not UTF-8'],
  [Buffer.from(POLICY, 'utf16le').toString(), 'policy.yml:1:1: is not UTF-8'],
  [POLICY.replace(': 1', ':\u00A01'), 'policy.yml:1:9: holds a no-break space'],
  [fenced(POLICY), 'policy.yml:1:1: is in a Markdown code block'],
])('a policy is refused with its cause: %#', (text, message) => {
  expect(belongsToOtherTool(text)).toBe(false);
  expect(() => parsePolicy(text, 'policy.yml')).toThrow(message);
});

test.each([
  [{ 'midwatch.json': fenced('{"version": 1}') }, 'midwatch.json:1:1: is in a Markdown code block'],
  [
    { 'midwatch.json': '{"version": 1}', 'workflows/w.json': '{"max_turns": NaN}' },
    'write numbers in digits',
  ],
])('a configuration is refused with its cause: %#', async (files, message) => {
  await expect(loadConfig(tempDir(files))).rejects.toThrow(message);
});
