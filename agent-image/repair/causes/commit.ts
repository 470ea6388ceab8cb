import { clip } from '../../../lib/util/text.js';
import { isUnitTest } from '../../pipelines/graph.js';
import { faultName, isFailedAssertion, listFaults } from '../../pipelines/pipeline.js';
import { mayBeBadCommit } from '../../proof/bad-commit.js';
import {
  type Commit,
  describeCommit,
  findSuspectCommits,
  revertCommit,
} from '../../proof/breaking-commit.js';
import type { Candidate } from '../playbooks/bad-commit/candidate.js';
import { isYaml } from '../playbooks/bad-commit/edited-files.js';
import { FIXTURE_COLUMN } from '../playbooks/bad-commit/half-made.js';
import { searchCorrections } from '../playbooks/bad-commit/search.js';
import { tryRevision } from '../playbooks/bad-commit/trial.js';
import { wordSet } from '../playbooks/bad-commit/words.js';
import { type FailureContext, oncePerContext } from '../playbooks/playbook.js';
import type { Cause, CauseCheck } from './cause.js';
import { failsOnAnyData, findLastGoodRun } from './last-good-run.js';
import { isMistyped } from './mistyped-names.js';

interface Suspect {
  commit: Commit;
  cause: Cause;
  /** Absent if that is not known. Unless it is false, a revert could hide a change in the data. */
  wasInLastGoodRun?: boolean;
}

/** The error in one line. */
function describeError({ fault, error }: FailureContext): string {
  const mismatches = error.contractMismatches.map(({ column, built, declared }) =>
    built && declared
      ? `\`${column}\` is ${built}, and its contract says ${declared}`
      : `\`${column}\` is in ${built ? 'the model and not in its contract' : 'the contract and not in its model'}`,
  );
  if (mismatches.length > 0) return `${clip(mismatches.join('; '), 300)}.`;
  const fixture = FIXTURE_COLUMN.exec(fault.error)?.[0];
  if (fixture) return `${fixture}.`;
  if (isUnitTest(fault.node) && isFailedAssertion(fault))
    return 'The model no longer gives the rows that this unit test expects.';
  return clip(error.summary, 300).replace(/(?<![.!?])$/, '.');
}

export function describeCorrection(context: FailureContext, { commit, file, what, did }: Candidate): string {
  const name = faultName(context.fault);
  const mistake = `${did ?? `left ${what}`} in ${file}`;
  return `Commit ${describeCommit(commit)} ${mistake}, and ${name === file ? 'it' : name} fails: ${describeError(context)}`;
}

function blame(context: FailureContext, commit: Commit, evidence: string[]): Suspect {
  const name = faultName(context.fault);
  const cause = {
    title: `A commit broke ${name}`,
    root_cause: `Commit ${describeCommit(commit)} broke ${name}, in ${clip(commit.files.join(', '), 300)}: ${describeError(context)}`,
    evidence,
    owner: commit.author,
    next_step: failsOnAnyData(context)
      ? `Ask ${commit.author} to correct the commit, or revert it.`
      : `Ask ${commit.author} which is wrong: the commit, or the model, test or contract that it broke.`,
  };
  return { commit, cause, wasInLastGoodRun: false };
}

/** What the build without the commit showed, and no more. */
function describeBuildWithout({ fault }: FailureContext, commit: Commit): string[] {
  const { buildWithout: build } = commit;
  if (!build) return [];
  const others = listFaults(build).map(faultName);
  const isRemoved = fault.node && !build.graph.get(fault.node.id);
  const without = `Without commit ${describeCommit(commit)}`;
  const rest =
    others.length > 0
      ? ` ${clip(others.join(', '), 300)} still ${others.length > 1 ? 'fail' : 'fails'}.`
      : '';
  if (isRemoved) return [`${without} there is no ${faultName(fault)}.${rest}`];
  const isWhole = others.length === 0 && !build.isPartial;
  return [isWhole ? `${without} the project builds.` : `${without}, ${faultName(fault)} passes.${rest}`];
}

/** A missing column or table is a commit's doing only if the commit removed the column's name, or mistyped it. */
async function mayHaveBroken(context: FailureContext, { parent, id }: Commit): Promise<boolean> {
  const { workspace, error } = context;
  if (mayBeBadCommit(error, undefined) || (await isMistyped(context))) return true;
  if (!error.missingColumn) return false;
  const lines = (await workspace.repository.diff(parent, id)).split('\n');
  const name = error.missingColumn.toLowerCase();
  return lines.some((line) => /^-(?!--)/.test(line) && wordSet(line).has(name));
}

