import type Anthropic from '@anthropic-ai/sdk';
import { findPrice } from '../../lib/clients/anthropic/prices.js';
import { count } from '../../lib/util/text.js';

const ALIASES = new Map([
  // Not Opus 5.6, which refuses accounts without 30-day data retention.
  ['opus', 'claude-opus-5-5'],
  ['sonnet', 'claude-sonnet-5-5'],
  ['haiku', 'claude-haiku-5-5'],
]);

export function modelId(name: string): string {
  return ALIASES.get(name) ?? name;
}

export type TokenUsage = Pick<Anthropic.Usage, 'input_tokens' | 'output_tokens'> &
  Partial<Pick<Anthropic.Usage, 'cache_creation_input_tokens' | 'cache_read_input_tokens'>>;

export function countPromptTokens(usage: TokenUsage): number {
  return usage.input_tokens + (usage.cache_creation_input_tokens ?? 0) + (usage.cache_read_input_tokens ?? 0);
}

export function describeUsage(usage: TokenUsage): string {
  const input = countPromptTokens(usage);
  const share = Math.round((100 * (usage.cache_read_input_tokens ?? 0)) / Math.max(input, 1));
  return `Used ${count(input, 'input token')}, ${share}% from the cache, and ${count(usage.output_tokens, 'output token')}`;
}

export function calculateCost(model: string, usage: TokenUsage): number {
  const { input, output, cacheRead, cacheWrite } = findPrice(model, countPromptTokens(usage));
  const microUsd =
    usage.input_tokens * input +
    usage.output_tokens * output +
    (usage.cache_creation_input_tokens ?? 0) * cacheWrite +
    (usage.cache_read_input_tokens ?? 0) * cacheRead;
  return microUsd / 1e6;
}
