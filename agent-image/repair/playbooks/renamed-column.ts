import { renameSourceColumn } from '../../pipelines/dbt/source-yaml.js';
import { renameFixtureColumn } from '../../pipelines/dbt/unit-test-yaml.js';
import { isUnitTest } from '../../pipelines/graph.js';
import type { Edits } from '../../repo/repository.js';
import { sameName } from '../../sql/names.js';
import { describeRenames } from '../causes/lost-column-cause.js';
import { findRenames, type Rename } from '../causes/renames.js';
import {
  atMacroArgument,
  atOutput,
  atTable,
  atUses,
  type ColumnChange,
  distinctEdits,
  placeChanges,
} from './column-edits.js';
import { findUpstreamReads } from './first-read.js';
import { isValueChange, type FailureContext, type Playbook, type PlaybookFix } from './playbook.js';

/** Inputs lost columns, and other columns restore their last good values. */
export const renamedColumn: Playbook = {
  name: 'renamed-column',
  async attempt(context) {
    const renames = (await findRenames(context)).filter(({ lost, reading }) => lost.isOwn || reading);
    const changes = renames.flatMap(toChange);
    if (changes.length === 0 || changes.length < renames.length) return [];

    const cause = await describeRenames(context, renames);
    const list = (texts: string[]) => [...new Set(texts)].join(' and ');
    const fixes: PlaybookFix[] = [];
    for (const variant of await listVariants(context, renames, changes)) {
      const made = variant.changes;
      const declared = await renameInYaml(context, made, variant.edits);
      const edits = await renameInFixtures(context, made, declared);
      fixes.push({
        edits,
        title: `Read ${list(made.map(({ name, column }) => `${name} from ${column}`))} in ${list(made.map(({ reader }) => reader.name))}`,
        cause,
        evidence: renames.flatMap(({ evidence }) => evidence),
        expects: (fact) =>
          fact.condition === 'edited_test' ? edits !== declared : isFilled(renames) && isValueChange(fact),
      });
    }
    return fixes;
  },
};

const isFilled = (renames: Rename[]) => renames.some(({ lost }) => lost.use === 'filled');

function toChange({ lost: { reader, name }, reading }: Rename): ColumnChange[] {
  return reading ? [{ ...reading, reader, name, column: reading.column.name }] : [];
}

/** In the models that name the column, or in the first model to read it, since a star may pass it to others. */
async function listVariants(context: FailureContext, renames: Rename[], changes: ColumnChange[]) {
  const first = new Map<string, ColumnChange>();
  for (const change of changes) {
    const reads = await findUpstreamReads(context, change);
    const read = reads.every(({ column }) => sameName(column, change.column)) ? reads[0] : change;
    const top = read.input.node.kind === 'source' ? { ...change, ...read } : change;
    first.set(`${top.reader.id} ${top.name.toLowerCase()}`, top);
  }
  const atSource = [...first.values()];
  // A macro looks at the table itself, so it must be fixed in an earlier model, or be given the new name.
  const isEarlier = atSource.every((top) => !changes.some(({ reader }) => reader.id === top.reader.id));
  const ways = [
    renames.every(({ lost }) => lost.use === 'named') && { changes, placements: [atUses] },
    (!isFilled(renames) || isEarlier) && { changes: atSource, placements: [atTable, atOutput] },
    isFilled(renames) && { changes, placements: [atMacroArgument] },
  ].filter((way) => way !== false);
  const variants = [];
  for (const way of ways) {
    const edits = await placeChanges(context, way.changes, way.placements);
    if (edits) variants.push({ changes: way.changes, edits });
  }
  const distinct = distinctEdits(variants.map(({ edits }) => edits));
  return variants.filter(({ edits }) => distinct.includes(edits));
}

/** The tables that keep the new name after the change. */
async function findRenamedTables(context: FailureContext, change: ColumnChange) {
  const reads = await findUpstreamReads(context, change);
  return reads.filter(({ column }) => sameName(column, change.column)).map(({ input }) => input.node);
}

/** Keeps a source's documentation and tests on the column. */
async function renameInYaml(
  context: FailureContext,
  changes: ColumnChange[],
  earlier: Edits,
): Promise<Edits> {
  const edits = new Map(earlier);
  for (const change of changes) {
    for (const { kind, file, name } of await findRenamedTables(context, change)) {
      const yaml = kind === 'source' && file && (edits.get(file) ?? (await context.readFile(file)));
      const edited = yaml && renameSourceColumn(yaml, name, change.name, change.column);
      if (file && edited) edits.set(file, edited);
    }
  }
  return edits;
}

/** dbt refuses a fixture with a column that its table lacks. Returns `earlier` if no fixture has one. */
async function renameInFixtures(
  context: FailureContext,
  changes: ColumnChange[],
  earlier: Edits,
): Promise<Edits> {
  const { build, workspace, revision, grammar } = context;
  let edits = earlier;
  const read = async (file: string) => edits.get(file) ?? context.readFile(file);
  for (const change of changes) {
    for (const table of await findRenamedTables(context, change)) {
      const tests = build.graph.downstream([table]).filter(isUnitTest);
      for (const file of new Set(tests.flatMap((test) => test.file ?? []))) {
        const files = [...(await workspace.repository.files(revision)).keys()];
        const rename = { table: table.name, old: change.name, name: change.column, grammar };
        const changed = await renameFixtureColumn({ file, files, read }, rename);
        if (changed.size > 0) edits = new Map([...edits, ...changed]);
      }
    }
  }
  return edits;
}
