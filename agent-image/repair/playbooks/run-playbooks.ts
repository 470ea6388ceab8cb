import { NOT_UTF8, refusalsOf } from '../../guard/index.js';
import { type Fault, faultsOf, realFaultsOf } from '../../pipelines/pipeline.js';
import type { Condition } from '../../proof/evidence.js';
import type { Trial } from '../../proof/prove.js';
import { explainData } from '../triage/bad-data.js';
import type { Conclusion } from '../../agent/task.js';
import type { Inquiry } from '../repair-task.js';
import { gistOf, lineIn } from '../../sandbox/errors.js';
import type { Revision } from '../../repo/repository.js';
import { ambiguousColumn } from './ambiguous-column.js';
import { changedType } from './changed-type.js';
import { dateSpelling } from './date-spelling.js';
import { exactCopies } from './exact-copies.js';
import { placeholders } from './placeholders.js';
import type { Fix, Playbook } from './playbook.js';
import { renamedColumn } from './renamed-column.js';
import { renamedTable } from './renamed-table.js';
import type { Scene } from './failure-context.js';
import { slip } from './bad-commit/bad-commit.js';
import { stepForFault, stepForFix } from './uneditable.js';

const PLAYBOOKS: Playbook[] = [
  renamedColumn,
  renamedTable,
  ambiguousColumn,
  changedType,
  placeholders,
  dateSpelling,
  exactCopies,
  slip,
];
const MAX_PROOFS = 10;
/** A mechanical fix has none of these effects. One that does is a guess, and is not worth a reviewer's night. */
const REFUTING: Condition[] = [
  'changed_values',
  'lost_rows',
  'added_rows',
  'new_nulls',
  'masked_values',
  'lost_columns',
  'retyped_column',
  'removed_model',
  'edited_test',
];

type Mend = Fix & { playbook: string };
interface Proven {
  revision: Revision;
  trial: Trial;
  fixes: Mend[];
}

export async function runPlaybooks(inquiry: Inquiry, first: Scene): Promise<Conclusion | undefined> {
  const { workspace, prover } = inquiry;
  const { repository, base, job } = workspace;
  let proofs = 0;
  /** What a person must do about a fix that could not even be tried. */
  let obstacle: string | undefined;

  /** A fix in a submodule is proven like any other, to be handed to a person. */
  async function prove(revision: Revision): Promise<Trial> {
    const step = await stepForFix(workspace, await repository.changedFiles(base, revision));
    if (step) {
      const [from, to] = [await repository.withSubmodules(base), await repository.withSubmodules(revision)];
      const refusals = await refusalsOf(repository.git, from, to, job.spec.pipeline.path);
      if (refusals.length === 0) return prover.prove(revision);
    }
    const trial = await inquiry.prove(revision);
    obstacle ??= trial.proof.findings.find(({ message }) => message.endsWith(NOT_UTF8))?.message;
    return trial;
  }

  /** Mending one fault can uncover the next, so this goes depth first. */
  async function search(scene: Scene, earlier: Mend[]): Promise<Proven | undefined> {
    for (const playbook of PLAYBOOKS) {
      const proofsBefore = proofs;
      for (const fix of await playbook.attempt(scene)) {
        const revision = await repository.edit(scene.revision, fix.edits);
        if (proofs >= MAX_PROOFS) return undefined;
        proofs++;
        await workspace.say(`Proving a fix: ${fix.title}`);
        const tried = {
          revision,
          trial: await prove(revision),
          fixes: [...earlier, { ...fix, playbook: playbook.name }],
        };
        const objection = objectionTo(tried.trial, fix);
        const { build } = tried.trial;
        const [next] = build ? realFaultsOf(build) : [];
        const hasMovedOn = build && next && !faultsOf(build).some((fault) => isSameFault(fault, scene.fault));
        const further = hasMovedOn
          ? await search(await inquiry.sceneAt(revision, build, next), tried.fixes)
          : undefined;
        if (further || !objection) return further ?? tried;
        await scene.learn({
          root_cause: hasMovedOn ? fix.cause : undefined,
          tried: [`${fix.title}. ${hasMovedOn ? 'Not enough' : 'Rejected'}: ${objection}`],
        });
        // A playbook's other fixes are the same idea in other words, and a person has turned it down.
        if (tried.trial.proof.findings.some(({ rule }) => rule === 'rejected-patch')) break;
      }
      if (proofs > proofsBefore) await restore(scene);
    }
    await explainData(scene);
    return undefined;
  }

  /** Whoever comes next expects the sandbox of the scene's own failure. */
  async function restore({ revision }: Scene): Promise<void> {
    const { side } = await prover.baseline();
    if (revision === base) return workspace.warehouse.reset(side);
    await prover.buildOf(revision);
  }

  const proven = await search(first, []);
  if (!proven) {
    const step = obstacle ?? (await stepForFault(workspace, first.fault));
    if (step)
      await inquiry.learn({ next_step: [inquiry.diagnosis.next_step, step].filter(Boolean).join(' ') });
    return undefined;
  }
  const summary = summaryOf(proven.fixes);
  const next_step = await stepForFix(workspace, await repository.changedFiles(base, proven.revision));
  if (!next_step) return inquiry.propose(proven.revision, proven.trial, summary);
  const tried = [`${summary.title}. Its proof gives ${proven.trial.proof.verdict}.`];
  return { outcome: 'escalate', diagnosis: await inquiry.learn({ ...summary, tried, next_step }) };
}

function objectionTo({ proof, facts = [] }: Trial, { changesNumbers }: Fix): string | undefined {
  return (
    proof.findings.find(({ verdict }) => verdict === 'block') ??
    facts.find(({ condition }) => !changesNumbers && REFUTING.includes(condition))
  )?.message;
}

/** A second column of the same model can fail in the same words, on another line. */
function isSameFault(a: Fault, b: Fault): boolean {
  const lineOf = ({ error }: Fault) => lineIn(error);
  return (
    a.node?.id === b.node?.id &&
    (a.node?.kind === 'test' && !lineOf(a)
      ? !lineOf(b)
      : gistOf(a.error) === gistOf(b.error) && lineOf(a) === lineOf(b))
  );
}

function summaryOf(fixes: Mend[]) {
  const distinct = (texts: string[]) => [...new Set(texts)];
  return {
    title: distinct(fixes.map(({ title }) => title)).join('; '),
    root_cause: distinct(fixes.map(({ cause }) => cause)).join(' '),
    evidence: fixes.flatMap(({ evidence }) => evidence),
    found_by: `playbook ${distinct(fixes.map(({ playbook }) => playbook)).join(', ')}`,
  };
}
