import { z } from 'zod';
import { outcomeSchema } from '../../lib/contracts/run-report.js';

/** The most that Slack's text box takes. */
export const MAX_FEEDBACK = 3000;

const stepSchema = z.strictObject({
  workflow: z
    .string()
    .trim()
    .toLowerCase()
    .min(1)
    .max(200)
    .describe('The workflow to start, on the same pipeline.'),
  after: z
    .enum(['approval', 'feedback'])
    .optional()
    .describe("Wait for a person's yes, or for a yes with words for the agent. By default, nothing waits."),
  approvers: z
    .array(z.string().trim().min(1).max(200))
    .max(50)
    .optional()
    .describe("Email addresses or Slack member ids. With none, only the pipeline's owner counts."),
  expires_hours: z.number().positive().max(720).default(24).describe('How long it waits.'),
});
export type Step = z.output<typeof stepSchema>;

export const nextSchema = z.partialRecord(outcomeSchema, stepSchema);
