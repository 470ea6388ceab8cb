import { clip } from '../../../../lib/util/text.js';
import { faultName } from '../../../pipelines/pipeline.js';
import { mayBeBadCommit } from '../../../proof/bad-commit.js';
import {
  type Commit,
  describeCommit,
  findSuspectCommits,
  revertCommit,
} from '../../../proof/breaking-commit.js';
import { maskJinja, withPlainNames } from '../../../sql/jinja-mask.js';
import { type Hunk, parseDiff } from '../../../repo/hunks.js';
import type { Edits } from '../../../repo/repository.js';
import { catchSqlError } from '../../../sandbox/warehouse.js';
import type { FailureContext, Playbook, PlaybookFix } from '../playbook.js';
import { groupedBy, inEveryBranch, passedThrough } from './completions.js';
import { nearestName, replaceWord, splitWords, syntaxVariants, withJinjaFixed } from './fixes.js';

const MAX_HUNKS = 3;

const hasWord = (text: string, word: string) => splitWords(text.toLowerCase()).includes(word.toLowerCase());

interface CommitFix {
  edits: Edits;
  what: string;
  changesNumbers?: boolean;
}

/** A recent commit broke the build. Fixes its mistake if the fix is certain, and otherwise reverts it. */
export const badCommit: Playbook = {
  name: 'slip', // Stored in `found_by`.
  async attempt(context) {
    const { workspace, build, fault, revision } = context;
    const [suspect] = await findSuspectCommits(workspace, build, fault);
    if (!suspect) return [];
    const suspectHunks = await readHunks(context, suspect);
    const isRemoved = suspectHunks.some(({ removed }) => hasWord(removed, context.error.missingColumn ?? ''));
    const mayUndo = mayBeBadCommit(context.error, undefined) || isRemoved;
    const breaking = mayUndo ? await context.findBreakingCommit() : undefined;
    const commit = breaking ?? suspect;
    const hunks = commit.id === suspect.id ? suspectHunks : await readHunks(context, commit);
    const commitFixes = [
      ...(await findTypoFixes(context, hunks)),
      ...(await findSyntaxFixes(context, hunks)),
      ...(await findUnionFixes(context, hunks)),
    ];
    if (!breaking && commitFixes.length === 0) return [];

    const cause = `Commit ${describeCommit(commit)} broke ${faultName(fault)}, in ${clip(commit.files.join(', '), 300)}`;
    const evidence = breaking
      ? [
          `Without commit ${describeCommit(breaking)} the project builds, but reverting it may only remove the failing model or test.`,
        ]
      : [];
    const error = `${cause}: ${clip(context.error.summary, 300)}`;
    const fixes: PlaybookFix[] = commitFixes.map(({ what, ...fix }) => ({
      ...fix,
      title: `Fix ${what.replace(/^an? |`/g, '')} in ${faultName(fault)}`,
      cause: `${cause}, with ${what}: ${clip(context.error.summary, 300)}`,
      evidence,
    }));
    if (!breaking) return fixes;
    const next_step = `Ask ${breaking.author} which is wrong: the commit, or the model or test that it broke.`;
    await context.learn({ root_cause: error, evidence, owner: breaking.author, next_step });

    const { names } = context.error;
    const mayBeCause = ({ file, removed, added }: Hunk) =>
      !fault.node || /\.sql$/i.test(file) || names.some((name) => (added + removed).includes(name));
    const replaced =
      hunks.length > 1 ? hunks.filter((hunk) => hunk.removed && hunk.added && mayBeCause(hunk)) : [];
    const mentions = ({ added, removed }: Hunk) =>
      Number(names.some((name) => splitWords(added + removed).includes(name)));
    replaced.sort((a, b) => mentions(b) - mentions(a));
    for (const { file, removed, added } of replaced.slice(0, MAX_HUNKS)) {
      const pieces = (await context.readFile(file)).split(added);
      if (pieces.length === 2)
        fixes.push({
          edits: new Map([[file, pieces.join(removed)]]),
          title: `Revert part of ${breaking.id.slice(0, 7)} in ${file}`,
          cause: error,
          evidence,
        });
    }
    const { revision: whole, overwritten } = await revertCommit(workspace, revision, breaking);
    if (overwritten.length > 0) {
      await context.learn({
        tried: [
          `Reverting ${breaking.id.slice(0, 7)} would also undo later edits to ${overwritten.join(', ')}.`,
        ],
      });
      return fixes;
    }
    const texts = await Promise.all(
      breaking.files.map(
        async (file) => [file, (await workspace.repository.read(whole, file)) ?? null] as const,
      ),
    );
    fixes.push({ edits: new Map(texts), title: `Revert "${breaking.subject}"`, cause: error, evidence });
    return fixes;
  },
};

async function readHunks({ workspace }: FailureContext, { id, parent, files }: Commit): Promise<Hunk[]> {
  const kinds = ['sql', 'yml', 'yaml'].map((kind) => `:(icase)*.${kind}`);
  const diffs = await workspace.repository.compare(parent, id, ['--unified=0'], kinds);
  return parseDiff(diffs).flatMap(({ file, hunks }) => (files.includes(file) ? hunks : []));
}

/** Finds a name added by the commit that does not exist, but is close to one that does. */
async function findTypoFixes(context: FailureContext, hunks: Hunk[]): Promise<CommitFix[]> {
  const { repository, job } = context.workspace;
  const { error, revision } = context;
  const files = [...(await repository.files(revision)).keys()];
  const stems = files
    .filter((file) => /\.(sql|csv|py)$/i.test(file))
    .map((file) => /([^/]+)\.\w+$/.exec(file)?.[1] ?? '');
  const declaration = '(macro|name:) +[A-Za-z0-9_]+|^ +[A-Za-z0-9_]+:';
  const declared = await repository
    .git('grep', '-hoE', declaration, revision, '--', job.spec.pipeline.path)
    .catch(() => '');
  const inputs = context.fault.node ? context.inputTables(context.fault.node).map(({ table }) => table) : [];
  const suggested = splitWords(error.suggestions);
  const known = error.missingColumn
    ? [...suggested, ...inputs.flatMap(({ columns }) => columns.map(({ name }) => name))]
    : [...stems, ...splitWords(declared), ...suggested, ...context.tables.map(({ name }) => name)];

  for (const typed of error.names.filter((name) => !known.includes(name)).toReversed()) {
    const breaking = hunks.filter(({ added }) => hasWord(added, typed));
    const replaced = breaking.flatMap(({ removed }) => splitWords(removed));
    const name = nearestName(typed, known) ?? nearestName(typed, replaced);
    if (!name || breaking.length === 0) continue;
    const edits = new Map<string, string>();
    for (const { file } of breaking) edits.set(file, replaceWord(await context.readFile(file), typed, name));
    return [{ edits, what: `a typo (\`${typed}\` for \`${name}\`)` }];
  }
  return [];
}

