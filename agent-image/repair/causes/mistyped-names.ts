// A name that does not exist may be a commit's mistake, and no change in the warehouse.
import { findCommitThatWrote } from '../../proof/breaking-commit.js';
import { isNearMiss } from '../../proof/small-repair.js';
import { type FailureContext, inlinedModels, oncePerContext } from '../playbooks/playbook.js';
import { findLostColumns, type LostColumn, slotRef } from './lost-columns.js';

export const splitWords = (text = ''): string[] => text.toLowerCase().match(/[\p{L}\p{N}_$]+/gu) ?? [];

/** The commit that last added a word to a file: the words that the file had before it, and those that it removed. */
async function findAddition({ workspace }: FailureContext, file: string | undefined, word: string) {
  const commit = file && (await findCommitThatWrote(workspace, file, word));
  if (!commit) return undefined;
  const [before = [], after = []] = await Promise.all(
    [commit.parent, commit.id].map(async (revision) =>
      splitWords(await workspace.repository.read(revision, file)),
    ),
  );
  const growth = (name: string) =>
    after.filter((each) => each === name).length - before.filter((each) => each === name).length;
  return growth(word.toLowerCase()) > 0
    ? { before, removed: before.filter((each) => growth(each) < 0) }
    : undefined;
}

/** Whether a commit asked for a column that its input never had. */
export async function isMistypedColumn(context: FailureContext, lost: LostColumn): Promise<boolean> {
  const { lineage } = await findLostColumns(context);
  const name = lost.name.toLowerCase();
  const existing = context
    .inputTables(lost.reader)
    .flatMap(({ table }) => table.columns.map((column) => column.name.toLowerCase()));
  // A last good table has a column that comes from it, so the commit may have run before.
  const wasBuilt = [...lineage.reach([slotRef(lost)])].some(([id, routes]) =>
    context
      .findLastGood(lineage.graph.get(id))
      ?.table.columns.some((column) => routes.get(column.name.toLowerCase()) === 'value'),
  );
  for (const { file } of lost.use === 'passed_on' ? [] : inlinedModels(context, lost.reader)) {
    const added = await findAddition(context, file, name);
    if (!added) continue;
    if (added.removed.some((word) => existing.includes(word) || isNearMiss(name, word))) return true;
    if (!added.before.includes(name) && !wasBuilt && existing.some((word) => isNearMiss(name, word)))
      return true;
  }
  return false;
}

/** Whether the column that the failure names is a commit's mistake. */
export const isMistyped = oncePerContext(async (context): Promise<boolean> => {
  const lost = (await findLostColumns(context)).columns.find(({ isOwn }) => isOwn);
  return lost !== undefined && isMistypedColumn(context, lost);
});
