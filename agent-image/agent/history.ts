import type Anthropic from '@anthropic-ai/sdk';

export const CACHE = { type: 'ephemeral' } as const;

type Said = Anthropic.TextBlockParam | Anthropic.ToolResultBlockParam;
export type Message =
  { role: 'user'; content: Said[] } | { role: 'assistant'; content: Anthropic.ContentBlock[] };

/**
 * A reply as the API takes it back. It can send an empty text block, which it refuses in a request.
 * Dropping one would move the thinking blocks after it and void their signatures, so that one becomes a space.
 */
export function returnable(content: Anthropic.ContentBlock[]): Anthropic.ContentBlock[] {
  const lastThinking = content.findLastIndex(
    ({ type }) => type === 'thinking' || type === 'redacted_thinking',
  );
  return content.flatMap((block, index): Anthropic.ContentBlock[] => {
    if (block.type !== 'text' || block.text.trim()) return [block];
    return index < lastThinking ? [{ ...block, text: block.text || ' ' }] : [];
  });
}

/**
 * A copy with cache breakpoints on blocks, since not every platform takes one for the whole request.
 * One ends this request. Another ends the one before, since the API looks back only 20 blocks for it.
 */
export function withBreakpoints(messages: Message[]): Anthropic.MessageParam[] {
  const marked = messages
    .flatMap((message, index) =>
      message.role === 'user' && messages[index + 1]?.role !== 'user'
        ? (message.content.findLast(isFilled) ?? [])
        : [],
    )
    .slice(-2);
  const mark = (block: Said) => (marked.includes(block) ? { ...block, cache_control: CACHE } : block);
  return messages.map((message) =>
    message.role === 'user' ? { ...message, content: message.content.map(mark) } : message,
  );
}

function isFilled(block: Said): boolean {
  return Boolean(block.type === 'text' ? block.text : block.content?.length);
}
