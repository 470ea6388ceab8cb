import { setTimeout as sleep } from 'node:timers/promises';
import Anthropic, { APIConnectionError, APIError } from '@anthropic-ai/sdk';
import { type Dispatcher, getGlobalDispatcher } from 'undici';
import {
  isWorkspaceError,
  modelAccess,
  ModelAccessError,
  WORKSPACE_STEP,
} from '../../lib/clients/anthropic/settings.js';
import { runDeadline } from '../../lib/contracts/run-spec.js';
import { errorMessage, Outage } from '../../lib/util/errors.js';
import { findProxyStatus, PROXY_STEP } from '../../lib/util/proxy.js';
import { count } from '../../lib/util/text.js';
import { MAX_TIMER_MS } from '../../lib/util/time.js';
import type { Job } from '../job.js';

/** A model can think for ten minutes without sending a byte. */
const IDLE_MS = 11 * 60_000;
const MAX_FAILURES_IN_A_ROW = 6;
export const CACHE = { type: 'ephemeral' } as const;

type UserBlock = Anthropic.TextBlockParam | Anthropic.ToolResultBlockParam;
export type HistoryMessage =
  { role: 'user'; content: UserBlock[] } | { role: 'assistant'; content: Anthropic.ContentBlock[] };

export interface RequestFailure {
  kind: 'transient' | 'context' | 'fatal';
  error: Error;
  /** The model may have started on the request, so its cost is unknown. */
  mayBeBilled: boolean;
  retryAfterMs?: number;
}

/** The global dispatcher, which may be a proxy, without fetch's five-minute idle timeout. */
const noTimeoutDispatcher: Pick<Dispatcher, 'dispatch'> = {
  dispatch: (options, handler) =>
    getGlobalDispatcher().dispatch({ ...options, headersTimeout: 0, bodyTimeout: 0 }, handler),
};

export function createClient(): Anthropic {
  return new Anthropic({
    ...modelAccess(process.env),
    // The loop retries, so that each attempt is counted as a turn.
    maxRetries: 0,
    timeout: IDLE_MS,
    streamIdleTimeout: IDLE_MS,
    fetchOptions: { dispatcher: noTimeoutDispatcher as RequestInit['dispatcher'] },
  });
}

/**
 * Prepares a reply to be sent back: the API can return an empty text block, but rejects one in a request.
 * Before a thinking block it becomes a space, since dropping it would invalidate that block's signature.
 */
export function cleanReply(content: Anthropic.ContentBlock[]): Anthropic.ContentBlock[] {
  const lastThinking = content.findLastIndex(
    ({ type }) => type === 'thinking' || type === 'redacted_thinking',
  );
  return content.flatMap((block, index): Anthropic.ContentBlock[] => {
    if (block.type !== 'text' || block.text.trim()) return [block];
    return index < lastThinking ? [{ ...block, text: block.text || ' ' }] : [];
  });
}

/**
 * A copy with cache breakpoints on blocks, since not every platform accepts one for the whole request.
 * Marks the end of this request and of the previous one, since the API looks back only 20 blocks.
 */
export function withBreakpoints(messages: HistoryMessage[]): Anthropic.MessageParam[] {
  const marked = messages
    .flatMap((message, index) =>
      message.role === 'user' && messages[index + 1]?.role !== 'user'
        ? (message.content.findLast(hasContent) ?? [])
        : [],
    )
    .slice(-2);
  const mark = (block: UserBlock) => (marked.includes(block) ? { ...block, cache_control: CACHE } : block);
  return messages.map((message) =>
    message.role === 'user' ? { ...message, content: message.content.map(mark) } : message,
  );
}

function hasContent(block: UserBlock): boolean {
  return Boolean(block.type === 'text' ? block.text : block.content?.length);
}

/** Makes exactly one request. It throws only when the signal fires. */
export async function request(
  client: Anthropic,
  params: Anthropic.MessageStreamParams,
  signal: AbortSignal,
): Promise<Anthropic.Message | RequestFailure> {
  const stream = client.messages.stream(params, { signal });
  try {
    return await stream.finalMessage();
  } catch (cause) {
    signal.throwIfAborted();
    if (cause instanceof APIError && cause.status) return classifyApiError(cause, params.model);
    const proxyStatus = findProxyStatus(cause);
    if (proxyStatus) return classifyProxyError(proxyStatus);
    const error = new Error(`The request to the model failed: ${errorMessage(cause)}`, { cause });
    const wasInterrupted = Boolean(stream.response) || cause instanceof APIConnectionError;
    const mayBeBilled = wasInterrupted && !neverConnected(cause);
    return { kind: wasInterrupted ? 'transient' : 'fatal', error, mayBeBilled };
  }
}

