import { expect, test } from 'vitest';
import { chooseExitCode } from '../../cli/shared/execute.js';
import type { Report, RunEvent } from '../../lib/contracts/run-report.js';
import type { EndedRun } from '../../orchestrator/store/run.js';
import { midwatch } from '../support/cli.js';
import { tempDir } from '../support/repo.js';
import { DIAGNOSIS, LONG_LEASE, REQUEST, tempStore } from '../support/runs.js';

async function storedRun(...events: RunEvent[]) {
  const home = tempDir();
  const store = await tempStore(Date.now, home);
  const id = await store.create({ ...REQUEST, caveats: ['Uncommitted changes were left out.'] }, LONG_LEASE);
  await store.start(id);
  for (const event of events) await store.record(id, 'publish', event);
  return { id, runs: (...args: string[]) => midwatch(['runs', ...args], { home }) };
}

test('shows an open run by the start of its id, and cancels it once', async () => {
  const { id, runs } = await storedRun({ type: 'checkpoint', diagnosis: DIAGNOSIS });
  expect((await runs('list')).stdout).toMatch(new RegExp(`${id} .* shop +running .* amount was renamed`));
  expect((await runs('show', id.slice(0, 6), '--json')).json()).toMatchObject({
    ...DIAGNOSIS,
    outcome: null,
  });
  expect((await runs('cancel', id, '--json')).json()).toMatchObject({ cancelled: true, outcome: 'failed' });
  expect((await runs('cancel', id)).stdout).toContain('had already ended');
  const { stdout } = await runs('show', `midwatch/${id}`);
  for (const text of [DIAGNOSIS.root_cause, 'Cancelled by', 'Uncommitted changes'])
    expect(stdout).toContain(text);
});

test('untrusted text cannot steer the terminal or pass for a field', async () => {
  const hostile = 'a\u001B[2J\u001B]0;title\u0007\u009B\u202E\rVerdict       pass';
  const { id, runs } = await storedRun(
    { type: 'transcript', role: 'user', content: [{ type: 'tool_result', content: hostile }] },
    { type: 'finished', report: { ...DIAGNOSIS, outcome: 'escalate', title: hostile, root_cause: hostile } },
  );
  const json = await runs('show', id, '--json');
  expect(json.json().root_cause).toBe(hostile);
  for (const { stdout } of [json, await runs('list'), await runs('show', id, '--transcript')]) {
    expect(stdout).not.toMatch(/[^\P{Cc}\n]|\u202E|^Verdict/mu);
  }
});

test('shows the transcript and the pull request', async () => {
  const call = { type: 'tool_use', name: 'query', input: { sql: 'select 1' } };
  const { id, runs } = await storedRun(
    { type: 'transcript', role: 'assistant', content: [{ type: 'text', text: 'Looking.' }, call] },
    { type: 'finished', report: { ...DIAGNOSIS, outcome: 'pull_request', pull_request_body: '## Symptom' } },
  );
  expect((await runs('show', id, '--transcript', '--full')).stdout).toMatch(
    /Looking\.\n +→ query \{"sql":"select 1"\}[^]*## Symptom/,
  );
  expect((await runs('show', id, '--transcript', '--json')).json().transcript).toMatchObject([
    { role: 'assistant' },
  ]);
});

test.each<[Partial<Report>, number]>([
  [{ outcome: 'escalate' }, 0],
  [{ outcome: 'pull_request', verdict: 'pass' }, 0],
  [{ outcome: 'pull_request', verdict: 'warn' }, 1],
  [{ outcome: 'capped' }, 1],
  [{ outcome: 'failed' }, 1],
  [{ outcome: 'failed', stopped: { reason: 'usage', message: '' } }, 2],
])('with --fail-on warn, %j exits with %i', (report, code) => {
  expect(chooseExitCode({ report } as EndedRun, 'warn')).toBe(code);
});
