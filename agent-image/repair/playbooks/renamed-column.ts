import { renameSourceColumn } from '../../pipelines/dbt/source-yaml.js';
import type { Node } from '../../pipelines/graph.js';
import { describeCommit, findCommitThatWrote } from '../../proof/breaking-commit.js';
import { isChangeTimeInPlaceOf } from '../../proof/column-nature.js';
import { findQueryError } from '../../sandbox/warehouse.js';
import { matchKeywordCase, renameColumn } from '../../sql/column-uses.js';
import { sameName, shortName } from '../../sql/names.js';
import type { Grammar } from '../../sql/parser.js';
import { findColumnUses, findSelects } from '../../sql/selects.js';
import { throughSubquery, usesOfTable } from '../../sql/table-uses.js';
import { toIdentifier } from '../../sql/tokens.js';
import { replaceWord } from './bad-commit/words.js';
import { findUpstreamReads } from './first-read.js';
import {
  type FailureContext,
  inlinedModels,
  type Input,
  type Playbook,
  type PlaybookFix,
  tableNames,
} from './playbook.js';
import { clearWinner, findReferenceTables, type Score, scoreCandidates } from './score-candidates.js';

type Texts = Map<string, string>;

const MAX_CANDIDATES = 60;
const MAX_LOST_COLUMNS = 5;

/** A placeholder for a new name, so that one compilation serves every candidate. */
const slotName = (at: number) => `midwatch_new_name_${at}`;

/** Fills each slot with its column, or with NULL. */
function fillSlots(sql: string, names: (string | undefined)[]): string {
  return sql.replace(/((?:\w+|"[^"]+")\.)?midwatch_new_name_(\d)/g, (_, prefix = '', at: string) => {
    const name = names[Number(at)];
    return name === undefined ? 'null' : `${prefix}${name}`;
  });
}

/** An input lost columns. Finds each one's new name by value: the column that restores the last good values. */
export const renamedColumn: Playbook = {
  name: 'renamed-column',
  async attempt(context) {
    const first = context.error.missingColumn;
    const model = first && (await findReader(context, first));
    const template = first && model && (await buildTemplate(context, model, first));
    if (!template) return [];
    const { lost, graph } = template;
    const inputs = context.inputTables(model);
    const candidates = unreadColumns(graph.get(model.id)?.sql ?? '', context.grammar, inputs);
    const { warehouse } = context.workspace;
    const references = await findReferenceTables(warehouse, graph, model);

    // The other columns cannot be scored until a missing key is found, so there is a second pass.
    const scores: Score[][] = lost.map(() => []);
    const winners = () => scores.map((each) => clearWinner(each)?.label);
    for (const at of [...lost.keys(), ...(lost.length > 1 ? lost.keys() : [])]) {
      const known = winners();
      const trying = (name?: string) => {
        const names = known.with(at, name).map((each) => each && warehouse.dialect.quote(each));
        return (sql: string) => fillSlots(sql, names);
      };
      const isPlausible = ([name, { table }]: [string, Input]) =>
        !table.columns.some(
          (each) => each.name === name && isChangeTimeInPlaceOf([lost[at] ?? ''], each, warehouse.dialect),
        );
      const rewrites = [...candidates]
        .filter(isPlausible)
        .map(([name]) => name)
        .filter((name) => !known.with(at, undefined).includes(name))
        .map((name) => [name, trying(name)] as const);
      const isPartial = known.with(at, '').includes(undefined);
      scores[at] = await scoreCandidates(references, trying(), new Map(rewrites), { isPartial });
    }

    const evidence = scores.flatMap((each, at) =>
      each
        .slice(0, 3)
        .filter(({ agreement }, rank) => rank < 2 || agreement > 0)
        .map(
          ({ label, detail }) =>
            `Reading \`${lost[at]}\` from \`${label}\` matches the last good values of ${detail}.`,
        ),
    );
    const renames = winners().flatMap((name, at) => {
      const input = name === undefined ? undefined : candidates.get(name);
      return name && input ? [{ old: lost[at] ?? '', name, input }] : [];
    });
    const [only] = lost.length === 1 ? renames : [];
    const typo = only && (await fixMistypedColumn(context, model, only, evidence));
    if (typo) return [typo];
    if (renames.length === lost.length) return buildFixes(context, model, template.edits, renames, evidence);
    await explainMissingColumn(context, model, lost[winners().indexOf(undefined)] ?? first, evidence);
    return [];
  },
};

