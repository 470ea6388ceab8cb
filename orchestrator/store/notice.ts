import { z } from 'zod';
import { affectedExposureSchema } from '../../lib/contracts/exposures.js';
import { consumerSchema, severitySchema } from '../../lib/contracts/proof.js';
import { reportSchema } from '../../lib/contracts/run-report.js';
import { scanReportSchema } from '../../lib/contracts/scan.js';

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
export const announcedStatusSchema = z.enum(['merged', 'worse', 'closed', 'reverted']);
export const noticeReportSchema = reportSchema.omit({ proof: true, record: true, pull_request_body: true });

/** An event after the run has ended, such as a merge. Each is posted once, as a reply in the thread. */
export const updateSchema = z.object({
  id: z.string(),
  text: z.string(),
  url: z.string().optional(),
  command: z.string().optional(),
  /** It mentions the on-call, and is emailed. */
  is_urgent: z.boolean().optional(),
});
export type Update = z.infer<typeof updateSchema>;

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
  /** How many more nodes have failed, and not passed since. */
  other_nodes: z.number().optional(),
  /** It is not sent before then. */
  not_before: z.string().optional(),
  /** When its failed run will be tried again. */
  retry_at: z.string().optional(),
  /** Its readers have had this result before, so it only changes the first message. */
  is_repeat: z.boolean().optional(),
  /** Why its run has not started. */
  waiting: z.string().optional(),
  /** Once its run has ended. */
  report: noticeReportSchema.optional(),
  /** The proof's findings, worst first. */
  findings: z.array(z.string()).default([]),
  /** From the proof: what happens to the data, what was not checked, and what to do before merging. */
  data: z.string().optional(),
  unchecked: z.array(z.string()).optional(),
  preparations: z.array(z.string()).optional(),
  /** The dashboards that the failure leaves stale or wrong. Absent while that is not known. */
  exposures: z.array(affectedExposureSchema).optional(),
  severity: severitySchema.optional(),
  /** The consumers that the fix breaks, or whose values it changes. */
  affected: z.array(consumerSchema).optional(),
  closed: closingSchema.optional(),
  /** Its pull request's status. `worse`: it was merged, and production is not as the proof predicted. */
  pull_request: announcedStatusSchema.optional(),
  updates: z.array(updateSchema).optional(),
  /** The run's page. */
  url: z.string().optional(),
});
export type IncidentNotice = z.infer<typeof incidentNoticeSchema>;

/** Something about midwatch itself, sent once. */
const alertNoticeSchema = z.object({
  kind: z.literal('alert'),
  id: z.string(),
  audience: audienceSchema,
  title: z.string(),
  text: z.string(),
});

/** A scan's digest, sent once. It mentions nobody. */
const scanNoticeSchema = z.object({
  kind: z.literal('scan'),
  id: z.string(),
  audience: audienceSchema,
  pipeline_id: z.string(),
  run_id: z.string(),
  /** The costliest of the new ones. */
  findings: scanReportSchema.shape.findings,
  new_count: z.number(),
  unparsed_count: z.number(),
  proposal: z
    .object({ title: z.string(), url: z.string().optional(), branch: z.string().optional() })
    .optional(),
  problem: z.object({ text: z.string(), next_step: z.string().optional() }).optional(),
});
export type ScanNotice = z.infer<typeof scanNoticeSchema>;

/** A chain that waits for a person, and then the decision. */
const approvalNoticeSchema = z.object({
  kind: z.literal('approval'),
  id: z.string(),
  audience: audienceSchema,
  pipeline_id: z.string(),
  run_id: z.string(),
  url: z.string().optional(),
  root_cause: z.string(),
  patch: z.string().optional(),
  /** The workflow that an approval starts. */
  next: z.string(),
  needs_feedback: z.boolean(),
  approvers: z.array(z.string()),
  expires_at: z.string(),
  /** Absent while it waits. */
  fate: z.string().optional(),
  feedback: z.string().optional(),
});
export type ApprovalNotice = z.infer<typeof approvalNoticeSchema>;

/** What people should know now. A later notice with the same id replaces it. All of its text is untrusted. */
export const noticeSchema = z.discriminatedUnion('kind', [
  incidentNoticeSchema,
  alertNoticeSchema,
  scanNoticeSchema,
  approvalNoticeSchema,
]);
export type Notice = z.infer<typeof noticeSchema>;
