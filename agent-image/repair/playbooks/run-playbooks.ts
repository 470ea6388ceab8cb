import { isWithin } from '../../../lib/util/paths.js';
import type { Conclusion } from '../../agent/task.js';
import { checkPatchRules, NOT_UTF8 } from '../../guard/index.js';
import { type Fault, listFaults, listRealFaults } from '../../pipelines/pipeline.js';
import type { Condition } from '../../proof/evidence.js';
import type { ProofResult } from '../../proof/prove.js';
import { localPackages } from '../../repo/project-folders.js';
import type { Revision } from '../../repo/repository.js';
import type { Workspace } from '../../workspace.js';
import { findCause } from '../causes/find-cause.js';
import type { RepairTask } from '../repair-task.js';
import { explainData } from '../triage/bad-data.js';
import { ambiguousColumn } from './ambiguous-column.js';
import { badCommit } from './bad-commit/bad-commit.js';
import { changedType } from './changed-type.js';
import { dateSpelling } from './date-spelling.js';
import { exactCopies } from './exact-copies.js';
import { nullWatermark } from './null-watermark.js';
import { placeholders } from './placeholders.js';
import type { FailureContext, Playbook, PlaybookFix } from './playbook.js';
import { renamedColumn } from './renamed-column.js';
import { renamedTable } from './renamed-table.js';