/** A source's own test can fail first, and stop the model from running at all. */
async function findReader(context: FailureContext, column: string): Promise<Node | undefined> {
  const { fault, build } = context;
  if (fault.node?.kind !== 'test') return fault.node;
  const sources = build.graph.getParents(fault.node).filter(({ kind }) => kind === 'source');
  for (const node of build.graph.downstream(sources)) {
    if (node.kind !== 'model' || !node.relation) continue;
    if (await withSlot(context, node, new Map(), column, slotName(0))) return node;
  }
  return undefined;
}

/** The model with a slot for each missing column. The warehouse reports them one at a time. */
async function buildTemplate(context: FailureContext, model: Node, first: string) {
  const { warehouse } = context.workspace;
  const lost: string[] = [];
  let edits = new Map<string, string>();
  for (let column = first; ;) {
    const more = await withSlot(context, model, edits, column, slotName(lost.length));
    if (!more) return undefined;
    edits = more;
    lost.push(column);
    const { graph } = await context.compileWith(edits, model);
    const next = warehouse.dialect.parseError(
      await findQueryError(warehouse, fillSlots(graph.get(model.id)?.sql ?? '', [])),
    ).missingColumn;
    if (!next || lost.includes(next) || lost.length === MAX_LOST_COLUMNS) return { lost, edits, graph };
    column = next;
  }
}

/** Aliases the slot to the old name in the first file that reads the column. */
async function withSlot(context: FailureContext, model: Node, edits: Texts, lost: string, slot: string) {
  const has = context.inputHas(model, lost);
  for (const part of inlinedModels(context, model)) {
    const text = edits.get(part.file ?? '') ?? (await context.readSql(part));
    // USING needs the old name on both sides, so the alias goes in a subquery on the table.
    const lacking = context
      .inputTables(model)
      .flatMap(({ node }) =>
        tableNames(node).some(has) ? [] : usesOfTable(text, context.grammar, tableNames(node)),
      );
    const joined = lacking.filter(({ select }) =>
      select.sources.some(({ using }) => using.includes(lost.toLowerCase())),
    );
    const edited =
      joined.length === 1
        ? throughSubquery(
            text,
            joined,
            `*, ${slot} ${matchKeywordCase(text, 'as')} ${await context.formatName(context.workspace.warehouse.dialect.folded(lost))}`,
          )
        : renameColumn(text, context.grammar, lost, slot, has);
    if (part.file && edited !== text) return new Map([...edits, [part.file, edited]]);
  }
  return undefined;
}

/** A column that the model already reads cannot be the renamed one. */
function unreadColumns(sql: string, grammar: Grammar, inputs: Input[]): Map<string, Input> {
  const uses = findSelects(sql, grammar).flatMap(findColumnUses);
  const read = new Set(uses.map(({ token }) => toIdentifier(token)));
  const unread = inputs.flatMap((input) =>
    input.table.columns
      .filter(({ name }) => !read.has(name.toLowerCase()))
      .map(({ name }) => [name, input] as const),
  );
  return new Map(unread.slice(0, MAX_CANDIDATES));
}

