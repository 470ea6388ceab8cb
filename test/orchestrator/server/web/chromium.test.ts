import { expect, test } from 'vitest';
import { startStub, TOKEN } from '../../../support/http.js';
import { DIAGNOSIS } from '../../../support/runs.js';
import { readText, useChromium } from './browser.js';
import { fullDiff, fullReport, site } from './site.js';

const MARKUP = `"'></pre></svg></title><img src=x class=injected><script class=injected>document.title=1</script>`;

const tab = useChromium();

test.each([TOKEN, ''])('a link from another site leads to the run (token %j)', async (token) => {
  const { url, ended } = await site({ token });
  const link = `${url}/runs/${await ended({}, fullReport(), fullDiff())}#rollback`;
  const stub = await startStub((_, response) =>
    response.setHeader('content-type', 'text/html').end(`<a href="${link}">run</a>`),
  );
  const chat = stub.replace('127.0.0.1', 'localhost');
  const page = await tab(url, chat);
  const follow = async () => {
    await page.goto(chat);
    await page.getByRole('link').click();
  };
  await follow();
  if (token) {
    await page.getByLabel('Token').fill('wrong');
    await page.keyboard.press('Enter');
    await page.getByRole('alert').waitFor();
    await page.getByLabel('Token').fill(token);
    await page.keyboard.press('Enter');
    await page.waitForURL(link);
    expect(await page.evaluate('document.cookie')).toBe('');
    await follow();
  }
  expect(await readText(page, '#verdict')).toContain('Needs a decision');
  if (!token) return;
  await page.getByRole('button', { name: 'Sign out' }).click();
  await page.getByRole('heading', { name: 'Sign in' }).waitFor();
});

test('the list is filtered, paged and opened by keyboard', async () => {
  const { url, ended } = await site({ token: '' });
  const oldest = await ended({ pipeline: 'billing' });
  for (let i = 0; i < 30; i++) await ended({ pipeline: 'billing' });
  await ended({ pipeline: 'shop' });
  const page = await tab(url);
  await page.goto(`${url}/runs`);
  const press = async (...keys: string[]) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  await press('Tab');
  expect(await readText(page, ':focus')).toBe('Skip to the content');
  expect(await page.evaluate('getComputedStyle(document.activeElement).outlineStyle')).toBe('solid');
  await press('Enter', 'Tab', 'b', 'i', 'l', 'Enter');
  await page.waitForURL(/pipeline=bil/);
  expect(await readText(page, '.rows')).not.toContain('shop');
  await page.getByRole('link', { name: 'Older runs' }).press('Enter');
  await page.waitForURL(/pipeline=bil&before=/);
  await page.locator('.rows a').press('Enter');
  await page.waitForURL(`${url}/runs/${oldest}`);
});

test('Back shows the filter that selected the rows', async () => {
  const { url, ended } = await site({ token: '' });
  await ended({ pipeline: 'orders' }, { outcome: 'escalate' });
  await ended({ pipeline: 'orders_eu' }, { outcome: 'failed' });
  const page = await tab(url);
  await page.goto(`${url}/runs?pipeline=orders&status=escalate`);
  await page.getByLabel('Pipeline').fill('orders_eu');
  await page.getByLabel('Status').selectOption('failed');
  await page.getByRole('button', { name: 'Filter' }).click();
  await page.waitForURL(/status=failed/);
  await page.goBack();
  expect(await page.getByLabel('Pipeline').inputValue()).toBe('orders');
  expect(await page.getByLabel('Status').inputValue()).toBe('escalate');
  expect(await readText(page, '.rows .mark')).toContain('Action needed');
});

test('a run has its verdict on the first screen, and its proof below', async () => {
  const { url, ended } = await site({ token: '' });
  const page = await tab(url);
  await page.goto(`${url}/runs/${await ended({ turns: 3, cost_usd: 0.4 }, fullReport(), fullDiff())}`);
  expect((await page.getByRole('link', { name: 'Open the pull request' }).boundingBox())?.y).toBeLessThan(
    590,
  );
  expect(await page.locator('#diff del').allInnerTexts()).toEqual([
    '--- an old comment',
    '-select id, email from raw.customers',
  ]);
  expect(await readText(page, '#data')).toContain('2 now NULL');
  expect(await page.getByRole('img', { name: /reaches 1 table/ }).textContent()).toContain('weekly_revenue');
  expect(await readText(page, '#blast-radius ul')).toContain('distorted · weekly_revenue');
  expect(await readText(page, '#rollback')).toContain('dbt build');
  expect(await readText(page, '#cost')).toContain('$0.40');
});

