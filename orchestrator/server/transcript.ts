import { z } from 'zod';

const readableBlock = z.union([
  z.object({ text: z.string() }).transform(({ text }) => text),
  z.object({ thinking: z.string() }).transform(({ thinking }) => `(thinking) ${thinking}`),
  z
    .object({ name: z.string(), input: z.json() })
    .transform((call) => `→ ${call.name} ${JSON.stringify(call.input)}`),
  z.object({ content: z.json() }).transform(({ content }) => `← ${formatContent(content)}`),
]);

/** A message's content blocks as text; as JSON where a block is of a kind not known here. */
export function formatContent(content: unknown): string {
  if (typeof content === 'string') return content;
  if (Array.isArray(content)) return content.map(formatContent).join('\n');
  return readableBlock.safeParse(content).data ?? JSON.stringify(content ?? null);
}
