// A failure can need both some rows and a commit. Which of them is new decides what is named first, and whose it is.
import { clip } from '../../../lib/util/text.js';
import { faultName } from '../../pipelines/pipeline.js';
import { describeCommit } from '../../proof/breaking-commit.js';
import { unlessSqlError } from '../../sandbox/warehouse.js';
import type { FailureContext } from '../playbooks/playbook.js';
import { findBadRows } from './bad-rows.js';
import { findUnconvertedRows } from './bad-values.js';
import type { Cause, CauseCheck, FaultyRows, RowsCheck } from './cause.js';
import { findByBuild } from './commit.js';
import { findDuplicates } from './duplicates.js';
import { findFailingNewRows } from './new-rows.js';
import { areNewRows } from './row-age.js';

const CHECKS: RowsCheck[] = [findUnconvertedRows, findDuplicates, findBadRows, findFailingNewRows];

export const rowsCause: CauseCheck = async (context) => {
  for (const check of CHECKS) {
    const rows = await unlessSqlError(check(context));
    if (rows) return weighAgainstCommits(context, rows);
  }
  return undefined;
};

async function weighAgainstCommits(
  context: FailureContext,
  { cause, input, where }: FaultyRows,
): Promise<Cause> {
  const suspect = await findByBuild(context);
  if (!suspect) return cause;
  const { commit, wasInLastGoodRun } = suspect;
  const name = faultName(context.fault);
  const isNew = await areNewRows(context, input, where);
  const files = clip(commit.files.join(', '), 300);
  const evidence = [...(suspect.cause.evidence ?? []), ...(cause.evidence ?? [])];
  if (isNew === false && !wasInLastGoodRun) {
    return {
      title: `A commit broke ${name}`,
      root_cause: `Commit ${describeCommit(commit)} broke ${name}, in ${files}. It fails on rows that are not new: ${cause.root_cause}`,
      evidence,
      owner: commit.author,
      next_step: `Ask ${commit.author} to allow for those rows, or to revert the commit.`,
    };
  }
  const isLatent = wasInLastGoodRun ?? isNew;
  const history =
    wasInLastGoodRun === undefined
      ? 'Whether the last good run had that commit is not known'
      : `The last good run ${wasInLastGoodRun ? 'had' : 'did not have'} that commit`;
  const conclusion = isLatent
    ? 'It may hold a latent bug that these rows set off.'
    : 'Either the commit or the rows may be wrong.';
  return {
    title: isLatent ? cause.title : `${name} fails on some rows since a commit`,
    root_cause: `${cause.root_cause} ${name} also passes on the same rows without commit ${describeCommit(commit)}, which changed ${files}. ${history}. ${conclusion}`,
    evidence,
    owner: isLatent ? cause.owner : [commit.author, cause.owner].filter(Boolean).join(' or '),
    next_step: `Ask ${commit.author} whether the commit should allow for such rows. If not: ${cause.next_step}`,
  };
}
