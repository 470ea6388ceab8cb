import { once } from 'node:events';
import { get, type IncomingMessage } from 'node:http';
import { expect, onTestFinished, test, vi } from 'vitest';
import { startMidwatch } from '../../../support/cli.js';
import { TOKEN } from '../../../support/http.js';
import { STORES } from '../../../support/postgres.js';
import { listCommands, paste, site } from './site.js';

const BEARER = { authorization: `Bearer ${TOKEN}` };
const textAt = async (url: string) => (await fetch(url, { headers: BEARER })).text();

/** Not fetch, which overwrites the headers that a browser would set. */
async function statusAt(url: string, headers: Record<string, string> = {}) {
  const [response] = (await once(get(url, { headers }), 'response')) as [IncomingMessage];
  return response.resume().statusCode;
}

function signIn(url: string, next = '/runs', headers = {}) {
  return fetch(`${url}/login`, {
    method: 'POST',
    body: new URLSearchParams({ token: TOKEN, next }),
    headers,
    redirect: 'manual',
  });
}

test('ten wrong tokens close the form for the rest of the minute, and a session goes on', async () => {
  const { url, clock } = await site();
  const cookie = (await signIn(url)).headers.get('set-cookie')?.split(';')[0] ?? '';
  const guesses = Array.from({ length: 12 }, (_, at) =>
    fetch(`${url}/login`, {
      method: 'POST',
      body: new URLSearchParams({ token: 'wrong' }),
      headers: { 'x-forwarded-for': `192.0.2.${at}` },
    }),
  );
  const statuses = (await Promise.all(guesses)).map(({ status }) => status);
  expect(statuses.toSorted((a, b) => a - b)).toEqual([...Array<number>(10).fill(401), 429, 429]);

  clock.now += 45_000;
  const refused = await signIn(url);
  expect([refused.status, refused.headers.get('retry-after')]).toEqual([429, '15']);
  expect(await refused.text()).toContain('Try again in 15 seconds.');
  expect(await statusAt(`${url}/runs`, { cookie })).toBe(200);

  clock.now += 15_000;
  expect((await signIn(url)).status).toBe(303);
});

test('the cookie opens the pages for a week, and never the API', async () => {
  const { url, clock, ended } = await site();
  const set =
    (await signIn(url, '/runs', { origin: 'https://midwatch.example.com' })).headers.get('set-cookie') ?? '';
  expect(set).toMatch(/Max-Age=604800; Path=\/; HttpOnly; Secure; SameSite=Lax/);
  expect(set).not.toContain(TOKEN);
  const cookie = set.split(';')[0] ?? '';
  for (const path of ['/', '/runs', `/runs/${await ended()}`, '/scorecard']) {
    const tries = [
      {},
      { cookie },
      BEARER,
      { authorization: 'Bearer other' },
      { cookie: cookie.replace('=1', '=2') },
    ];
    expect(await Promise.all(tries.map((headers) => statusAt(url + path, headers)))).toEqual([
      401, 200, 200, 401, 401,
    ]);
  }
  expect(await statusAt(`${url}/v1/runs`, { cookie })).toBe(401);
  clock.now += 7 * 86_400_000;
  expect(await statusAt(url, { cookie })).toBe(401);
});

test('signing in returns only to a page of its own', async () => {
  const { url } = await site();
  const after = async (next: string) => (await signIn(url, next)).headers.get('location');
  expect(await after('/scorecard?by=day')).toBe('/scorecard?by=day');
  for (const next of [
    '//example.com',
    '/\\example.com',
    'https://example.com/runs',
    '/runs?\r\nx: y',
    '/v1/runs',
    '',
  ])
    expect(await after(next)).toBe('/');
});

test('with no token, another site may link to a page, and no more', async () => {
  const { url } = await site({ token: '' });
  const from = (dest: string) => ({ 'sec-fetch-site': 'cross-site', 'sec-fetch-dest': dest });
  expect(await statusAt(url, from('document'))).toBe(200);
  expect(await statusAt(url, from('iframe'))).toBe(403);
  expect(await statusAt(url, from('empty'))).toBe(403);
  expect(await statusAt(url, { host: 'example.com' })).toBe(403);
  expect(await statusAt(`${url}/v1/runs`, from('document'))).toBe(403);
});