/** The commit without which the fault is gone, in a full build. */
export const findByBuild = oncePerContext(async (context): Promise<Suspect | undefined> => {
  const { workspace, build, fault } = context;
  const suspects = await findSuspectCommits(workspace, build, fault);
  const possible = await Promise.all(suspects.map((suspect) => mayHaveBroken(context, suspect)));
  const commit = possible.includes(true) ? await context.findBreakingCommit() : undefined;
  if (!commit || !(await mayHaveBroken(context, commit))) return undefined;
  const lastGood = await findLastGoodRun(context, commit);
  const evidence = [...describeBuildWithout(context, commit), ...(lastGood ? [lastGood.reason] : [])];
  if (lastGood?.hadCommit === false) return blame(context, commit, evidence);

  // Removing a test, a contract or the model itself ends any failure, whatever caused it.
  const before = commit.buildWithout?.graph.get(fault.node?.id ?? '');
  const isCheckEdited =
    fault.node?.kind === 'test'
      ? before?.fingerprint !== fault.node.fingerprint
      : before?.guards !== fault.node?.guards;
  if (!before || isCheckEdited || (commit.files.every(isYaml) && context.error.contractMismatches.length > 0))
    return undefined;
  const name = faultName(fault);
  const conclusion = lastGood
    ? 'The last good run had that commit too, so it may hold a latent bug that new data set off.'
    : 'Whether the last good run had that commit is not known: it broke this, or it holds a latent bug that new data set off.';
  const cause = {
    title: `${name} fails`,
    root_cause: `${name} fails: ${describeError(context)} It passes on the same data without commit ${describeCommit(commit)}, which changed ${clip(commit.files.join(', '), 300)}. ${conclusion}`,
    evidence,
    owner: commit.author,
    next_step: `Ask ${commit.author} which is wrong: the commit, the data, or the model or test that fails.`,
  };
  return { commit, cause, wasInLastGoodRun: lastGood?.hadCommit };
});

/** With a second fault, no revert makes the project build. The failed query alone can still be tried without a commit. */
async function findByTrial(context: FailureContext): Promise<Suspect | undefined> {
  const { workspace, build, fault, revision } = context;
  const suspects = failsOnAnyData(context) ? await findSuspectCommits(workspace, build, fault) : [];
  if (suspects.length === 0 || !(await tryRevision(context, revision)).error) return undefined;
  for (const commit of suspects) {
    const { error, sql } = await tryRevision(
      context,
      (await revertCommit(workspace, revision, commit)).revision,
    );
    // A query that now parses may have another fault. A node that is not there any more shows nothing.
    const isGone = context.error.is('syntax')
      ? !error || (sql !== undefined && !workspace.warehouse.dialect.parseError(error).is('syntax'))
      : !error && (!fault.node || sql !== undefined);
    if (isGone)
      return blame(context, commit, [
        `Without commit ${describeCommit(commit)}, ${faultName(fault)} does not have this error.`,
      ]);
  }
  return undefined;
}

async function withSearchResult(
  context: FailureContext,
  suspect: Suspect | undefined,
): Promise<Suspect | undefined> {
  const { undecided } = await searchCorrections(context);
  if (!undecided) return suspect;
  const found = suspect ?? blame(context, undecided.commit, []);
  return {
    ...found,
    cause: { ...found.cause, evidence: [undecided.reason, ...(found.cause.evidence ?? [])] },
  };
}

/** The commit to revert, if reverting it removes the fault and the last good run did not have it. */
export async function findRevertible(context: FailureContext): Promise<Suspect | undefined> {
  const suspect = await findByBuild(context);
  return suspect?.wasInLastGoodRun === false ? withSearchResult(context, suspect) : undefined;
}

/** A commit that the last good run did not have. */
export const commitCause: CauseCheck = async (context) => {
  const { fix } = await searchCorrections(context);
  // A correction of a seed has not been tried, and a guess has just been rejected.
  if (fix && !fix.isGuess && !isFailedAssertion(context.fault) && !context.error.is('bad_value'))
    return { ...blame(context, fix.commit, []).cause, root_cause: describeCorrection(context, fix) };
  return ((await findRevertible(context)) ?? (await withSearchResult(context, await findByTrial(context))))
    ?.cause;
};

/** A commit without which the fault is gone, though the last good run may have had it. */
export const latentBugCause: CauseCheck = async (context) => (await findByBuild(context))?.cause;