test('a running run updates, and keeps the scroll position, the focus and what is open', async () => {
  const { url, store, start, finish } = await site({ token: '' });
  const id = await start();
  await store.record(id, 'repair', {
    type: 'transcript',
    role: 'user',
    content: 'A long briefing.\n'.repeat(80),
  });
  const page = await tab(url);
  await page.goto(`${url}/runs/${id}`);
  expect(await page.locator('#transcript pre').isVisible()).toBe(false);
  await page.locator('summary').press('Enter');
  await page.evaluate('document.querySelector("#cost").scrollIntoView()');
  const place = async () => (await page.locator('summary').boundingBox())?.y ?? NaN;
  const before = await place();

  await store.record(id, 'repair', { type: 'progress', message: 'Proving the fix' });
  await store.record(id, 'repair', { type: 'checkpoint', diagnosis: DIAGNOSIS });
  await page.getByRole('log').getByText('Proving the fix').waitFor();
  await finish(id, fullReport(), fullDiff());
  await page.getByRole('status').getByText('Ready for review').waitFor();
  expect(await readText(page, '#verdict')).toContain('Needs a decision');
  expect(await readText(page, ':focus')).toContain('Transcript');
  expect(Math.abs((await place()) - before)).toBeLessThan(2);
  expect(await page.locator('#transcript pre').isVisible()).toBe(true);
});

test('the scorecard plots each period, and narrows to a pipeline', async () => {
  const { url, clock, ended, recordPullRequest } = await site({ token: '' });
  await recordPullRequest(await ended({ alerts: 4, minutes: 5 }), 'merged');
  clock.now += 14 * 86_400_000;
  await ended({ pipeline: 'billing', alerts: 1 }, { outcome: 'escalate' });
  const page = await tab(url);
  await page.goto(`${url}/scorecard`);
  expect(await readText(page, '.tiles')).toMatch(/Failures\s+2\s+from 5 alerts/);
  expect(
    await page
      .getByRole('img', { name: /failure to PR/ })
      .locator('title')
      .allTextContents(),
  ).toEqual(['2030-01-07: 5 min (n=1)', '2030-01-14: unknown', '2030-01-21: unknown']);
  await page.getByRole('link', { name: 'billing' }).click();
  await page.waitForURL(/billing/);
  expect(await readText(page, '.tiles')).toMatch(/Failures\s+1\s[^]*Merged\s+not known yet/);
});

test('on every page, markup stays text and long words do not widen a phone', async () => {
  const { url, store, start, finish } = await site({ token: '' });
  const text = MARKUP + 'W'.repeat(150);
  const id = await start({ pipeline: text });
  await store.record(id, 'repair', { type: 'progress', message: text });
  await store.record(id, 'repair', {
    type: 'transcript',
    role: 'assistant',
    content: [{ type: 'text', text }],
  });
  const finding = { id: '1', rule: text, model: text, file: text, line: 1, reason: text, remedy: text };
  await finish(
    id,
    {
      ...fullReport(text),
      command: text,
      recovery: [{ text, command: text }],
      scan: {
        analysed: 1,
        suppressed: 0,
        unparsed: [],
        findings: [{ ...finding, status: 'advice', is_new: true }],
      },
    },
    fullDiff(text),
  );
  const page = await tab(url);
  const typed = encodeURIComponent(text);
  for (const path of [
    '/',
    '/runs',
    `/runs?pipeline=${typed}`,
    '/scorecard',
    `/scorecard?pipeline=${typed}`,
    `/runs/${typed}`,
    `/runs/${id}`,
  ]) {
    await page.goto(url + path);
    expect(await readText(page, 'main'), path).toContain(MARKUP.slice(0, 50));
    expect(await page.locator('.injected, main script').count(), path).toBe(0);
    expect(await page.evaluate('document.documentElement.scrollWidth'), path).toBe(360);
  }
  expect(await readText(page, '#diagnosis pre')).toContain(MARKUP);
  await page.emulateMedia({ colorScheme: 'dark' });
  expect(await page.evaluate('getComputedStyle(document.body).backgroundColor')).toBe('rgb(17, 20, 24)');
});
