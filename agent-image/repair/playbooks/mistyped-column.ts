import type { Node } from '../../pipelines/graph.js';
import { describeCommit, findCommitThatWrote } from '../../proof/breaking-commit.js';
import { replaceWord } from './bad-commit/fixes.js';
import { type FailureContext, inlinedModels } from './failure-context.js';
import type { PlaybookFix } from './playbook.js';

/** Fixes a typo that looks like a rename: the model read `name` until a commit replaced it with `typed`. */
export async function fixMistypedColumn(
  context: FailureContext,
  model: Node,
  typed: string,
  name: string,
  evidence: string[],
): Promise<PlaybookFix | undefined> {
  const { workspace } = context;
  for (const part of inlinedModels(context, model)) {
    const text = await context.readSql(part);
    const commit = part.file && text && (await findCommitThatWrote(workspace, part.file, typed));
    if (!part.file || !commit) continue;
    const before = new Set(
      (await workspace.repository.read(commit.parent, part.file))?.toLowerCase().split('\n'),
    );
    const isRestored = (line: string) =>
      !before.has(line) && before.has(replaceWord(line, typed, name).toLowerCase());
    if (!text.toLowerCase().split('\n').some(isRestored)) continue;
    return {
      edits: new Map([[part.file, replaceWord(text, typed, name)]]),
      title: `Restore the column name ${name} in ${model.name}`,
      cause: `Commit ${describeCommit(commit)} changed \`${name}\` to \`${typed}\` in ${part.file}, and no input of ${model.name} has that column.`,
      evidence,
    };
  }
  return undefined;
}
