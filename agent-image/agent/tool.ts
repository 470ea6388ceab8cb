import type { z } from 'zod';

/** `finished` ends the conversation. A thrown error is returned to the model as an error result. */
export type ToolResult = string | { finished: true };

export interface Tool<Input = unknown> {
  name: string;
  description: string;
  input: z.ZodType<Input>;
  run(input: Input): Promise<ToolResult>;
}

/** Infers `run`'s argument from the schema. */
export function defineTool<Input>(tool: Tool<Input>): Tool {
  return tool;
}
