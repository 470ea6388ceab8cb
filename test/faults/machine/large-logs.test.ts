import { appendFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { openCheckout } from '../../../orchestrator/config/checkout.js';
import { JsonShortener, readArtifact } from '../../../orchestrator/config/dbt-files.js';
import { readLastFailure } from '../../../orchestrator/config/working-tree.js';
import { midwatch } from '../../support/cli.js';
import { startApi } from '../../support/http.js';
import { dbtProject } from '../../support/projects.js';
import { tempDir, tempRepo } from '../../support/repo.js';
import { REQUEST } from '../../support/runs.js';

const MEGABYTE = 'x'.repeat(1e6);
/** TEST_LOG_MEGABYTES=200 takes longer, and needs no more memory. */
const MEGABYTES = Number(process.env.TEST_LOG_MEGABYTES ?? 60);
/** Less than a file's size, so a command that reads one whole dies. */
const SMALL_HEAP = { NODE_OPTIONS: '--max-old-space-size=56' };
const ERROR = 'Binder Error: no column "café"';
const FAILED = { unique_id: 'model.shop.totals', status: 'error', message: ERROR };

type Shape = [head: string, megabyte: (at: number) => string, tail: string];

function write(file: string, [head, megabyte, tail]: Shape): void {
  onTestFinished(() => rmSync(file));
  appendFileSync(file, head);
  for (let at = 0; at < MEGABYTES; at++) appendFileSync(file, megabyte(at));
  appendFileSync(file, tail);
}

const event = (name: string, data: object) =>
  `${JSON.stringify({ data, info: { name, invocation_id: 'one' } })}\n`;
const FAILURE_EVENT = event('RunResultError', { node_info: FAILED, msg: ERROR });
const CHATTER = event('SQLQuery', { msg: MEGABYTE.slice(0, 4000) }).repeat(250);
const passed = (id: string) =>
  `${JSON.stringify({ unique_id: `model.shop.m${id}`, status: 'success', compiled_code: MEGABYTE.slice(0, 2000) })},`;
const ONE_MESSAGE: Shape = [
  `{"args": {"target": "prod"}, "results": [${JSON.stringify(FAILED).slice(0, -2)}`,
  () => MEGABYTE,
  '"}]}',
];

test.each<[string, Shape]>([
  ['JSON log', [FAILURE_EVENT, () => CHATTER, event('CommandCompleted', { success: false })]],
  [
    'log event',
    [`prefix {"data": {"sql": "`, () => MEGABYTE, `", ${FAILURE_EVENT.slice('{"data":{'.length)}`],
  ],
  ['log with one line', ['', () => MEGABYTE, `\n${FAILURE_EVENT}`]],
  [
    'run_results.json with more nodes than a request holds',
    [
      '{"results": [',
      (at) => Array.from({ length: 500 }, (_, n) => passed(`${at}_${n}`)).join(''),
      `${JSON.stringify(FAILED)}]}`,
    ],
  ],
])('report finds the failure in a huge %s', async (_, shape) => {
  const api = await startApi();
  const file = join(tempDir(), 'dbt.json');
  write(file, shape);
  const { code, stderr } = await midwatch(['report', file], { env: { ...api.env, ...SMALL_HEAP } });
  expect(code, stderr).toBe(0);
  expect(api.dispatcherApi.triggers).toMatchObject([
    { failures: [{ node: FAILED.unique_id, error: ERROR }] },
  ]);
});

test('report finds a crash at the end of a huge dbt.log', async () => {
  const api = await startApi();
  const cwd = tempDir({ ...dbtProject(), 'logs/dbt.log': '' });
  write(join(cwd, 'logs/dbt.log'), [
    '',
    () => MEGABYTE,
    `\n02:00:00 [error] [Main]: Encountered an error:\n${ERROR}`,
  ]);
  await midwatch(['report', 'target', '--exit-code', '2'], { cwd, env: { ...api.env, ...SMALL_HEAP } });
  expect(api.dispatcherApi.triggers).toMatchObject([{ error: ERROR }]);
});

test.each([0, 10])('report finds a crash after %i MB of a dbt.log in UTF-16', async (megabytes) => {
  const api = await startApi();
  const log = `\uFEFF${MEGABYTE.repeat(megabytes)}\n02:00:00 [error] [Main]: Encountered an error:\n${ERROR}`;
  const cwd = tempDir({ ...dbtProject(), 'logs/dbt.log': Buffer.from(log, 'utf16le') });
  await midwatch(['report', 'target', '--exit-code', '2'], { cwd, env: api.env });
  expect(api.dispatcherApi.triggers).toMatchObject([{ error: ERROR }]);
});

test('fix reads the failure and its target beside a huge message', async () => {
  const repo = tempRepo(dbtProject());
  repo.write({ 'target/run_results.json': '' });
  write(join(repo.dir, 'target/run_results.json'), ONE_MESSAGE);
  const { failure } = await readLastFailure(await openCheckout(repo.dir), { ...REQUEST.pipeline, path: '.' });
  expect(failure).toMatchObject({ target: 'prod', error: expect.stringMatching(`^${ERROR}x+…$`) });
  expect((await readArtifact(join(repo.dir, 'target/run_results.json'))).length).toBeLessThan(100_000);
});

test('a string is never truncated inside an escape, wherever the chunks end', () => {
  const escapes = String.raw`\u00e9\"\\`.repeat(20_000);
  for (let shift = 0; shift < 10; shift++) {
    const json = `["${'x'.repeat(shift)}${escapes}", "next"]`;
    const shortener = new JsonShortener(1e6);
    for (const chunk of json.match(/.{1,997}/g) ?? []) shortener.write(chunk);
    const shortened = shortener.end() ?? '';
    expect(shortened.length).toBeLessThan(JSON.stringify(JSON.parse(json)).length);
    expect(JSON.parse(shortened)).toEqual([expect.stringMatching(/^x*[é"\\]+$/), 'next']);
  }
});

test('a huge artifact is rejected when too much of it remains, or it is not JSON', async () => {
  const [notJson, tooLong] = [join(tempDir(), 'a.json'), join(tempDir(), 'b.json')];
  write(notJson, ['{"a": ', () => MEGABYTE, '']);
  write(tooLong, ['[', () => `"${MEGABYTE.slice(0, 10_000)}",`.repeat(100), '0]']);
  await expect(readArtifact(notJson)).rejects.toThrow('not valid JSON');
  await expect(readArtifact(tooLong)).rejects.toThrow('over 50 MB remain');
});

test('a body of 200 MB is refused before it has all been sent, and the next is taken', async () => {
  const api = await startApi({ env: {} });
  let sent = 0;
  const body = new ReadableStream<Uint8Array>({
    pull: (stream) => (sent++ < 200 ? stream.enqueue(Buffer.from(MEGABYTE)) : stream.close()),
  });
  const path = '/v1/triggers/dbt';
  const response = await fetch(api.url + path, { method: 'POST', body, duplex: 'half' });
  expect([response.status, sent < 200]).toEqual([413, true]);
  expect(await response.text()).toContain('midwatch report');
  expect((await api.post(path, { results: [FAILED] })).status).toBe(202);
});
