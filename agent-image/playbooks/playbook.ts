import type { Diagnosis } from '../../lib/run-report.js';
import type { Build, Fault } from '../pipelines/pipeline.js';
import type { Edits, Revision } from '../workspace/repository.js';
import type { Workspace } from '../workspace/workspace.js';

/** A failed build, with the sandbox as it left it. */
export interface Scene {
  workspace: Workspace;
  revision: Revision;
  build: Build;
  fault: Fault;
  /** Keeps what a playbook found out, for whoever takes over if it declines. */
  learn(facts: Partial<Diagnosis>): Promise<unknown>;
}

export interface Fix {
  edits: Edits;
  title: string;
  cause: string;
  evidence: string[];
}

/** A deterministic fixer for one kind of failure. It declines when it is not sure. */
export interface Playbook {
  name: string;
  attempt(scene: Scene): Promise<Fix | undefined>;
}
