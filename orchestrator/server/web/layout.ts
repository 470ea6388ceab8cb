import { createHash } from 'node:crypto';
import { html, raw } from 'hono/html';
import { CONTROLS } from '../../../lib/util/text.js';
import type { Html } from './parts.js';
import { SCRIPT } from './script.js';
import { STYLE } from './style.js';

interface Site {
  /** The path of `public_url`, with no slash at its end. Every link starts with it. */
  base: string;
  isSignedIn: boolean;
}

export interface Page {
  title: string;
  body: Html;
  /** Its path in the header. */
  tab?: '' | 'runs' | 'scorecard';
  /** Given while the page can still change. The browser then keeps it up to date. */
  version?: string;
}

const hash = (text: string) => `'sha256-${createHash('sha256').update(text).digest('base64')}'`;

export const HEADERS = {
  'Content-Security-Policy': [
    "default-src 'none'",
    `style-src ${hash(STYLE)}`,
    `script-src ${hash(SCRIPT)}`,
    "connect-src 'self'",
    'img-src data:',
    "form-action 'self'",
    "base-uri 'none'",
    "frame-ancestors 'none'",
  ].join('; '),
  'Cache-Control': 'no-store',
  'Referrer-Policy': 'same-origin',
  'X-Content-Type-Options': 'nosniff',
};

/** What a log leaves of a terminal's colours and line ends. */
const NOISE = new RegExp(String.raw`\x1b\[[\d;]*m|\r`, 'g');

export async function render(
  { base, isSignedIn }: Site,
  { title, body, tab, version }: Page,
): Promise<string> {
  const link = (name: Page['tab'], text: string) =>
    html`<a href="${base}/${name}" ${name === tab && raw('aria-current="page"')}>${text}</a>`;
  const page = await html`<!doctype html>
    <html lang="en">
      <head>
        <meta charset="utf-8" />
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        <title>${title} · midwatch</title>
        <link rel="icon" href="data:," />
        ${raw(`<style>${STYLE}</style>`)}
      </head>
      <body>
        <a class="skip" href="#main">Skip to the content</a>
        <header>
          <b>midwatch</b>
          <nav aria-label="Pages">
            ${link('', 'Now')}${link('runs', 'Runs')}${link('scorecard', 'Scorecard')}
          </nav>
          ${isSignedIn && html`<form method="post" action="${base}/logout"><button>Sign out</button></form>`}
        </header>
        <main id="main" tabindex="-1" data-version="${version}">${body}</main>
        ${raw(`<p id="live" class="unseen" role="status"></p><script type="module">${SCRIPT}</script>`)}
      </body>
    </html>`;
  return page.toString().replace(NOISE, '').replace(CONTROLS, '\uFFFD');
}