const PLAYBOOKS: Playbook[] = [
  renamedColumn,
  renamedTable,
  ambiguousColumn,
  changedType,
  placeholders,
  dateSpelling,
  nullWatermark,
  exactCopies,
  badCommit,
];
const MAX_PROOFS = 10;
/** A mechanical fix has none of these effects. A candidate that has one is a guess, and is rejected. */
const DISQUALIFYING: Condition[] = [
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

type AppliedFix = PlaybookFix & { playbook: string };
interface Proven {
  revision: Revision;
  result: ProofResult;
  fixes: AppliedFix[];
}

export async function runPlaybooks(
  repairTask: RepairTask,
  first: FailureContext,
): Promise<Conclusion | undefined> {
  const { workspace, prover } = repairTask;
  const { repository, base, job } = workspace;
  let proofs = 0;
  /** The next step for a fix that could not be tried. */
  let obstacle: string | undefined;

  /** A fix in a submodule is proven like any other, then escalated. */
  async function prove(revision: Revision): Promise<ProofResult> {
    const step = await submoduleFixStep(workspace, await repository.changedFiles(base, revision));
    if (step) {
      const [from, to] = [await repository.withSubmodules(base), await repository.withSubmodules(revision)];
      const refusals = await checkPatchRules(repository.git, from, to, job.spec.pipeline.path);
      if (refusals.length === 0) return prover.prove(revision);
    }
    const result = await repairTask.prove(revision);
    obstacle ??= result.proof.findings.find(({ message }) => message.endsWith(NOT_UTF8))?.message;
    return result;
  }

  /** Fixing one fault can uncover the next, so the search is depth first. */
  async function search(context: FailureContext, earlier: AppliedFix[]): Promise<Proven | undefined> {
    for (const playbook of PLAYBOOKS) {
      const proofsBefore = proofs;
      for (const fix of await playbook.attempt(context)) {
        const revision = await repository.edit(context.revision, fix.edits);
        if (proofs >= MAX_PROOFS) return undefined;
        proofs++;
        await workspace.say(`Proving a fix: ${fix.title}`);
        const result = await prove(revision);
        const fixes = [...earlier, { ...fix, playbook: playbook.name }];
        const rejection = findRejectionReason(result, fix);
        const { build } = result;
        const [next] = build ? listRealFaults(build) : [];
        const hasNewFault = build && next && !listFaults(build).some((fault) => isSameFault(context, fault));
        const further = hasNewFault
          ? await search(await repairTask.loadContext(revision, build, next), fixes)
          : undefined;
        if (further || !rejection) return further ?? { revision, result, fixes };
        await context.learn({
          root_cause: hasNewFault ? fix.cause : undefined,
          tried: [`${fix.title}. ${hasNewFault ? 'Not enough' : 'Rejected'}: ${rejection}`],
        });
        // A person rejected this fix, and the playbook's other fixes are only variants of it.
        if (result.proof.findings.some(({ rule }) => rule === 'rejected-patch')) break;
      }
      if (proofs > proofsBefore) await prover.restore(context.revision);
    }
    const cause = await findCause(context);
    if (cause) await context.learn(cause);
    await explainData(context);
    return undefined;
  }

  const proven = await search(first, []);
  if (!proven) {
    const step = obstacle ?? (await submoduleFaultStep(workspace, first.fault));
    if (step)
      await repairTask.learn({ next_step: [repairTask.diagnosis.next_step, step].filter(Boolean).join(' ') });
    return undefined;
  }
  const summary = summariseFixes(proven.fixes);
  const next_step = await submoduleFixStep(workspace, await repository.changedFiles(base, proven.revision));
  if (!next_step) return repairTask.propose(proven.revision, proven.result, summary);
  const tried = [`${summary.title}. Its verdict is ${proven.result.proof.verdict}.`];
  return repairTask.escalate({ ...summary, tried, next_step });
}

function findRejectionReason({ proof, facts = [] }: ProofResult, { changesNumbers }: PlaybookFix) {
  return (
    proof.findings.find(({ verdict }) => verdict === 'block') ??
    facts.find(({ condition }) => !changesNumbers && DISQUALIFYING.includes(condition))
  )?.message;
}

/** A second column of the same model can fail with the same message, on another line. */
function isSameFault({ workspace, fault, error }: FailureContext, other: Fault): boolean {
  if (other.node?.id !== fault.node?.id) return false;
  const { line, summary } = workspace.warehouse.dialect.parseError(other.error);
  return line === error.line && ((other.node?.kind === 'test' && !line) || summary === error.summary);
}

function summariseFixes(fixes: AppliedFix[]) {
  const distinct = (texts: string[]) => [...new Set(texts)];
  return {
    title: distinct(fixes.map(({ title }) => title)).join('; '),
    root_cause: distinct(fixes.map(({ cause }) => cause)).join(' '),
    evidence: fixes.flatMap(({ evidence }) => evidence),
    found_by: `playbook ${distinct(fixes.map(({ playbook }) => playbook)).join(', ')}`,
  };
}

/** The innermost submodule that holds one of these files, with that file. */
async function findSubmodule({ repository, base }: Workspace, files: string[]) {
  const submodules = (await repository.submodules(base)).toReversed();
  return files.flatMap((file) =>
    submodules.flatMap(({ path }) => (isWithin(file, path) ? [{ file, path }] : [])),
  )[0];
}

const howTo = (path: string) =>
  `midwatch does not edit a submodule. Fix it in that repository and update the pinned commit of ${path}, or pin a commit that works.`;

/** The next step for a fix that edits these files, if it belongs in a submodule, which a patch cannot edit. */
async function submoduleFixStep(workspace: Workspace, files: string[]): Promise<string | undefined> {
  const found = await findSubmodule(workspace, files);
  return found && `The fix belongs in ${found.file}, in the submodule ${found.path}. ${howTo(found.path)}`;
}

/** The next step for a fault with no known fix, if its code is in a submodule. */
async function submoduleFaultStep(workspace: Workspace, { file, node }: Fault): Promise<string | undefined> {
  const { repository, base, job } = workspace;
  // A node of a dbt package has no file. Its id names the package.
  const packages = file ? [] : await localPackages(repository, base, job.spec.pipeline.path);
  const location = file ?? packages.find(({ name }) => name && name === node?.id.split('.')[1])?.folder;
  const found = await findSubmodule(workspace, location ? [location] : []);
  return found && `${node?.name ?? file} is in the submodule ${found.path}. ${howTo(found.path)}`;
}
