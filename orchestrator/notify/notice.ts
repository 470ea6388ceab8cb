import { z } from 'zod';
import { consumerSchema, severitySchema } from '../../lib/proof.js';
import { reportSchema } from '../../lib/run-report.js';

export const audienceSchema = z.object({
  /** A channel, by name or id. */
  slack: z.string().optional(),
  email: z.array(z.string()).optional(),
  /** Whom to mention in Slack: an email address, or a user group's handle. */
  on_call: z.string().optional(),
  /** The pipeline's owner: an email address, or any other name. */
  owner: z.string().optional(),
});
export type Audience = z.infer<typeof audienceSchema>;

/** `merged`: another incident turned out to have the same cause. */
export const closingSchema = z.enum(['success', 'new_commit', 'cooldown', 'merged', 'superseded']);
export const toldReportSchema = reportSchema.omit({ proof: true, pull_request_body: true });

const incidentNoticeSchema = z.object({
  kind: z.literal('incident'),
  id: z.string(),
  audience: audienceSchema,
  pipeline_id: z.string(),
  node: z.string().optional(),
  error: z.string().optional(),
  /** How many alerts it has had. */
  count: z.number(),
  run_id: z.string(),
  /** Why its run has not started. */
  waiting: z.string().optional(),
  /** Once its run has ended. */
  report: toldReportSchema.optional(),
  /** The proof's findings, worst first. */
  findings: z.array(z.string()).default([]),
  severity: severitySchema.optional(),
  /** The consumers that the fix breaks or distorts. */
  affected: z.array(consumerSchema).optional(),
  closed: closingSchema.optional(),
});
export type IncidentNotice = z.infer<typeof incidentNoticeSchema>;

/** Something about midwatch itself, said once. */
const alertNoticeSchema = z.object({
  kind: z.literal('alert'),
  id: z.string(),
  audience: audienceSchema,
  title: z.string(),
  text: z.string(),
});

/** What people should know now. A later notice with the same id replaces it. All of its text is untrusted. */
export const noticeSchema = z.discriminatedUnion('kind', [incidentNoticeSchema, alertNoticeSchema]);
export type Notice = z.infer<typeof noticeSchema>;
