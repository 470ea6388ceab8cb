import { commitThatWrote, describeCommit } from '../../proof/breaking-commit.js';
import type { Node } from '../../pipelines/graph.js';
import type { Fix } from './playbook.js';
import { partsOf, type FailureContext } from './failure-context.js';
import { respelt } from './bad-commit/fixes.js';

/** The fix for a column that was never renamed: the model read `name`, until a commit wrote `typed` in its place. */
export async function mistypedColumn(
  context: FailureContext,
  model: Node,
  typed: string,
  name: string,
  evidence: string[],
): Promise<Fix | undefined> {
  const { workspace } = context;
  for (const part of partsOf(context, model)) {
    const text = await context.textOf(part);
    const commit = part.file && text && (await commitThatWrote(workspace, part.file, typed));
    if (!part.file || !commit) continue;
    const before = new Set(
      (await workspace.repository.read(commit.parent, part.file))?.toLowerCase().split('\n'),
    );
    const isRestored = (line: string) =>
      !before.has(line) && before.has(respelt(line, typed, name).toLowerCase());
    if (!text.toLowerCase().split('\n').some(isRestored)) continue;
    return {
      edits: new Map([[part.file, respelt(text, typed, name)]]),
      title: `Read ${name} again in ${model.name}`,
      cause: `Commit ${describeCommit(commit)} changed \`${name}\` to \`${typed}\` in ${part.file}, and no input of ${model.name} has that column.`,
      evidence,
    };
  }
  return undefined;
}
