import type { Splice } from '../../sql/tokens.js';
import type { ModelStats, SmellFinding } from './findings.js';
import type { Guard } from './guards.js';
import type { Model, ScannedProject } from './project/project.js';
import type { Body, Select, Span } from './syntax/tree.js';

export interface RuleContext {
  model: Model;
  project: ScannedProject;
  facts: ModelStats;
  /** Every query, union and SELECT in the model. */
  bodies: Body[];
  selects: Select[];
}

export interface Hit extends Pick<SmellFinding, 'reason' | 'remedy' | 'keepsRows'> {
  /** Determines the finding's line. */
  at: Span;
  /** The code that the finding is about, which is hashed into its id. By default `at`. */
  about?: Span;
  splices?: Splice[];
  guard?: Guard;
}

export interface SmellRule {
  name: string;
  /** One sentence, for SARIF. */
  summary: string;
  find(context: RuleContext): Iterable<Hit>;
}
