import type { Smell } from '../../../lib/contracts/scan.js';
import type { Splice } from '../../sql/tokens.js';

/** A project as it is committed. Nothing in it is run. */
export interface Source {
  /** The project's folder in the repository; `.` for its root. */
  path: string;
  /** By path from the repository's root: the project's .sql and .yml files. */
  files: Map<string, string>;
}

/** What only a warehouse knows, by model name in lower case. A model that is not listed is unknown. */
export interface Facts {
  rows?: Map<string, number>;
  /** How many queries from outside the project have read it lately. */
  outsideReads?: Map<string, number>;
}

interface Rewrite {
  /** In the finding's file, as `Source` has it. Those of different findings do not overlap. */
  splices: Splice[];
  /** Where the result is the same only on today's data: a test, in the project's own kind of SQL, that returns rows once it is not. */
  guard?: { file: string; sql: string };
}

export interface Finding extends Smell {
  /** Absent when it takes thought. */
  rewrite?: Rewrite;
  /** When a remedy leaves every row as it is: `always`, while the `data` keeps some property, or `never` provably. */
  keepsRows: 'always' | 'data' | 'never';
}

export interface Findings {
  findings: Finding[];
  analysed: number;
  unparsed: { file: string; reason: string }[];
  suppressed: number;
}
