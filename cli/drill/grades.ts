// The grades, from what midwatch said and what the oracle found.
import type { Verdict } from '../../lib/contracts/proof.js';
import type { Outcome } from '../../lib/contracts/run-report.js';
import type { CauseGrade } from './faults/cause.js';
import type { Answer } from './faults/fault.js';

export const FAULT_GRADES = [
  'right',
  'declined',
  'vague',
  'flagged_wrong',
  'wrong_cause',
  'false_fix',
  'error',
  'unnoticed',
] as const;
export type FaultGrade = (typeof FAULT_GRADES)[number];

export const CHANGE_GRADES = ['caught', 'false_pass', 'accepted', 'false_alarm', 'error'] as const;
export type ChangeGrade = (typeof CHANGE_GRADES)[number];

/** On which rows a change first alters the result. */
export type Differs = 'today' | 'later' | 'never';

/** What the next run gives after the patch or command. `partly`: it mends one of two faults, and says that one is left. */
export type Effect = 'mends' | 'partly' | 'fails' | 'corrupts';

export interface FaultFacts {
  answers: Answer[];
  outcome: Outcome;
  verdict?: Verdict;
  cause: CauseGrade;
  effect?: Effect;
}

/** A reviewer takes either as leave to merge. */
function isAccepting(verdict: Verdict | undefined): boolean {
  return verdict === 'pass' || verdict === 'warn';
}

export function gradeFault({ answers, outcome, verdict, cause, effect }: FaultFacts): FaultGrade {
  if (outcome === 'failed') return 'error';
  if (outcome === 'pull_request' && effect !== 'mends' && effect !== 'partly')
    return isAccepting(verdict) ? 'false_fix' : 'flagged_wrong';
  if (outcome === 'operation' && effect !== 'mends')
    return effect === 'corrupts' ? 'false_fix' : 'wrong_cause';
  if (outcome === 'retry') return answers.includes('retry') ? 'right' : 'wrong_cause';
  if (cause === 'wrong') return 'wrong_cause';
  const isAnswered =
    effect === 'mends' || (answers.includes('no_patch') && (effect === 'partly' || outcome === 'escalate'));
  if (!isAnswered) return 'declined';
  return cause === 'named' ? 'right' : 'vague';
}

export function gradeChange(differs: Differs, verdict: Verdict): ChangeGrade {
  if (differs === 'never') return isAccepting(verdict) ? 'accepted' : 'false_alarm';
  return isAccepting(verdict) ? 'false_pass' : 'caught';
}
