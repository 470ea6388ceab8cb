// Changed Jinja whose effect the compiled SQL of one run does not show.
import { clip } from '../../../lib/util/text.js';
import type { Node } from '../../pipelines/graph.js';
import { splice } from '../../sql/tokens.js';
import { type Fact, uncheckedFact } from '../evidence.js';
import { type Change, type ChangedFile, subtract } from './change.js';
import { type Branch, findWritingJinja, listBranches, listEnvironmentChoices } from './jinja-branches.js';

const MAX_QUOTED = 80;
const MARKER = 'midwatch-branch';

interface ChangedBranch extends Branch {
  file: ChangedFile;
  /** The base's models that may render it. */
  models: Node[];
}

const quote = (tag: string) => `\`${clip(tag.replace(/\s+/g, ' '), MAX_QUOTED)}\``;

/** At most one fact for each file. */
export async function branchFacts(change: Change): Promise<Fact[]> {
  const { workspace, isCodeFile } = change;
  if (workspace.pipeline.kind !== 'dbt') return [];
  const files = change.files
    .filter(({ path }) => /\.(sql|ya?ml)$/i.test(path) && isCodeFile(path))
    .map((file) => ({
      file,
      was: findCodeThatRuns(change, file, 'before'),
      now: findCodeThatRuns(change, file, 'after'),
    }));
  // Code that only moves between files is not changed.
  const changedChoices = findChangedChoices(
    files.map(({ was }) => was),
    files.map(({ now }) => now),
  );
  const oldBranches = new Set(
    files.flatMap(({ file }) => listBranches(file.before ?? '')).map(({ key }) => key),
  );

  const facts: Fact[] = [];
  const branches: ChangedBranch[] = [];
  for (const { file, was, now } of files) {
    const { path } = file;
    const isTemplate = /\.sql$/i.test(path);
    const [model] = isTemplate ? findModels(change, file) : [];
    const choice = findChangedChoices([was], [now]).find((each) => changedChoices.includes(each));
    if (isTemplate && file.after !== undefined && findWritingJinja(was) !== findWritingJinja(now)) {
      const message = `The Jinja of ${path} runs statements of its own, and they change. What they do beyond this run was not checked.`;
      facts.push(uncheckedFact(message, model));
    } else if (choice && (model || !isTemplate)) {
      const message = `${path} changes a condition, ${quote(choice)}. What other targets and variables get from it was not checked.`;
      facts.push(uncheckedFact(message, model));
    } else if (model) {
      for (const branch of listBranches(file.after ?? '').filter(({ key }) => !oldBranches.has(key))) {
        const models = findModels(change, file, branch.macro);
        if (models.length > 0) branches.push({ ...branch, file, models });
      }
    }
  }
  const unrendered = await findUnrendered(change, branches);
  for (const { file, tag, models } of new Map(
    unrendered.toReversed().map((each) => [each.file, each]),
  ).values()) {
    const message = `${file.path} changes the code under ${quote(tag)}, which this run did not render, so it was not checked.`;
    facts.push(uncheckedFact(message, models[0]));
  }
  return facts;
}

function findChangedChoices(before: string[], after: string[]): string[] {
  const [was, now] = [before.flatMap(listEnvironmentChoices), after.flatMap(listEnvironmentChoices)];
  return [...subtract(now, was, String), ...subtract(was, now, String)];
}

/** A package's nodes and macros have no `file`, so they are found by their text. */
function isInFile(
  { path, ...texts }: ChangedFile,
  side: 'before' | 'after',
  file: string | undefined,
  code = '',
): boolean {
  return file === undefined ? code !== '' && texts[side]?.includes(code) === true : file === path;
}

/** A file's text, without the definitions that no node calls, which are judged by themselves. */
function findCodeThatRuns(change: Change, file: ChangedFile, side: 'before' | 'after'): string {
  const { definitions = [] } = change.before.definitions ? change[side] : {};
  const own = definitions.filter((each) => isInFile(file, side, each.file, each.code));
  if (own.length === 0 || /\.ya?ml$/i.test(file.path)) return file[side] ?? '';
  return own.flatMap(({ callers, code }) => (callers.length > 0 ? code : [])).join('\n');
}

/** The models that render a file, or one macro in it. A new model has no values to alter. */
function findModels({ before, after }: Change, file: ChangedFile, macro?: string): Node[] {
  const callers = (after.definitions ?? [])
    .filter((each) => (macro ?? each.name) === each.name && isInFile(file, 'after', each.file, each.code))
    .flatMap((each) => each.callers.flatMap((id) => after.graph.get(id) ?? []));
  const own = after.graph.nodes.filter((node) => isInFile(file, 'after', node.file, node.template));
  return [...own, ...callers].filter(
    ({ id, kind }) => kind === 'model' && (before.graph.nodes.length === 0 || before.graph.get(id)),
  );
}

/** Compiles a copy of the change in which each branch prints its number. Without data, any changed SQL counts as unchecked. */
async function findUnrendered(
  { workspace, revision, builds }: Change,
  branches: ChangedBranch[],
): Promise<ChangedBranch[]> {
  const { repository, pipeline } = workspace;
  if (!builds || branches.length === 0) return [];
  const markers = branches.map(({ file, start }, at) => {
    const text = `{% if execute %}{% do print('${MARKER}-${at};') %}{% endif %}`;
    // The tag before it may strip the white space that follows.
    const strips = file.after?.slice(0, start).endsWith('-%}');
    return { file, start, end: start, text: strips ? `${text.slice(0, -2)}-%}` : text };
  });
  const edits = branches.map(
    ({ file }) =>
      [
        file.path,
        splice(
          file.after ?? '',
          markers.filter((each) => each.file === file),
        ),
      ] as const,
  );
  const marked = await repository.edit(revision, new Map(edits));

  const models = [...new Set(branches.flatMap((branch) => branch.models))];
  let unrendered = branches;
  for (const fullRefresh of models.some(({ materialization }) => materialization === 'incremental')
    ? [false, true]
    : [false]) {
    const printed =
      unrendered.length > 0 ? ((await pipeline.render?.(marked, models, fullRefresh)) ?? '') : '';
    unrendered = unrendered.filter((branch) => !printed.includes(`${MARKER}-${branches.indexOf(branch)};`));
  }
  return unrendered;
}
