// The record of one run or check: what was checked, by which rules, on what evidence, and what happened next.
import { createHash } from 'node:crypto';
import canonicalize from 'canonicalize';
import { z } from 'zod';
import type { Git } from '../../util/git.js';
import type { Proof } from '../proof.js';
import { measuredFactSchema, ruleSchema } from '../rules.js';
import { verdictSchema } from '../verdict.js';

export const PARTS = ['subject', 'commits', 'patch', 'policy', 'evidence', 'verdict'] as const;

const eventSchema = z.strictObject({
  type: z.string(),
  at: z.string(),
  detail: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])),
  /** The digest of the event before it. For the first, of `digests`. */
  previous: z.string(),
  digest: z.string(),
});
export type RecordEvent = Pick<z.infer<typeof eventSchema>, 'type' | 'at'> & {
  detail?: Record<string, string | number | boolean | undefined>;
};

export const recordSchema = z.strictObject({
  version: z.literal(1),
  subject: z.strictObject({ pipeline_id: z.string(), run_id: z.string().nullable() }),
  commits: z.strictObject({ base: z.string().nullable(), head: z.string().nullable() }),
  /** The patch itself may hold rows, such as a seed's. */
  patch: z.strictObject({ sha256: z.string().nullable() }),
  policy: z.array(ruleSchema),
  evidence: z.strictObject({
    facts: z.array(measuredFactSchema),
    /** Why the change was rejected before it was measured. */
    refusals: z.array(z.string()),
    /** A revert is never blocked, since it is expected to bring a failure back. */
    is_revert: z.boolean(),
    /** Counts, statuses and hashes. No rule reads them. */
    measurements: z.json(),
  }),
  /** Null when nothing was proven. */
  verdict: verdictSchema.nullable(),
  digests: z.record(z.enum(PARTS), z.string()),
  events: z.array(eventSchema).min(1),
  /** The last event's digest, which covers the whole record. */
  digest: z.string(),
});
export type ProofRecord = z.infer<typeof recordSchema>;

/** RFC 8785. */
export function canonicalJson(data: unknown): string {
  return canonicalize(data) ?? 'null';
}

function sha256(text: string): string {
  return createHash('sha256').update(text).digest('hex');
}

export const hashCanonicalJson = (data: unknown) => sha256(canonicalJson(data));

interface RecordInput extends Pick<ProofRecord, 'subject' | 'commits' | 'patch'> {
  proof?: Proof;
  isRevert?: boolean;
}

export function buildProofRecord(input: RecordInput, first: RecordEvent): ProofRecord {
  const { subject, commits, patch, proof, isRevert = false } = input;
  const { rules = [], facts = [] } = proof?.grounds ?? {};
  const refusals = proof && !proof.grounds ? proof.findings.map(({ rule }) => rule) : [];
  const measurements = z.json().parse(JSON.parse(canonicalJson(proof && pickMeasurements(proof))));
  const parts = {
    subject,
    commits,
    patch,
    policy: rules,
    evidence: { facts, refusals, is_revert: isRevert, measurements },
    verdict: proof?.verdict ?? null,
  };
  const digests = recordSchema.shape.digests.parse(
    Object.fromEntries(PARTS.map((part) => [part, hashCanonicalJson(parts[part])])),
  );
  const digest = hashCanonicalJson(digests);
  return appendEvent({ version: 1, ...parts, digests, events: [], digest }, first);
}

/** Messages, totals, segments and profiles are left out, since each can show a row's value. */
function pickMeasurements(proof: Proof) {
  const { steps, tables, consumers = [], replay = [], severity, without_data = false, unchecked } = proof;
  return {
    without_data,
    severity,
    steps,
    tables: tables.map(
      ({ totals: _totals, segment: _segment, profile: _profile, effect: _effect, ...counts }) => counts,
    ),
    consumers: consumers.map(({ name, impact, evidence }) => ({ name, impact, evidence })),
    replay: replay.map(({ consumer, query, outcome, base, candidate }) => {
      const [before, after] = [base, candidate].map((result) =>
        result?.status === 'ran' ? result.hash : null,
      );
      return { consumer, query, outcome, before, after };
    }),
    unchecked: unchecked.length,
  };
}

export function appendEvent(record: ProofRecord, { type, at, detail = {} }: RecordEvent): ProofRecord {
  const known = Object.entries(detail).flatMap(([key, value]) =>
    value === undefined ? [] : [[key, value] as const],
  );
  const event = { type, at, detail: Object.fromEntries(known), previous: record.digest };
  const digest = hashCanonicalJson(event);
  return { ...record, events: [...record.events, { ...event, digest }], digest };
}

/** Hashes the changed paths, modes and object ids, which do not depend on git's version or settings. */
export async function patchDigest(git: Git, from: string, to: string): Promise<string> {
  const flags = ['-r', '-z', '--no-renames', '--no-abbrev'];
  return sha256(await git('diff-tree', ...flags, '--end-of-options', from, to));
}
