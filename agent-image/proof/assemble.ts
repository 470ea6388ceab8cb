import type { Proof } from '../../lib/contracts/proof.js';
import { buildCompatViews } from './compat.js';
import { assessConsumers } from './consumers/blast-radius.js';
import { findDrift } from './drift.js';
import type { MeasuredChange } from './evidence.js';
import type { Origin } from './origins/origins.js';
import { applyPolicy, type Policy } from './policy.js';
import { planRollback } from './rollback.js';

interface AssemblyOptions {
  /** What the measurement did not check, a sentence each. */
  unchecked: string[];
  /** The change is a write to a table, not an edit to code, so it has no drift and no rollback steps. */
  isWrite?: boolean;
  /** The changed expressions, for a caller that found more than the compiled SQL shows. */
  origins?: Origin[];
  /** Also builds compatibility views in the sandbox, for the consumers that break. */
  withCompat?: boolean;
}

/** Adds consumers, drift, the verdict and the rollback to what was measured. Every kind of proof ends here. */
export async function assembleProof(
  measured: MeasuredChange,
  policy: Policy,
  { unchecked, isWrite, origins, withCompat }: AssemblyOptions,
): Promise<Proof> {
  const { facts, unchecked: unknownReaders, replayer, ...radius } = await assessConsumers(measured);
  const drift = isWrite ? undefined : await findDrift(measured, origins);
  const proof: Proof = {
    ...applyPolicy(policy, [...measured.facts, ...(drift?.facts ?? []), ...facts], measured),
    unchecked: [...unchecked, ...unknownReaders, ...(drift?.unchecked ?? [])],
    baseline: measured.baseline,
    steps: [],
    tables: measured.effects.map(({ change }) => change),
    drift: drift?.drift,
    ...radius,
    rollback: isWrite ? [] : await planRollback(measured, policy),
  };
  if (withCompat && drift)
    proof.compat = await buildCompatViews(measured, drift.renames, replayer, radius.consumers);
  return proof;
}
