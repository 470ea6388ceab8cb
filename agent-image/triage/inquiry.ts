import type { Proof } from '../../lib/proof.js';
import type { Diagnosis } from '../../lib/run-report.js';
import type { Spend } from '../../lib/run-spec.js';
import { clip, count } from '../../lib/text.js';
import { refusalsOf } from '../guard/index.js';
import { type Build, type Fault, nameOfFault } from '../pipelines/pipeline.js';
import { type Scene, sceneOf } from '../playbooks/scene.js';
import { blocked, Prover, type Trial } from '../proof/prove.js';
import { gistOf } from '../warehouse/errors.js';
import type { Revision } from '../workspace/repository.js';
import type { Workspace } from '../workspace/workspace.js';
import { extentOf, shareCause } from './extent.js';

const MAX_ERROR_LENGTH = 4000;

/** How the repair stage ends. */
export type Conclusion = { diagnosis: Diagnosis; spent?: Spend } & (
  | { outcome: 'retry' | 'operation' | 'escalate' | 'capped' }
  | { outcome: 'pull_request'; revision: Revision; proof: Proof }
);

/** A reproduced failure, and what has been learnt about it. Each rung of the ladder adds to it. */
export class Inquiry {
  readonly prover: Prover;
  private known: Diagnosis;

  constructor(
    readonly workspace: Workspace,
    /** The base commit's build in the sandbox. */
    readonly build: Build,
    readonly fault: Fault,
  ) {
    this.prover = new Prover(workspace, build, (other) => !shareCause(build.graph, other, fault));
    const node = nameOfFault(fault);
    const { recurrences } = workspace.job.spec;
    this.known = {
      title: `${node} fails`,
      root_cause: `Not established. ${node} fails with: ${clip(gistOf(fault.error), 500)}`,
      symptom: { node, file: fault.file, error: clip(fault.error, MAX_ERROR_LENGTH) },
      evidence: recurrences
        ? [
            `This failure keeps coming back: ${count(recurrences, 'earlier incident')} in 30 days. It may need a lasting fix at its source.`,
          ]
        : [],
      tried: [],
      owner: fault.node?.task && fault.node.owner,
      found_by: 'triage',
      extent: extentOf(build, fault, workspace.base),
    };
  }

  get diagnosis(): Diagnosis {
    return this.known;
  }

  async prove(revision: Revision): Promise<Trial> {
    const { repository, base, job } = this.workspace;
    const refusals = await refusalsOf(repository.git, base, revision, job.spec.pipeline.path);
    return refusals.length > 0 ? { proof: blocked('refused-patch', refusals) } : this.prover.prove(revision);
  }

  /** The base's failure, or one that a fix has uncovered behind it. */
  sceneAt(revision = this.workspace.base, build = this.build, fault = this.fault): Promise<Scene> {
    const isFirst = revision === this.workspace.base;
    let isExplained = false;
    const learn: Scene['learn'] = ({ root_cause, evidence = [], tried, ...rest }) => {
      isExplained ||= root_cause !== undefined;
      if (isFirst) return this.learn({ ...rest, ...(root_cause && { root_cause }), evidence, tried });
      return this.learn({
        evidence: root_cause ? [`Behind that: ${root_cause}`, ...evidence] : evidence,
        tried,
      });
    };
    const guiltyCommit = async () =>
      isFirst ? (await this.prover.withoutGuiltyCommit(fault))?.guilty : undefined;
    return sceneOf({
      workspace: this.workspace,
      revision,
      build,
      fault,
      learn,
      guiltyCommit,
      isExplained: () => isExplained,
    });
  }

  /** Concludes with a patch whose proof is not blocked. */
  async propose(revision: Revision, { proof, build }: Trial, facts: Partial<Diagnosis>): Promise<Conclusion> {
    const extent = extentOf(this.build, this.fault, this.workspace.base, build);
    const diagnosis = await this.learn({ next_step: undefined, owner: undefined, extent, ...facts });
    return { outcome: 'pull_request', diagnosis, revision, proof };
  }

  /** Lists are added to, and the rest is replaced. It is stored at once, so that a cap loses nothing. */
  async learn({ evidence = [], tried = [], ...rest }: Partial<Diagnosis>): Promise<Diagnosis> {
    this.known = {
      ...this.known,
      ...rest,
      evidence: [...new Set([...this.known.evidence, ...evidence])],
      tried: [...new Set([...this.known.tried, ...tried])],
    };
    await this.workspace.job.report({ type: 'checkpoint', diagnosis: this.known });
    return this.known;
  }
}
