import type { Splice } from '../../sql/tokens.js';
import type { Facts, Finding } from './findings.js';
import type { Guard } from './guards.js';
import type { Model, Project } from './project/project.js';
import type { Body, Select, Span } from './syntax/tree.js';

export interface Context {
  model: Model;
  project: Project;
  facts: Facts;
  /** Every query, union and SELECT in the model. */
  bodies: Body[];
  selects: Select[];
}

export interface Hit extends Pick<Finding, 'reason' | 'remedy' | 'keepsRows'> {
  /** Determines the finding's line. */
  at: Span;
  /** The code that the finding is about, which is hashed into its id. By default `at`. */
  about?: Span;
  splices?: Splice[];
  guard?: Guard;
}

export interface Rule {
  name: string;
  /** One sentence, for SARIF. */
  summary: string;
  find(context: Context): Iterable<Hit>;
}