function neverConnected(error: unknown): boolean {
  if (!(error instanceof Error)) return false;
  const code = 'code' in error ? String(error.code) : '';
  const beforeSending = /ECONNREFUSED|ENOTFOUND|EAI_AGAIN|CONNECT_TIMEOUT|CERT/;
  return beforeSending.test(code) || neverConnected(error.cause);
}

const isTransientStatus = (status: number) => status >= 500 || [408, 409, 429].includes(status);

function classifyProxyError(status: number): RequestFailure {
  const summary = `The proxy answered ${status} to the request for the model`;
  return isTransientStatus(status)
    ? { kind: 'transient', error: new Error(summary), mayBeBilled: false }
    : { kind: 'fatal', error: new ModelAccessError(`${summary}. ${PROXY_STEP}`), mayBeBilled: false };
}

function classifyApiError(cause: APIError, model: string): RequestFailure {
  const { status = 0, headers, message } = cause;
  const summary = `The model API answered ${message}`;
  const step = nextStep(cause, model);
  if (step) return { kind: 'fatal', error: new ModelAccessError(`${summary}. ${step}`), mayBeBilled: false };

  const failure = { error: new Error(summary, { cause }), mayBeBilled: false };
  if (status === 413 || (status === 400 && /prompt is too long|context (window|limit)/i.test(message))) {
    return { ...failure, kind: 'context' };
  }
  const advice = headers?.get('x-should-retry');
  const isTransient = advice ? advice === 'true' : isTransientStatus(status);
  return { ...failure, kind: isTransient ? 'transient' : 'fatal', retryAfterMs: parseRetryAfter(headers) };
}

/** What a person must do, for an error that affects every run. */
function nextStep({ status, errorCode, message }: APIError, model: string): string | undefined {
  const isUnpaid = status === 400 && /credit balance|usage limits/i.test(message);
  if (status === 402 || isUnpaid || errorCode?.endsWith('spend_limit_reached')) {
    return "Raise the account's spend limit, or add credit.";
  }
  if (isWorkspaceError({ status, message })) return WORKSPACE_STEP;
  if (status === 401) return 'Check ANTHROPIC_API_KEY.';
  if (status === 403) return `Check that this key may use ${model}, from this network.`;
  if (status === 404) return `Check the workflow's model (${model}), and ANTHROPIC_BASE_URL if it is set.`;
  if (status === 400 && /retention/i.test(message)) {
    return `Set the workflow's model to "opus", or turn on the data retention that ${model} requires.`;
  }
  return undefined;
}

/** `retry-after` holds seconds or a date. */
function parseRetryAfter(headers: Headers | undefined): number | undefined {
  const value = headers?.get('retry-after') ?? '';
  const waits = [
    Number.parseFloat(headers?.get('retry-after-ms') ?? ''),
    value ? Number(value) * 1000 : NaN,
    Date.parse(value) - Date.now(),
  ];
  const wait = waits.find(Number.isFinite);
  return wait === undefined ? undefined : Math.max(wait, 0);
}

/** Waits before a retry, or throws when there should be none. */
export async function backOff(
  job: Job,
  { error, retryAfterMs }: RequestFailure,
  failures: number,
): Promise<void> {
  if (failures >= MAX_FAILURES_IN_A_ROW) {
    throw new Outage(`${error.message}. That is ${failures} failures in a row: try again later.`);
  }
  // Jitter keeps runs that failed together from retrying together.
  const waitMs = retryAfterMs ?? 1000 * 2 ** failures * (0.5 + Math.random() / 2);
  const wait = count(Math.ceil(waitMs / 1000), 'second');
  if (Date.now() + waitMs >= runDeadline(job.spec)) {
    throw new Outage(
      `${error.message}. A retry in ${wait} would be past the run's time limit: try again later.`,
    );
  }
  await job.report({ type: 'progress', message: `${error.message}. Retrying in ${wait}.` });
  const { signal } = job;
  await sleep(Math.min(waitMs, MAX_TIMER_MS), undefined, { signal }).catch(() => signal.throwIfAborted());
}
