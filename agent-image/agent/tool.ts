import type { z } from 'zod';

/** A tool's answer. `finished` ends the conversation. A thrown error goes back to the model as advice. */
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