/** Fixes a typo that looks like a rename: the model read `name` until a commit replaced it with `typed`. */
async function fixMistypedColumn(
  context: FailureContext,
  model: Node,
  { old: typed, name }: Rename,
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

interface Rename {
  old: string;
  name: string;
  input: Input;
}

async function buildFixes(
  context: FailureContext,
  model: Node,
  template: Texts,
  renames: Rename[],
  evidence: string[],
): Promise<PlaybookFix[]> {
  const spellings = await Promise.all(renames.map(({ name }) => context.formatName(name)));
  const inPlace = new Map([...template].map(([file, text]) => [file, fillSlots(text, spellings)]));
  const atSource = new Map<string, string>();
  const yaml = new Map<string, string>();
  const causes: string[] = [];
  for (const [at, { old, name, input }] of renames.entries()) {
    // `select *` may have passed the new name down to this model and to others.
    const [top] = await findUpstreamReads(context, { reader: model, input, column: name });
    const origin = top.column === name && top.input.node.kind === 'source' ? top : { reader: model, input };
    const { file, kind } = origin.input.node;
    const text = atSource.get(origin.reader.file ?? '') ?? (await context.readSql(origin.reader));
    const list = `* ${matchKeywordCase(text, 'rename')} (${spellings[at]} ${matchKeywordCase(text, 'as')} ${await context.formatName(context.workspace.warehouse.dialect.folded(old))})`;
    const uses = usesOfTable(text, context.grammar, tableNames(origin.input.node));
    if (origin.reader.file) atSource.set(origin.reader.file, throughSubquery(text, uses, list));
    const declared = kind === 'source' && file && (yaml.get(file) ?? (await context.readFile(file)));
    const redeclared = declared && renameSourceColumn(declared, origin.input.node.name, old, name);
    if (file && redeclared) yaml.set(file, redeclared);
    const commit = kind === 'model' && file && (await findCommitThatWrote(context.workspace, file, name));
    causes.push(
      `\`${shortName(origin.input.table)}.${old}\` was renamed to \`${name}\`${commit ? ` in commit ${describeCommit(commit)}` : ''}, and ${model.name} still reads the old name.${await context.describeOrigin(origin.input)}`,
    );
  }
  const title = `Read ${renames.map(({ old, name }) => `${old} from ${name}`).join(' and ')} in ${model.name}`;
  return [inPlace, atSource].map((edits) => ({
    edits: new Map([...edits, ...yaml]),
    title,
    cause: causes.join(' '),
    evidence,
  }));
}

async function explainMissingColumn(context: FailureContext, model: Node, lost: string, evidence: string[]) {
  const { graph } = context.build;
  const before = await context.workspace.warehouse.tables('production');
  const hadIt = ({ table }: Input) =>
    before.some((old) => old.name === table.name && old.columns.some(({ name }) => sameName(name, lost)));
  const inputs = context.inputTables(model);
  const suspects = inputs.some(hadIt) ? inputs.filter(hadIt) : inputs;
  const sources = context.withTables(
    graph.upstream(suspects.map(({ node }) => node)).filter(({ kind }) => kind === 'source'),
  );
  const owners = [...new Set(sources.flatMap(({ node }) => node.owner ?? []))];
  const waiting = graph.downstream([model]).filter(({ kind }) => kind === 'model' || kind === 'exposure');
  const where = (sources.length > 0 ? sources : inputs).map(({ table }) => shortName(table)).join(' or ');
  await context.learn({
    title: `The column ${lost} is missing`,
    root_cause: `${model.name} reads the column \`${lost}\`, which is no longer in ${where}, and no other column clearly matches its last good values.`,
    evidence: [...evidence, `Blocked downstream: ${waiting.map(({ name }) => name).join(', ')}.`],
    tried: [
      `Looked for \`${lost}\` under a new name${evidence.length > 0 ? '' : ', but found no candidate, or no last good values to compare with'}.`,
    ],
    owner: owners.join(' or ') || undefined,
    next_step: `Ask ${owners.join(' or ') || 'its owner'} to restore \`${lost}\` or to say what replaces it. NULL or a substitute column would pass the build with wrong results.`,
  });
}
