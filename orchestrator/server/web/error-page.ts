import { html } from 'hono/html';
import type { ContentfulStatusCode } from 'hono/utils/http-status';
import type { Kysely } from 'kysely';
import { Outage, UsageError } from '../../../lib/util/errors.js';
import { HttpError } from '../../http/http-error.js';
import { readBreaker } from '../../store/queue.js';
import type { Tables } from '../../store/tables.js';
import type { Page } from './layout.js';

const SQLITE_UNAVAILABLE = /^SQLITE_(BUSY|LOCKED|IOERR|FULL|CORRUPT|CANTOPEN|NOTADB)/;

export async function findErrorStatus(db: Kysely<Tables>, error: Error): Promise<ContentfulStatusCode> {
  if (error instanceof HttpError) return error.status;
  if (error instanceof UsageError) return 400;
  if (error instanceof Outage || SQLITE_UNAVAILABLE.test(String((error as NodeJS.ErrnoException).code)))
    return 503;
  // Any other error is midwatch's own, unless the simplest query fails too.
  return readBreaker(db).then(
    () => 500,
    () => 503,
  );
}

export function errorPage(base: string, status: number, message: string): Page {
  if (status === 503) {
    const title = 'midwatch cannot read its store';
    const body = html`<h1>${title}</h1>
      <p>
        It cannot say what is open, and may be refusing new alerts. Check its database, or the disk under
        <code>MIDWATCH_HOME</code>. Its log has the error.
      </p>
      <p class="dim">This page comes back by itself when the store does.</p>`;
    return { title, body, version: 'unavailable' };
  }
  const title = 'This page cannot be shown';
  const body = html`<h1>${title}</h1>
    <p>${status === 500 ? 'midwatch failed. Its log says why.' : message}</p>
    <p><a href="${base}/">See what needs a person</a></p>`;
  return { title, body };
}
