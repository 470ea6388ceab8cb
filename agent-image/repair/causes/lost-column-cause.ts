import type { Node } from '../../pipelines/graph.js';
import { type Commit, describeCommit, findCommitThatWrote } from '../../proof/breaking-commit.js';
import { formatNames } from '../../proof/rollback-steps.js';
import { sameName } from '../../sql/names.js';
import { findUpstreamReads } from '../playbooks/first-read.js';
import { type FailureContext, inlinedModels, type Input } from '../playbooks/playbook.js';
import type { CauseCheck } from './cause.js';
import type { LostColumn } from './lost-columns.js';
import { isMistyped, splitWords } from './mistyped-names.js';
import { findRenames, type Rename } from './renames.js';
import { findPassedOnTables, formatColumn, isLoaded } from './upstream.js';

const MAX_READERS = 5;

/** Where a lost column was: the tables nearest the source that can have held it, and the commit that removed it there. */
interface Home {
  tables: Input[];
  commit?: Commit;
}

const isDeclared = ({ columns = [] }: Node, name: string) =>
  columns.some((each) => sameName(each.name, name));

async function findHome(context: FailureContext, { lost, reading }: Rename): Promise<Home> {
  const inputs = reading ? [reading.input] : await narrowInputs(context, lost);
  const tables: Input[] = [];
  for (const input of inputs) {
    const reads =
      reading &&
      (await findUpstreamReads(context, { reader: lost.reader, input, column: reading.column.name }));
    const chain = reads
      ? reads.filter(({ column }) => sameName(column, reading.column.name)).map((read) => read.input)
      : findPassedOnTables(context, input);
    const commit = await findEditedModel(context, chain.toReversed(), [
      lost.name,
      reading?.column.name ?? lost.name,
    ]);
    if (commit) return commit;
    tables.push(chain[0] ?? input);
  }
  return { tables };
}

/** The first of these models in whose file a commit removed the old name, or wrote the new one. */
async function findEditedModel(context: FailureContext, inputs: Input[], [old = '', name = '']: string[]) {
  for (const input of inputs.filter(({ node }) => node.kind === 'model')) {
    for (const part of inlinedModels(context, input.node)) {
      const commit =
        part.file &&
        ((name !== old && (await findCommitThatWrote(context.workspace, part.file, name))) ||
          (await findCommitThatWrote(context.workspace, part.file, old)));
      const before =
        commit && part.file && (await context.workspace.repository.read(commit.parent, part.file));
      if (commit && splitWords(before).includes(old.toLowerCase())) return { tables: [input], commit };
    }
  }
  return undefined;
}

/** An unqualified name can be of any table in a join. Production's tables or the project's YAML may show which had it. */
async function narrowInputs(context: FailureContext, { inputs, name }: LostColumn): Promise<Input[]> {
  const hadIt = (input: Input) =>
    context.production.find(input.table)?.columns.some((column) => sameName(column.name, name)) ||
    findPassedOnTables(context, input).some(({ node }) => isDeclared(node, name));
  const isOpen = (input: Input) => findPassedOnTables(context, input).some(({ node }) => isLoaded(node));
  return [inputs.filter(hadIt), inputs.filter(isOpen), inputs].find(({ length }) => length > 0) ?? [];
}

function describeRename({ lost, reading }: Rename, { tables, commit }: Home, readers: string[]): string {
  const [table, other] = tables;
  const inCommit = commit ? ` in commit ${describeCommit(commit)}` : '';
  const effect = {
    named: `${formatNames(readers, MAX_READERS)} still ${readers.length > 1 ? 'read' : 'reads'} ${reading ? 'the old name' : 'it'}`,
    filled: `a macro in ${lost.reader.name} fills ${reading ? 'the old name' : 'it'} with NULL`,
    passed_on: `${lost.reader.name} no longer has ${reading ? 'the old name' : 'it'}`,
  }[lost.use];
  if (!table || other)
    return `The column \`${lost.name}\` is in none of the inputs of ${lost.reader.name}, which reads it. Which of them had it is not known.`;
  const { label } = reading?.conversion ?? {};
  const change = reading
    ? `was renamed to \`${reading.column.name}\`${label ? `, which gives the old values when read ${label}` : ''}${inCommit}`
    : `is gone${commit ? ` since commit ${describeCommit(commit)}` : ''}`;
  const rest = reading ? '' : ' No other column clearly matches its last good values.';
  return `${formatColumn(table, lost.name)} ${change}, and ${effect}.${rest}`;
}

