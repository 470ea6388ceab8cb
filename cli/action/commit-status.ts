import type { CommitStatus } from '../../lib/clients/github/checks.js';
import { isAtLeast, type Proof, severitySchema } from '../../lib/contracts/proof.js';
import { isApproved, type RequiredApproval } from './approval.js';
import type { Inputs } from './inputs.js';

type Thresholds = Pick<Inputs, 'fail-on' | 'fail-on-severity'>;
type Assessment = Pick<Proof, 'verdict' | 'severity' | 'without_data'>;

/** Which fail-on threshold the change reaches, if any. */
function findReachedThreshold({ verdict, severity }: Assessment, thresholds: Thresholds): string | undefined {
  const { 'fail-on': level, 'fail-on-severity': minSeverity } = thresholds;
  const ranks = severitySchema.options;
  if (level && isAtLeast(verdict, level)) return `The verdict is ${verdict}, and fail-on is ${level}.`;
  if (minSeverity && severity && ranks.indexOf(severity) >= ranks.indexOf(minSeverity)) {
    return `The severity is ${severity}, and fail-on-severity is ${minSeverity}.`;
  }
  return undefined;
}

/** Owners can approve any change that is held, but not one with the verdict `block`. */
export function awaitsApproval(proof: Assessment, thresholds: Thresholds): boolean {
  return (
    proof.verdict !== 'block' &&
    (proof.verdict === 'needs_human' || !!findReachedThreshold(proof, thresholds))
  );
}

/** The commit's status, and why the job fails if it does. */
export function buildCommitStatus(
  proof: Assessment,
  thresholds: Thresholds,
  needs: RequiredApproval[],
  digest: string,
) {
  const isWaiting = awaitsApproval(proof, thresholds);
  const isReleased = isWaiting && isApproved(needs);
  const failure = isReleased ? undefined : findReachedThreshold(proof, thresholds);
  const isRed = failure !== undefined || proof.verdict === 'block';
  const labels = [
    proof.verdict,
    proof.severity,
    proof.without_data && 'data not checked',
    isWaiting && (isReleased ? 'approved' : 'needs owner approval'),
  ];
  const status: CommitStatus = {
    state: isRed ? 'failure' : isWaiting && !isReleased ? 'pending' : 'success',
    description: `${labels.filter(Boolean).join(', ')}. sha256:${digest}`,
  };
  return { status, failure, isReleased };
}
