import type { CommitStatus, Review } from '../../lib/clients/github/checks.js';
import { isAtLeast, type Proof, severitySchema } from '../../lib/contracts/proof.js';
import type { Inputs } from './inputs.js';
import { findApproverIds, type Owners } from './owners.js';

/** The review states that change a reviewer's decision. A comment does not. */
const DECISIVE = ['APPROVED', 'CHANGES_REQUESTED', 'DISMISSED'];

type Decision = Review & { user: NonNullable<Review['user']> };

/** One approval that a change needs. Any one of `ids` can give it. */
export interface RequiredApproval {
  /** Absent when no affected consumer has an owner. */
  owner?: string;
  isDefault: boolean;
  ids: number[];
  approval?: Decision;
  /** Their reviews that do not count as an approval, or that block it. */
  uncounted: { login: string; why: string }[];
}

interface ReviewedChange {
  head: string;
  author: number;
  /** The owners of the consumers that break, or whose values change. */
  affected: string[];
}

/** Each affected owner must approve. An owner who is not in the owners file falls back on the default approvers. */
export function findRequiredApprovals(
  subject: ReviewedChange,
  owners: Owners,
  reviews: Review[],
): RequiredApproval[] {
  const decisions = latestDecisions(reviews);
  return (subject.affected.length > 0 ? subject.affected : [undefined]).map((owner) => {
    const mapped = owner === undefined ? [] : findApproverIds(owners, owner);
    const ids = mapped.length > 0 ? mapped : owners.default;
    const theirs = decisions.filter(({ user }) => ids.includes(user.id));
    const isOpposed = theirs.some(({ state }) => state === 'CHANGES_REQUESTED');
    return {
      owner,
      isDefault: mapped.length === 0,
      ids: ids.filter((id) => id !== subject.author),
      approval: isOpposed ? undefined : theirs.find((decision) => !whyUncounted(decision, subject)),
      uncounted: theirs.flatMap((decision) => {
        const why = whyUncounted(decision, subject);
        return why ? [{ login: decision.user.login, why }] : [];
      }),
    };
  });
}

export function isApproved(needs: RequiredApproval[]): boolean {
  return needs.length > 0 && needs.every(({ approval }) => approval);
}

function whyUncounted({ user, state, commit_id }: Decision, change: ReviewedChange): string | undefined {
  if (user.id === change.author) return 'opened this pull request';
  if (state === 'CHANGES_REQUESTED') return 'requested changes';
  if (state !== 'APPROVED') return 'had their review dismissed';
  return commit_id === change.head ? undefined : 'approved another commit';
}

/** Ordered by submission time, since a review gets its id when its draft is created. */
function latestDecisions(reviews: Review[]): Decision[] {
  const time = ({ submitted_at }: Review) => (submitted_at ? Date.parse(submitted_at) : 0);
  const inOrder = reviews
    .filter((review): review is Decision => review.user !== null && DECISIVE.includes(review.state))
    .toSorted((a, b) => time(a) - time(b) || a.id - b.id);
  return [...new Map(inOrder.map((decision) => [decision.user.id, decision])).values()];
}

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
  if (proof.verdict === 'block') return false;
  return proof.verdict === 'needs_human' || !!findReachedThreshold(proof, thresholds);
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
