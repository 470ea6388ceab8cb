import type { Browser, Page } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { launchChromium } from '../../../support/chromium.js';

/** Starts a browser for this file's tests. Returns a function that opens a tab. */
export function useChromium(viewport = { width: 360, height: 640 }) {
  let browser: Browser;
  beforeAll(async () => void (browser = await launchChromium()));
  afterAll(() => browser.close());
  return async (...origins: string[]) => watch(await browser.newPage({ viewport }), origins);
}

/** The test fails on a script error, a breach of the CSP, or a request to any other server. */
function watch(page: Page, origins: string[]): Page {
  page.setDefaultTimeout(20_000);
  const problems: string[] = [];
  page.on('pageerror', ({ message }) => problems.push(message));
  page.on('console', (message) => /Content.Security/i.test(message.text()) && problems.push(message.text()));
  page.on(
    'request',
    (request) => origins.includes(new URL(request.url()).origin) || problems.push(request.url()),
  );
  onTestFinished(async () => {
    await page.close();
    expect(problems).toEqual([]);
  });
  return page;
}

export const readText = (page: Page, selector: string) => page.locator(selector).innerText();
