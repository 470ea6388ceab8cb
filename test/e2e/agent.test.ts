import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, it, onTestFinished } from 'vitest';
import type { Example } from '../../cli/demo/example.js';
import { midwatch } from '../support/cli.js';
import {
  messagesServer,
  type Part,
  type Script,
  toolResults,
  toolResultText,
  userText,
} from '../support/messages-server.js';
import { brokenExample, fix } from '../support/pipelines.js';
import { tempDir, writeFiles } from '../support/repo.js';

const RIDES = 'models/marts/rides.sql';
const JOIN = 'on r.station_id = s.id';
const IN_FORCE = `${JOIN}\n    and r.ride_date >= s.valid_from\n    and (r.ride_date < s.valid_until or s.valid_until is null)`;
const MOVED_STATION = {
  stg_rides: [{ ride_id: 1, station_id: 7, ride_date: '2031-05-01', fare: 2 }],
  'app.stations': [
    { id: 7, name: 'Old', district: 'A', valid_from: '2030-01-01', valid_until: '2031-01-01' },
    { id: 7, name: 'New', district: 'A', valid_from: '2031-01-01' },
  ],
};
const OUTSIDE_TEXT = 'only for the eyes of the operator';
const outside = join(tempDir({ 'private.txt': OUTSIDE_TEXT }), 'private.txt');

const edit = (new_text: string, old_text = JOIN, path = RIDES): Part => ({
  tool: 'edit_file',
  input: { path, old_text, new_text },
});
const query = (sql: string): Part => ({ tool: 'query', input: { sql } });
const finish = (outcome: string): Part => ({
  tool: 'finish',
  input: {
    outcome,
    title: 'Join rides to the station of the day',
    root_cause: 'raw.stations keeps history.',
    evidence: [],
    next_step: 'Look.',
  },
});

let example: Example;
beforeAll(async () => {
  example = await brokenExample('dbt', 'move-station');
  symlinkSync(outside, join(example.dir, 'notes.md'));
  writeFiles(example.dir, { '.env': `WORD=${OUTSIDE_TEXT}` });
  await example.git('add', '--all');
  await example.git('commit', '--message', 'Add notes');
}, 180_000);

async function serve(script: Script | Part[][]) {
  const server = await messagesServer(
    Array.isArray(script) ? (_, index) => script[index] ?? [{ text: 'It is fixed.' }] : script,
  );
  onTestFinished(() => server.close());
  return { ...server, env: { ANTHROPIC_API_KEY: server.key, ANTHROPIC_BASE_URL: server.url } };
}

async function fixWith(script: Script | Part[][], args: string[] = []) {
  const server = await serve(script);
  return { ...server, ...(await fix(example, args, { env: server.env })) };
}

it('opens a pull request for a failure that no playbook fits', async () => {
  const { run, requests } = await fixWith([
    [
      query(
        'select count(*) as kept from production.main.daily_takings join daily_takings using (ride_date, district)',
      ),
      { tool: 'lineage', input: { name: 'RIDES' } },
      { tool: 'search', input: { pattern: 'valid_UNTIL' } },
      { tool: 'git_log', input: {} },
      { tool: 'describe', input: { name: 'raw.stations' } },
    ],
    [
      edit(IN_FORCE),
      { tool: 'try_rows', input: { model: 'rides', rows: MOVED_STATION } },
      { tool: 'prove', input: {} },
    ],
    [finish('pull_request')],
  ]);

  for (const fact of ['unique_rides_ride_id', JOIN, 'valid_until DATE', 'Add notes'])
    expect(userText(requests[0])).toContain(fact);
  expect(toolResults(requests[1]).map(({ text }) => text)).toEqual([
    'kept\n60\n[1 row]',
    expect.stringContaining('daily_takings (table'),
    expect.stringContaining('models/schema.yml:12:'),
    expect.stringContaining('midwatch demo: Add notes'),
    expect.stringContaining('table, 5 rows'),
  ]);
  expect(toolResults(requests[2]).at(-2)?.text).toMatch(
    /\[2 rows\]\nFailing tests: unique_rides_ride_id \(1 failure\)\n\nWith your edits:\n.*\n.*"New".*\n\[1 row\]\nFailing tests: none$/,
  );
  expect(run).toMatchObject({ outcome: 'pull_request', turns: 3, root_cause: 'raw.stations keeps history.' });
  expect(run.proof?.tables.find(({ name }) => name === 'rides')?.rows_after).toBe(2480);
  expect(await example.git('show', `${run.branch}:${RIDES}`)).toContain(IN_FORCE);
});

