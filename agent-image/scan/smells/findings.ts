import type { Smell } from '../../../lib/contracts/scan.js';
import type { Grammar } from '../../sql/parser.js';
import type { Splice } from '../../sql/tokens.js';

/** A project as it is committed. Nothing in it is run. */
export interface ProjectFiles {
  /** The project's folder in the repository; `.` for its root. */
  path: string;
  /** By path from the repository's root: the project's .sql and .yml files. */
  files: Map<string, string>;
  /** The warehouse's SQL, if known. */
  grammar?: Grammar;
}

/** Statistics from the warehouse, by model name in lower case. A model that is not listed is unknown. */
export interface ModelStats {
  rows?: Map<string, number>;
  /** How many queries from outside the project have read it recently. */
  outsideReads?: Map<string, number>;
}

interface Rewrite {
  /** Edits to the finding's file. Those of different findings do not overlap. */
  splices: Splice[];
  /** For a rewrite that relies on a property of the data: a test that returns rows if that property stops holding. */
  guard?: { file: string; sql: string };
}

export interface SmellFinding extends Smell {
  /** Absent when there is no automatic rewrite. */
  rewrite?: Rewrite;
  /** Whether the remedy keeps every row: `always`, only while the `data` has some property, or `never` provably. */
  keepsRows: 'always' | 'data' | 'never';
}

export interface SmellReport {
  findings: SmellFinding[];
  analysed: number;
  unparsed: { file: string; reason: string }[];
  suppressed: number;
}
