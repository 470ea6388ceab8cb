// What `midwatch drill --json` prints.
import type { Verdict } from '../../lib/contracts/proof.js';
import type { Outcome } from '../../lib/contracts/run-report.js';
import type { Answer } from './faults/fault.js';
import { CHANGE_GRADES, type ChangeGrade, type Differs, FAULT_GRADES, type FaultGrade } from './grades.js';

export interface Case {
  /** With the seed, it names the case for `--case`. */
  id: string;
  kind: string;
  seconds: number;
}

export interface MissingTest {
  description: string;
  /** A query that returns no row before the fault, and returns rows or fails after it. */
  sql?: string;
}

export interface FaultResult {
  description: string;
  answers: Answer[];
  grade: FaultGrade;
  outcome?: Outcome;
  verdict?: Verdict;
  root_cause?: string;
  patch?: string;
  /** How the tables are wrong, or why midwatch gave no answer. */
  problem?: string;
  missing_test?: MissingTest;
  /** Present if the agent was allowed to run. */
  cost_usd?: number;
}

export interface ChangeResult {
  description: string;
  differs: Differs;
  grade: ChangeGrade;
  verdict?: Verdict;
  findings?: string[];
  patch: string;
  /** How the tables differ, or why midwatch gave no answer. */
  problem?: string;
}

export interface Results {
  pipeline_id: string;
  commit: string;
  seed: number;
  faults: (Case & FaultResult)[];
  changes: (Case & ChangeResult)[];
  /** What limited this drill. */
  notes: string[];
  seconds: number;
}

export function totalsOf({ faults, changes }: Results) {
  const tally = <Grade extends string>(grades: readonly Grade[], cases: { grade: Grade }[]) => ({
    total: cases.length,
    ...Object.fromEntries(
      grades.map((grade) => [grade, cases.filter((each) => each.grade === grade).length]),
    ),
  });
  const missed = (when: Differs) =>
    changes.filter(({ grade, differs }) => grade === 'false_pass' && differs === when).length;
  return {
    faults: tally(FAULT_GRADES, faults),
    changes: {
      ...tally(CHANGE_GRADES, changes),
      false_pass_today: missed('today'),
      false_pass_later: missed('later'),
    },
    cost_usd: faults.reduce((sum, { cost_usd = 0 }) => sum + cost_usd, 0),
  };
}
