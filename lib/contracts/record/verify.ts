import { explain, pathName } from '../../util/explain.js';
import { findMatchingRule } from '../rules.js';
import { type Verdict, worstVerdict } from '../verdict.js';
import { hashCanonicalJson, PARTS, type ProofRecord, recordSchema } from './record.js';

/** One sentence for each sign of tampering. */
export function findAlterations(data: unknown): string[] {
  const record = recordSchema.safeParse(data).data;
  if (!record) return explain(recordSchema, data).map(({ path, message }) => `${pathName(path)} ${message}`);
  const { digests, events } = record;
  const problems = PARTS.filter((part) => hashCanonicalJson(record[part]) !== digests[part]).map(
    (part) => `${part} does not match its digest.`,
  );
  // Parsing drops a few keys, such as `__proto__`.
  if (hashCanonicalJson(data) !== hashCanonicalJson(record))
    problems.push('It contains data that is not part of a record.');

  let expected = hashCanonicalJson(digests);
  for (const [at, { digest, ...event }] of events.entries()) {
    if (hashCanonicalJson(event) !== digest) problems.push(`events[${at}] does not match its digest.`);
    else if (event.previous !== expected)
      problems.push(`events[${at}] does not follow ${at === 0 ? 'digests' : `events[${at - 1}]`}.`);
    expected = digest;
  }
  if (record.digest !== expected)
    problems.push("digest is not the last event's, so it or the events have changed.");
  const verdict = recomputeVerdict(record);
  if (verdict !== record.verdict)
    problems.push(`verdict is ${record.verdict}, but the policy and the evidence give ${verdict}.`);
  return problems;
}

function recomputeVerdict({ policy, evidence }: ProofRecord): Verdict | null {
  const { facts, refusals, is_revert, measurements } = evidence;
  if (measurements === null) return null;
  const matched = facts.flatMap((fact) => findMatchingRule(policy, fact)?.then ?? []);
  const verdict = refusals.length > 0 ? 'block' : worstVerdict(matched);
  return is_revert && verdict === 'block' ? 'needs_human' : verdict;
}
