import { worstVerdict } from '../../lib/contracts/proof.js';
import type { Diagnosis } from '../../lib/contracts/run-report.js';
import { Task } from '../agent/task.js';
import type { Build } from '../pipelines/pipeline.js';
import { type ProofResult, Prover } from '../proof/prove.js';
import type { Revision } from '../repo/repository.js';
import type { Workspace } from '../workspace.js';

/** Reverting a fix often brings its failure back. That needs a person's review, but does not block the revert. */
export class RevertTask extends Task {
  private readonly prover: Prover;

  constructor(workspace: Workspace, build: Build, diagnosis: Diagnosis) {
    super(workspace, build, diagnosis);
    this.prover = new Prover(workspace, build, () => true);
  }

  protected async measure(revision: Revision): Promise<ProofResult> {
    const result = await this.prover.prove(revision);
    const findings = result.proof.findings.map((finding) =>
      finding.verdict === 'block'
        ? { ...finding, verdict: 'needs_human' as const, message: `With the revert, ${finding.message}` }
        : finding,
    );
    return {
      ...result,
      proof: { ...result.proof, findings, verdict: worstVerdict(findings.map(({ verdict }) => verdict)) },
    };
  }
}
