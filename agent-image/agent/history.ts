import type Anthropic from '@anthropic-ai/sdk';

export const CACHE = { type: 'ephemeral' } as const;

type UserBlock = Anthropic.TextBlockParam | Anthropic.ToolResultBlockParam;
export type HistoryMessage =
  { role: 'user'; content: UserBlock[] } | { role: 'assistant'; content: Anthropic.ContentBlock[] };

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
