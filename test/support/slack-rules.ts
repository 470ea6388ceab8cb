import { z } from 'zod';

const plain = (max: number) =>
  z.strictObject({
    type: z.literal('plain_text'),
    text: z.string().min(1).max(max),
    emoji: z.boolean().optional(),
  });
const mrkdwn = (max: number) =>
  z.strictObject({
    type: z.literal('mrkdwn'),
    text: z.string().min(1).max(max),
    verbatim: z.boolean().optional(),
  });
const text = (max: number) => z.union([plain(max), mrkdwn(max)]);
const block = <T extends string>(type: T) =>
  z.strictObject({ type: z.literal(type), block_id: z.string().max(255).optional() });

const span = z.union([
  z.strictObject({ type: z.literal('text'), text: z.string().min(1), style: z.object({}).optional() }),
  z.strictObject({ type: z.literal('link'), url: z.url().max(3000), text: z.string().min(1).optional() }),
]);
const paragraph = z.strictObject({
  type: z.enum(['rich_text_section', 'rich_text_preformatted']),
  elements: z.array(span).min(1),
});

const button = z.strictObject({
  type: z.literal('button'),
  action_id: z.string().max(255),
  value: z.string().max(2000),
  text: plain(75),
  style: z.enum(['primary', 'danger']).optional(),
});

const blocksSchema = z
  .array(
    z.discriminatedUnion('type', [
      block('header').extend({ text: plain(150) }),
      block('section').extend({ text: text(3000), fields: z.array(text(2000)).max(10).optional() }),
      block('context').extend({ elements: z.array(text(3000)).min(1).max(10) }),
      block('input').extend({
        label: plain(2000),
        optional: z.boolean().optional(),
        element: z.strictObject({
          type: z.literal('plain_text_input'),
          action_id: z.string().max(255),
          multiline: z.boolean().optional(),
          max_length: z.int().min(1).max(3000).optional(),
        }),
      }),
      block('actions').extend({ elements: z.array(button).min(1).max(25) }),
      block('rich_text').extend({ elements: z.array(paragraph).min(1) }),
    ]),
  )
  .max(50);

/** Slack does not document this one. Refusals are reported from about here. */
const MAX_TEXT_IN_BLOCKS = 13_000;

/** Every piece of text in some blocks. */
export function textsIn(value: unknown): string[] {
  if (typeof value !== 'object' || value === null) return [];
  return Object.entries(value).flatMap(([key, inner]) =>
    typeof inner === 'string' && (key === 'text' || key === 'url') ? [inner] : textsIn(inner),
  );
}

/** Slack's error code for a message that it would refuse. */
export function brokenLimit(message: { text: string; blocks: unknown[] }): string | undefined {
  if (!message.text && message.blocks.length === 0) return 'no_text';
  if (message.text.length > 4000) return 'msg_too_long';
  if (!blocksSchema.safeParse(message.blocks).success) return 'invalid_blocks';
  return textsIn(message.blocks).join('').length > MAX_TEXT_IN_BLOCKS ? 'msg_blocks_too_long' : undefined;
}
