import { z } from 'zod';
import { outcomeSchema } from '../../lib/contracts/run-report.js';

/** The limit of Slack's text box. */
export const MAX_FEEDBACK = 3000;

const stepSchema = z.strictObject({
  workflow: z
    .string()
    .trim()
    .toLowerCase()
    .min(1)
    .max(200)
    .describe(
      'The repair or scan to start, on the same pipeline. A cycle is refused when the configuration loads.',
    ),
  after: z
    .enum(['approval', 'feedback'])
    .optional()
    .describe(
      '`approval` waits for a person to approve, with optional feedback for the agent. `feedback` requires some. By default, it starts at once.',
    ),
  approvers: z
    .array(z.string().trim().min(1).max(200))
    .max(50)
    .optional()
    .describe(
      "Email addresses or Slack member ids. By default, the pipeline's owner, who otherwise counts only if listed.",
    ),
  expires_hours: z.number().positive().max(720).default(24).describe('How long it waits for approval.'),
});
export type Step = z.output<typeof stepSchema>;

export const nextSchema = z.partialRecord(outcomeSchema, stepSchema);