async function findSyntaxFixes(context: FailureContext, hunks: Hunk[]): Promise<CommitFix[]> {
  const { error, fault, workspace } = context;
  const { file, node } = fault;
  const text = file?.toLowerCase().endsWith('.sql') && (await context.readFile(file));
  if (!file || !text) return [];
  const toFix = (edited: string, what: string): CommitFix => ({ edits: new Map([[file, edited]]), what });
  const lost = error.missingColumn;
  const passing =
    lost && node ? passedThrough(text, context.grammar, lost, context.inputHas(node, lost)) : text;
  if (passing !== text) return [toFix(passing, `a subquery that omits \`${lost}\``)];
  const ungrouped = error.ungroupedColumn;
  const grouped = ungrouped ? groupedBy(text, context.grammar, ungrouped) : text;
  if (grouped !== text)
    return [{ ...toFix(grouped, `a GROUP BY without \`${ungrouped}\``), changesNumbers: true }];
  if (!error.is('syntax')) {
    const closed = withJinjaFixed(text);
    return closed === text ? [] : [toFix(closed, 'an unclosed Jinja expression')];
  }

  const parsing = new Map<string, CommitFix>();
  for (const variant of syntaxVariants(
    text,
    isAddedBy(hunks, file),
    context.workspace.warehouse.dialect.grammar,
  )) {
    const sqlError = await catchSqlError(
      workspace.warehouse.query(withPlainNames(maskJinja(variant.text)), { rows: 0, seconds: 1 }),
    );
    if (!workspace.warehouse.dialect.parseError(sqlError).is('syntax'))
      parsing.set(variant.text.replace(/\s/g, ''), toFix(variant.text, variant.what));
  }
  // If several edits make it parse, the intended one is unknown.
  return parsing.size === 1 ? [...parsing.values()] : [];
}

async function findUnionFixes(context: FailureContext, hunks: Hunk[]): Promise<CommitFix[]> {
  if (!context.error.is('union_column_count')) return [];
  const commitFixes: CommitFix[] = [];
  for (const file of new Set(hunks.map((hunk) => hunk.file))) {
    const { text, column } = inEveryBranch(
      await context.readFile(file),
      context.grammar,
      isAddedBy(hunks, file),
    );
    const edits = new Map([[file, text]]);
    if (column) commitFixes.push({ edits, what: `\`${column}\` in only one branch of a union` });
  }
  return commitFixes;
}

function isAddedBy(hunks: Hunk[], file: string): (line: string) => boolean {
  const added = new Set(hunks.flatMap((hunk) => (hunk.file === file ? hunk.added.split(/\r?\n/) : [])));
  return (line) => added.has(line);
}