test('works under the path of public_url, whether or not a proxy strips it', async () => {
  const { url, ended } = await site({ publicUrl: 'https://example.com/tools/midwatch/' });
  const page = `/runs/${await ended()}`;
  for (const root of [url, `${url}/tools/midwatch`]) {
    expect(await textAt(`${root}/runs`)).toContain(`href="/tools/midwatch${page}"`);
    expect(await textAt(`${root}/`)).toContain(`href="/tools/midwatch${page}"`);
    expect(await (await fetch(root + page)).text()).toContain(`value="${page}"`);
    expect((await signIn(root, page)).headers.get('location')).toBe(`/tools/midwatch${page}`);
  }
});

test.each(STORES)('filters, pages and relates runs on %s, and explains bad input', async (kind) => {
  const { url, db, ended, recordPullRequest } = await site({ kind });
  const fix = await ended({ pipeline: 'a_b' }, { pull_request_url: 'javascript:void 0' });
  const followUp = await ended({ pipeline: 'aXb', earlier: fix, request: { mode: 'follow_up' } });
  const waiting = await ended({ request: { mode: 'diagnose' } }, { outcome: 'escalate' });
  await ended({ request: { mode: 'recheck' } });
  await db.insertInto('chains').values({ run_id: waiting, state: 'waiting', facts: '{}' }).execute();
  await recordPullRequest(fix, 'merged', { phase: 'worse' });
  const linked = async (path: string) => (await textAt(url + path)).match(/(?<=href="\/runs\/)\w+/g) ?? [];

  expect(await linked('/runs?status=&kind=')).toEqual([waiting, followUp, fix]);
  expect(await linked('/runs?pipeline=A_B')).toEqual([fix]);
  expect(await linked('/runs?status=waiting')).toEqual([waiting]);
  expect(await linked(`/runs?before=${followUp}`)).toEqual([fix]);
  expect(await linked(`/runs/${fix}`)).toEqual([followUp]);
  expect(await linked(`/runs/${followUp}`)).toEqual([fix]);
  expect(await textAt(`${url}/runs/${waiting}`)).toContain(`midwatch approve ${waiting}`);
  expect(await textAt(`${url}/runs/${fix}`)).toMatch(/production is worse[^]*midwatch revert/);
  expect(await textAt(`${url}/runs/${fix}`)).not.toContain('javascript:');
  const statuses = {
    '/runs/none': 404,
    '/runs/%00': 404,
    '/runs?status=x': 400,
    '/scorecard?since=x': 400,
    '/runs?pipeline=%00': 200,
    '/scorecard?pipeline=%00': 200,
  };
  for (const [path, status] of Object.entries(statuses))
    expect(await statusAt(url + path, BEARER), path).toBe(status);
});

test('`midwatch demo --serve` shows its runs with no key, until it is stopped', async () => {
  const { child, output, done } = startMidwatch(['demo', '--serve']);
  onTestFinished(() => void child.kill());
  await vi.waitUntil(() => output.stdout.includes('Ctrl-C') || child.exitCode !== null, { timeout: 120_000 });
  expect(child.exitCode, output.stderr).toBeNull();
  const url = /runs are at (\S+)/.exec(output.stdout)?.[1] ?? '';
  const list = await (await fetch(url)).text();
  expect(list).toMatch(/&nbsp;Action needed[^]*&nbsp;Merged/);
  const fix = /&nbsp;Merged[^]*?href="\/runs\/(\w+)"/.exec(list)?.[1];
  const page = await (await fetch(`${url}/${fix}`)).text();
  expect(page).toMatch(/id="diff"[^]*<del>[^]*<ins>/);
  expect(page).toContain('These steps rely on what was done before merging.');
  const revert = listCommands(page).find((text) => text.includes('midwatch revert')) ?? '';
  expect(await paste(`${revert} --json`, { MIDWATCH_DBT: process.env.MIDWATCH_DBT })).toContain(
    '"outcome": "pull_request"',
  );
  child.kill('SIGINT');
  expect((await done).code).toBe(0);
});
