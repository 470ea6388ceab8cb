import type { CommitStatus } from '../../lib/clients/github/checks.js';
import { isAtLeast, type Proof, severitySchema } from '../../lib/contracts/proof.js';
import { isApproved, type Need } from './approval.js';
import type { Inputs } from './inputs.js';

type Thresholds = Pick<Inputs, 'fail-on' | 'fail-on-severity'>;
type Judged = Pick<Proof, 'verdict' | 'severity' | 'without_data'>;

/** The threshold that the change reaches, in words. */
function reached({ verdict, severity }: Judged, thresholds: Thresholds): string | undefined {
  const { 'fail-on': level, 'fail-on-severity': loudness } = thresholds;
  const ranks = severitySchema.options;
  if (level && isAtLeast(verdict, level)) return `The verdict is ${verdict}, and fail-on is ${level}.`;
  if (loudness && severity && ranks.indexOf(severity) >= ranks.indexOf(loudness)) {
    return `The severity is ${severity}, and fail-on-severity is ${loudness}.`;
  }
  return undefined;
}

/** Owners can release whatever is held, except what is blocked. */
export function awaitsApproval(proof: Judged, thresholds: Thresholds): boolean {
  return proof.verdict !== 'block' && (proof.verdict === 'needs_human' || !!reached(proof, thresholds));
}

/** The commit's status, and why the job fails if it does. */
export function commitStatusFor(proof: Judged, thresholds: Thresholds, needs: Need[], digest: string) {
  const isWaiting = awaitsApproval(proof, thresholds);
  const isReleased = isWaiting && isApproved(needs);
  const failure = isReleased ? undefined : reached(proof, thresholds);
  const isRed = failure !== undefined || proof.verdict === 'block';
  const words = [
    proof.verdict,
    proof.severity,
    proof.without_data && 'data unchecked',
    isWaiting && (isReleased ? 'approved' : 'awaits an owner'),
  ];
  const status: CommitStatus = {
    state: isRed ? 'failure' : isWaiting && !isReleased ? 'pending' : 'success',
    description: `${words.filter(Boolean).join(', ')}. sha256:${digest}`,
  };
  return { status, failure, isReleased };
}