/** The models that name the same column of the same table share a sentence. */
function listReaders({ lost, reading }: Rename, renames: Rename[]): string[] {
  const isAlike = (other: Rename) =>
    other.lost === lost ||
    (reading !== undefined &&
      other.lost.use === 'named' &&
      other.lost.name === lost.name &&
      other.reading?.column === reading.column);
  return renames.filter(isAlike).map((each) => each.lost.reader.name);
}

/** What happened to each column. A table's owner follows the last of its columns. */
export async function describeRenames(context: FailureContext, renames: Rename[]): Promise<string> {
  const sentences: string[] = [];
  for (const rename of renames) {
    const home = await findHome(context, rename);
    const [table, other] = home.commit ? [] : home.tables;
    sentences.push(
      describeRename(rename, home, [...new Set(listReaders(rename, renames))]),
      table && !other ? (await context.describeOrigin(table)).trim() : '',
    );
  }
  return sentences.filter((each, at) => each && sentences.lastIndexOf(each) === at).join(' ');
}

/** An input no longer has a column. */
export const lostColumnCause: CauseCheck = async (context) => {
  if (await isMistyped(context)) return undefined;
  // A model that fails by itself is reported as a failure of its own.
  const isFailed = ({ reader }: LostColumn) => context.build.results.get(reader.id)?.status === 'fail';
  // With no proof of a patch, only a full match shows a rename.
  const renames = (await findRenames(context))
    .filter(({ lost }) => lost.isOwn || !isFailed(lost))
    .map((rename) => (rename.isExact ? rename : { ...rename, reading: undefined }));
  const homes = await Promise.all(renames.map((rename) => findHome(context, rename)));
  // A model that lists its columns did not lose one by itself.
  const isKnown = ({ tables, commit }: Home) =>
    commit !== undefined || tables.some(({ node }) => isLoaded(node));
  if (!homes.some((home, at) => renames[at]?.lost.isOwn && isKnown(home))) return undefined;
  const owners = homes.flatMap(
    ({ tables, commit }) => commit?.author ?? tables.flatMap(({ node }) => node.owner ?? []),
  );
  const owner = [...new Set(owners)].join(' or ') || undefined;
  const names = [...new Set(renames.map(({ lost }) => lost.name))];
  const waiting = context.build.graph
    .downstream(renames.map(({ lost }) => lost.reader))
    .filter(({ kind }) => kind === 'model' || kind === 'exposure');
  const listed = names.map((name) => `\`${name}\``).join(' and ');
  return {
    title:
      names.length > 1
        ? `The columns ${names.join(', ')} are missing`
        : `The column ${names.join()} is missing`,
    root_cause: await describeRenames(context, renames),
    evidence: [
      ...renames.flatMap(({ lost, evidence }) =>
        evidence.length > 0
          ? evidence
          : `There is no candidate for \`${lost.name}\`, or no last good value to compare one with.`,
      ),
      `Blocked downstream: ${waiting.map(({ name }) => name).join(', ')}.`,
    ],
    owner,
    next_step: `Ask ${owner ?? 'its owner'} to restore ${listed}, or to ${renames.every(({ reading }) => reading) ? 'confirm the new name and what its values mean' : 'say what replaces it'}. NULL or a substitute column would pass the build with wrong results.`,
  };
};
