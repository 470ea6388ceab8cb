import { isFailedAssertion } from '../../../pipelines/pipeline.js';
import { type Commit, revertCommit } from '../../../proof/breaking-commit.js';
import { type Hunk, parseDiff } from '../../../repo/hunks.js';
import { findRevertible } from '../../causes/commit.js';
import type { FailureContext, PlaybookFix } from '../playbook.js';
import { isSql } from './edited-files.js';
import { splitWords } from './words.js';

const MAX_HUNKS = 3;

/** Reverts of the breaking commit: its likeliest hunks one at a time, and then all of it. */
export async function findReverts(context: FailureContext): Promise<PlaybookFix[]> {
  const { workspace, fault, revision, error } = context;
  // A commit that builds may be meant, and the test or the night's rows wrong, so only a person can choose.
  const found = isFailedAssertion(fault) ? undefined : await findRevertible(context);
  if (!found) return [];
  const { commit, cause } = found;
  const common = { cause: cause.root_cause, evidence: cause.evidence ?? [] };
  const short = commit.id.slice(0, 7);

  const hunks = await readHunks(context, commit);
  const mayBeCause = ({ file, removed, added }: Hunk) =>
    !fault.node || isSql(file) || error.names.some((name) => (added + removed).includes(name));
  const mentions = ({ added, removed }: Hunk) =>
    Number(error.names.some((name) => splitWords(added + removed).includes(name)));
  const replaced =
    hunks.length > 1 ? hunks.filter((hunk) => hunk.removed && hunk.added && mayBeCause(hunk)) : [];
  const fixes: PlaybookFix[] = [];
  for (const { file, removed, added } of replaced
    .sort((a, b) => mentions(b) - mentions(a))
    .slice(0, MAX_HUNKS)) {
    const pieces = (await context.readFile(file)).split(added);
    if (pieces.length === 2)
      fixes.push({
        ...common,
        edits: new Map([[file, pieces.join(removed)]]),
        title: `Revert part of ${short} in ${file}`,
      });
  }

  const { revision: whole, overwritten } = await revertCommit(workspace, revision, commit);
  if (overwritten.length > 0) {
    await context.learn({
      tried: [`Reverting ${short} would also undo later edits to ${overwritten.join(', ')}.`],
    });
    return fixes;
  }
  const texts = await Promise.all(
    commit.files.map(async (file) => [file, (await workspace.repository.read(whole, file)) ?? null] as const),
  );
  return [...fixes, { ...common, edits: new Map(texts), title: `Revert "${commit.subject}"` }];
}

async function readHunks({ workspace }: FailureContext, { id, parent, files }: Commit): Promise<Hunk[]> {
  const kinds = ['sql', 'yml', 'yaml'].map((kind) => `:(icase)*.${kind}`);
  const diffs = await workspace.repository.compare(parent, id, ['--unified=0'], kinds);
  return parseDiff(diffs).flatMap(({ file, hunks }) => (files.includes(file) ? hunks : []));
}
