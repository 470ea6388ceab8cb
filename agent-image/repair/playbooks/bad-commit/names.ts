// Candidates that correct a mistyped keyword or name in text that a commit added.
import { posix } from 'node:path';
import { parseTags } from '../../../sql/jinja-tags.js';
import { splice, tokenize, tokenSpan, words } from '../../../sql/tokens.js';
import type { FailureContext } from '../playbook.js';
import type { Candidate } from './candidate.js';
import { type EditedFile, findAuthor, isSql } from './edited-files.js';
import { countTypos, findWords, splitWords, wordSet } from './words.js';

const SQL_WORDS =
  words(`select from where group order having qualify join left right full inner outer cross distinct
  case when then else end between partition over union all with and not null like using limit desc asc filter create
  replace table view insert into values update delete merge exists interval rows range preceding following unbounded
  current except intersect recursive true false cast coalesce nullif count sum avg min max round lower upper trim
  date_trunc row_number extract integer bigint varchar decimal numeric boolean date timestamp double`);
const JINJA_WORDS =
  words(`for endfor endif elif else set endset macro endmacro endcall endsnapshot endtest not loop last
  first index ref source var config this target is_incremental materialized`);

/** The names that exist, besides those of the file itself. */
export async function loadKnownNames(context: FailureContext): Promise<string[]> {
  const { workspace, revision, error, fault, build } = context;
  const suggested = splitWords(error.suggestions);
  if (error.missingColumn) {
    const inputs = fault.node ? context.inputTables(fault.node) : [];
    return [...inputs.flatMap(({ table }) => table.columns.map(({ name }) => name)), ...suggested];
  }
  const { repository, job } = workspace;
  const models = [...(await repository.files(revision)).keys()].filter((file) =>
    /\.(sql|csv|py)$/i.test(file),
  );
  const declaration = '(macro|snapshot|test|docs|name:) +[A-Za-z0-9_]+|^ +[A-Za-z0-9_]+:';
  // git fails when nothing matches.
  const declared = await repository
    .git('grep', '-hoE', declaration, revision, '--', job.spec.pipeline.path)
    .catch(() => '');
  return [
    ...(workspace.pipeline.kind === 'dbt' ? models.map((file) => posix.parse(file).name) : []),
    ...splitWords(declared),
    ...(build.definitions ?? []).map(({ name }) => name),
    ...context.tables.flatMap(({ name, schema }) => [name, schema]),
    ...suggested,
  ];
}

/** A word that the error names may be a typo of any name. Another word may be one of a keyword or a Jinja name. */
export function findNameCorrections(
  context: FailureContext,
  edited: EditedFile,
  named: string[],
  known: string[],
): Candidate[] {
  const { file, text, versions } = edited;
  const tags = parseTags(text);
  const comments = isSql(file)
    ? tokenize(text, context.grammar).filter(({ kind }) => kind === 'comment')
    : [];
  const inAny = (spans: { start: number; end: number }[], at: number) =>
    spans.some(({ start, end }) => start <= at && at < end);
  const commentSpans = comments.map((token) => tokenSpan([token]));
  const all = findWords(text).filter(({ start }) => !inAny(commentSpans, start));
  const jinjaNames = [...JINJA_WORDS, ...all.flatMap(({ word, start }) => (inAny(tags, start) ? word : []))];
  const old = wordSet(versions.at(-1)?.before ?? '');

  return [...new Set(all.map(({ word }) => word))].flatMap((typed) => {
    const lower = typed.toLowerCase();
    const isNamed = named.includes(lower);
    if (
      !isNamed &&
      (!isSql(file) ||
        context.error.missingColumn ||
        old.has(lower) ||
        SQL_WORDS.has(lower) ||
        JINJA_WORDS.has(lower))
    )
      return [];
    const uses = all.filter((use) => use.word === typed && findAuthor(edited, use));
    const commit = uses[0] && findAuthor(edited, uses[0]);
    if (!commit) return [];
    const keywords = [...SQL_WORDS].map((word) =>
      typed === typed.toUpperCase() ? word.toUpperCase() : word,
    );
    const isJinja = uses.every(({ start }) => inAny(tags, start));
    const names = [
      ...(isNamed ? [...all.map(({ word }) => word), ...known] : []),
      ...(isJinja ? jinjaNames : keywords),
    ];
    // Where names differ only in case, the file's own spelling is kept.
    const spellings = new Map(names.toReversed().map((name) => [name.toLowerCase(), name]));
    return [...spellings.values()].flatMap((name): Candidate[] => {
      const meant = name === name.toUpperCase() && typed === lower ? name.toLowerCase() : name;
      const typos = countTypos(typed, meant);
      if (typos === undefined || (typos === 0 && !isJinja)) return [];
      const corrected = splice(
        text,
        uses.map(({ start, end }) => ({ start, end, text: meant })),
      );
      const what = `a typo (\`${typed}\` for \`${meant}\`)`;
      return [{ edits: new Map([[file, corrected]]), commit, file, what, name: { typed, meant, typos } }];
    });
  });
}
