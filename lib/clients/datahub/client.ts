import pRetry from 'p-retry';
import { z } from 'zod';
import { type DatahubSettings, TOKEN_VARIABLE } from '../../contracts/datahub-settings.js';
import { redact } from '../../util/secrets.js';
import { clip } from '../../util/text.js';

export const LIMITS = {
  /** DataHub gives up on a lineage search after 50 s. */
  requestSeconds: 60,
  /** For all of one client's requests. */
  totalSeconds: 180,
  /** Before a second try, and doubled before a third. */
  pauseMs: 500,
  pageSize: 100,
  /** Per list. */
  items: 5000,
  /** Per table. */
  readers: 1000,
  depth: 10,
};

export interface Connection {
  settings: DatahubSettings;
  /** Holds the token. */
  env?: NodeJS.ProcessEnv;
  signal?: AbortSignal;
  limits?: Partial<typeof LIMITS>;
}

interface Operation<T> {
  text: string;
  answer: z.ZodType<T>;
}

/** DataHub gave no usable response. The message is a clause, such as "DataHub answered HTTP 500". */
export class DatahubError extends Error {}

class TransientError extends DatahubError {}

const TRANSIENT_STATUSES = new Set([429, 502, 503, 504]);
const envelopeSchema = z.object({
  data: z.unknown().optional(),
  errors: z.array(z.object({ message: z.string() })).nullish(),
});

/** A client for one task on DataHub's GraphQL API. Its time budget starts when it is created. */
export class Datahub {
  readonly settings: DatahubSettings;
  readonly limits: typeof LIMITS;
  private readonly deadline: number;

  constructor(private readonly connection: Connection) {
    this.settings = connection.settings;
    this.limits = { ...LIMITS, ...connection.limits };
    this.deadline = Date.now() + this.limits.totalSeconds * 1000;
  }

  /** A response with any error is rejected: a field that failed is null, which would read as "none". */
  async ask<T>({ text, answer }: Operation<T>, variables: Record<string, unknown> = {}): Promise<T> {
    const reply = await this.retry(text.startsWith('query') ? 2 : 0, TransientError, async () => {
      const response = await this.post(JSON.stringify({ query: text, variables }));
      if (TRANSIENT_STATUSES.has(response.status))
        throw new TransientError(`DataHub answered HTTP ${response.status}`);
      return response;
    });
    if (reply.status === 401 || reply.status === 403)
      throw new DatahubError(`DataHub refused ${TOKEN_VARIABLE} (HTTP ${reply.status})`);
    if (reply.status !== 200) throw new DatahubError(`DataHub answered HTTP ${reply.status}`);
    const envelope = envelopeSchema.safeParse(tryParseJson(reply.body)).data;
    const [error] = envelope?.errors ?? [];
    if (error) {
      const message = redact(error.message, this.connection.env).replace(/\s+/g, ' ');
      throw new DatahubError(`DataHub reported an error (${clip(message, 160)})`);
    }
    const parsed = answer.safeParse(envelope?.data);
    if (!parsed.success) throw new DatahubError("DataHub's answer could not be read");
    return parsed.data;
  }

  /** Every page. `shortfall` says why the list is incomplete; what was read until then is kept. */
  async all<T extends { urn: string }>(
    readPage: (range: { start: number; count: number }) => Promise<{ total: number; items: T[] }>,
  ): Promise<{ items: T[]; shortfall?: string }> {
    const { pageSize, items: maxItems } = this.limits;
    // Pages can shift while they are read. A repeated item must not hide a skipped one.
    const found = new Map<string, T>();
    let total = 0;
    const failure = await attempt(async () => {
      for (let start = 0; start === 0 || start < Math.min(total, maxItems);) {
        const page = await readPage({ start, count: Math.min(pageSize, maxItems - start) });
        total = Math.max(total, page.total);
        for (const item of page.items) found.set(item.urn, item);
        // A page may be short, or even empty if the server hides what the token may not see.
        start += page.items.length || pageSize;
      }
    });
    const shortfall = found.size < total ? `only ${found.size} of ${total} were read` : undefined;
    return { items: [...found.values()], shortfall: failure?.message ?? shortfall };
  }

  /** Retries with exponential backoff while `work` throws this class of error. */
  retry<T>(retries: number, retriable: typeof DatahubError, work: () => Promise<T>): Promise<T> {
    return pRetry(work, {
      retries,
      minTimeout: this.limits.pauseMs,
      signal: this.connection.signal,
      shouldRetry: ({ error }) => error instanceof retriable,
    });
  }

  private async post(body: string): Promise<{ status: number; body: string }> {
    const { signal, env = process.env } = this.connection;
    const left = Math.min(this.deadline - Date.now(), this.limits.requestSeconds * 1000);
    const timedOut = new DatahubError('DataHub did not answer in time');
    if (left <= 0) throw timedOut;
    const timeout = AbortSignal.timeout(Math.ceil(left));
    const token = env[TOKEN_VARIABLE]?.trim();
    try {
      const response = await fetch(`${this.settings.url.replace(/\/+$/, '')}/api/graphql`, {
        method: 'POST',
        headers: { 'content-type': 'application/json', ...(token && { authorization: `Bearer ${token}` }) },
        body,
        // The token goes to the configured address only.
        redirect: 'manual',
        signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
      });
      return { status: response.status, body: await response.text() };
    } catch {
      signal?.throwIfAborted();
      throw timeout.aborted ? timedOut : new DatahubError('DataHub could not be reached');
    }
  }
}

/** Returns a DatahubError instead of throwing it. Other errors are still thrown. */
export async function attempt<T>(work: () => Promise<T>): Promise<T | DatahubError> {
  try {
    return await work();
  } catch (error) {
    if (error instanceof DatahubError) return error;
    throw error;
  }
}

function tryParseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