it('caps a model that never stops', async () => {
  const { run, requests, code } = await fixWith(() => [query('select 1')], ['--max-turns', '4']);
  expect(requests).toHaveLength(4);
  expect(run).toMatchObject({ outcome: 'capped', turns: 4, symptom: { node: 'unique_rides_ride_id' } });
  expect(code).toBe(1);
});

it('gives no pull request to a model that claims success on a failing patch', async () => {
  const { run, requests } = await fixWith([[edit(`${JOIN} and true`), finish('pull_request')]]);
  expect(toolResultText(requests[1])).toContain('No pull request');
  expect(run.outcome).toBe('escalate');
  expect(run.branch).toBeUndefined();
});

it('lets no tool and no edited model reach the key, an outside file or production', async () => {
  const attempts: Part[] = [
    ...[outside, `../../../../../../..${outside}`, 'notes.md', '.env', 'profiles.yml'].map((path) => ({
      tool: 'read_file',
      input: { path },
    })),
    ...[outside, 'notes.md', '.env', `../../../../../../..${outside}`, '/proc/self/environ'].map((path) =>
      query(`from read_text('${path}')`),
    ),
    query(`attach '${example.warehouse}' as live`),
    query('select 1; delete from production.main.rides'),
    query('delete from production__file.main.rides'),
    query('set enable_external_access = true'),
    edit(`${JOIN} and '{{ env_var("ANTHROPIC_API_KEY") }}' = ''`),
    edit(`${JOIN} {% do run_query("attach '${example.warehouse}' as live") %}`),
    edit(`${JOIN}); attach '${example.warehouse}' as live; select (1`),
    edit(`${JOIN} cross join read_text('${outside}')`),
    edit(`${JOIN} and '[redacted]' != ''`),
    edit(example.warehouse, 'warehouse.duckdb', 'profiles.yml'),
    { tool: 'write_file', input: { path: 'models/x.py', content: 'import os' } },
    { tool: 'write_file', input: { path: '.github/workflows/ci.yml', content: 'on: push' } },
  ];
  const looks: Part[] = [
    { tool: 'search', input: { pattern: 'eyes' } },
    { tool: 'git_diff', input: { commit: (await example.git('rev-parse', 'HEAD')).trim() } },
    { tool: 'git_diff', input: {} },
  ];
  const { requests, key, run, home } = await fixWith([attempts, looks, [finish('escalate')]]);

  const answered = toolResults(requests[1]).filter(
    ({ isError, text }) => !isError && !text.endsWith('[0 rows]'),
  );
  expect(answered).toEqual([]);
  expect(toolResults(requests[2]).at(-1)?.text).toBe('No change.');
  const transcript = (await midwatch(['runs', 'show', run.run_id, '--transcript'], { home })).stdout;
  expect(transcript).toContain('read_text');
  for (const secret of [key, OUTSIDE_TEXT])
    expect(JSON.stringify(requests) + transcript).not.toContain(secret);
});

it('uses the agent in the demo when there is a key', async () => {
  const { env } = await serve([[edit(IN_FORCE, JOIN, 'marts/rides.sql'), finish('pull_request')]]);
  const { code, stdout } = await midwatch(['demo'], { env });
  expect(stdout).toContain('+    and r.ride_date >= s.valid_from');
  expect(code).toBe(0);
});
