import type Anthropic from '@anthropic-ai/sdk';
import { count } from '../../lib/text.js';

/** USD per million tokens. */
export interface Price {
  input: number;
  output: number;
  cacheRead: number;
  /** For the five-minute cache. No input token costs more. */
  cacheWrite: number;
}

const ALIASES = new Map([
  // Not Opus 5.6, which refuses accounts without 30-day data retention.
  ['opus', 'claude-opus-5-5'],
  ['sonnet', 'claude-sonnet-5-5'],
  ['haiku', 'claude-haiku-5-5'],
]);

function price(input: number, output: number, cacheRead = input / 10): Price {
  return { input, output, cacheRead, cacheWrite: input * 1.25 };
}

const DEAREST = price(10, 50);
const PRICES = new Map([
  ['claude-opus-5-6', price(4, 20, 0.2)],
  ['claude-opus-5-5', price(4, 20, 0.2)],
  ['claude-opus-5', price(5, 25)],
  ['claude-opus-4-8', price(5, 25)],
  ['claude-sonnet-5-5', price(2, 10)],
  ['claude-haiku-5-5', price(0.1, 0.5)],
  ['claude-fable-5-1', DEAREST],
]);

const LONG_PROMPT_TOKENS = 100_000;
const LONG_PROMPT_PRICES = new Map([['claude-haiku-5-5', price(0.5, 2.5)]]);

export function modelId(name: string): string {
  return ALIASES.get(name) ?? name;
}

/** An unknown model is priced as the dearest, so that the cost cap errs towards stopping early. */
export function priceOf(model: string, promptTokens: number): Price {
  const longPrice = promptTokens > LONG_PROMPT_TOKENS ? LONG_PROMPT_PRICES.get(model) : undefined;
  return longPrice ?? PRICES.get(model) ?? DEAREST;
}

export type Usage = Pick<Anthropic.Usage, 'input_tokens' | 'output_tokens'> &
  Partial<Pick<Anthropic.Usage, 'cache_creation_input_tokens' | 'cache_read_input_tokens'>>;

export function promptTokensOf(usage: Usage): number {
  return usage.input_tokens + (usage.cache_creation_input_tokens ?? 0) + (usage.cache_read_input_tokens ?? 0);
}

export function describeUsage(usage: Usage): string {
  const input = promptTokensOf(usage);
  const share = Math.round((100 * (usage.cache_read_input_tokens ?? 0)) / Math.max(input, 1));
  return `Used ${count(input, 'input token')}, ${share}% from the cache, and ${count(usage.output_tokens, 'output token')}`;
}

export function costOf(model: string, usage: Usage): number {
  const { input, output, cacheRead, cacheWrite } = priceOf(model, promptTokensOf(usage));
  const microUsd =
    usage.input_tokens * input +
    usage.output_tokens * output +
    (usage.cache_creation_input_tokens ?? 0) * cacheWrite +
    (usage.cache_read_input_tokens ?? 0) * cacheRead;
  return microUsd / 1e6;
}
