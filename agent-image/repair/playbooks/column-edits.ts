// The places in a model's files where it can be made to read a column in another way.
import type { Node } from '../../pipelines/graph.js';
import type { Edits } from '../../repo/repository.js';
import { type Column } from '../../sandbox/warehouse.js';
import { matchKeywordCase, readsTable, replaceUses } from '../../sql/column-uses.js';
import { sameName } from '../../sql/names.js';
import { selectFromWhole, throughSubquery, usesOfTable } from '../../sql/table-uses.js';
import { AS_IS, type Conversion } from '../causes/conversions.js';
import { withSlot } from '../causes/slots.js';
import type { ColumnRead } from './first-read.js';
import {
  editKey,
  type FailureContext,
  inlinedModels,
  type Input,
  type SqlEdit,
  tableNames,
} from './playbook.js';

/** `reader` is to get its column `name` from `column` of `input`. */
export interface ColumnChange {
  reader: Node;
  input: Input;
  name: string;
  column: string;
  conversion: Pick<Conversion, 'write'>;
}

/** The changes to what one model reads from one table. */
interface Group {
  reader: Node;
  input: Input;
  changes: ColumnChange[];
}

/** Adds a group's changes to the earlier edits. Absent if the reader's files have no such place. */
type Placement = (context: FailureContext, group: Group, edits: Edits) => Promise<Edits | undefined>;

const isRename = ({ conversion }: ColumnChange) => conversion === AS_IS;

/** Makes each change in the first of these ways that its reader allows. */
export async function placeChanges(
  context: FailureContext,
  changes: ColumnChange[],
  placements: Placement[],
): Promise<Edits | undefined> {
  const groups = new Map<string, Group>();
  // Several tasks can call one procedure, which is edited once.
  const readerKey = (reader: Node) => (reader.calls?.place ? editKey(reader) : reader.id);
  const distinct = new Map(
    changes.map((each) => [`${readerKey(each.reader)} ${each.input.node.id} ${each.name}`, each]),
  );
  for (const change of distinct.values()) {
    const { reader, input } = change;
    const key = `${readerKey(reader)} ${input.node.id}`;
    groups.set(key, { reader, input, changes: [...(groups.get(key)?.changes ?? []), change] });
  }
  let edits: Edits = new Map();
  for (const group of groups.values()) {
    let placed: Edits | undefined;
    for (const place of placements) placed ??= await place(context, group, edits);
    if (!placed) return undefined;
    edits = placed;
  }
  return edits;
}

/** Applies `edit` to the first of these models' files that it changes. */
async function editFirst(
  context: FailureContext,
  models: Node[],
  edits: Edits,
  edit: SqlEdit,
): Promise<Edits | undefined> {
  const edited = new Map(edits);
  for (const model of models) if (await context.editSql(model, edited, edit)) return edited;
  return undefined;
}

/** At each use of the column. A macro may need its argument to be a name, so an expression never goes there. */
export const atUses: Placement = async (context, { changes }, earlier) => {
  let edits: Edits | undefined = earlier;
  for (const change of changes) {
    const { reader, input, name, column, conversion } = change;
    const written = sameName(name, column) ? undefined : await context.formatName(column);
    edits &&= await editFirst(context, inlinedModels(context, reader), edits, async (text) => {
      if (isRename(change)) return withSlot(context, reader, text, name, written ?? name);
      const applies = readsTable(name, context.inputHas(reader, name, input.node));
      const render = (prefix: string, use: string) =>
        conversion.write(prefix + (written ?? use), (keywords) => matchKeywordCase(text, keywords));
      const [all, outsideMacros] = [false, true].map((skipsMacros) =>
        replaceUses(text, context.grammar, name, { applies, render, skipsMacros }),
      );
      return all !== undefined && all === outsideMacros ? all : text;
    });
  }
  return edits;
};

/** Where the model reads the table, so that all the rest of it sees the column as it was. */
export const atTable: Placement = (context, { reader, input, changes }, edits) => {
  return editFirst(context, inlinedModels(context, reader), edits, async (text) =>
    throughSubquery(
      text,
      usesOfTable(text, context.grammar, tableNames(input.node)),
      await writeStar(context, changes, text, input.table.columns),
    ),
  );
};

/** Around the whole of a model that passes the columns on, such as one that is a single macro call. */
export const atOutput: Placement = async (context, group, edits) => {
  const { reader, changes } = group;
  const columns = context.withTables([reader])[0]?.table.columns ?? [];
  if (!changes.every(({ column }) => columns.some(({ name }) => sameName(name, column)))) return undefined;
  return aroundModel(context, group, edits);
};

/** For a macro that looks a column up by name: it is given the new name, and its result gets the old one. */
export const atMacroArgument: Placement = async (context, group, earlier) => {
  const changes = group.changes.map((change) => ({ ...change, conversion: AS_IS }));
  const edits = await atUses(context, { ...group, changes }, earlier);
  return edits && aroundModel(context, group, edits);
};

const aroundModel: Placement = (context, { reader, changes }, edits) =>
  editFirst(context, [reader], edits, async (text) =>
    selectFromWhole(
      text,
      context.grammar,
      await writeStar(context, changes, text, context.withTables([reader])[0]?.table.columns ?? []),
    ),
  );

/** A select list of every column, with these ones as they were. `columns` are written out where a star cannot be changed. */
async function writeStar(
  context: FailureContext,
  changes: ColumnChange[],
  text: string,
  columns: Column[],
): Promise<string> {
  const cased = (keywords: string) => matchKeywordCase(text, keywords);
  const lists = { exclude: [] as string[], replace: [] as string[], rename: [] as string[] };
  const added: string[] = [];
  const items = new Map<ColumnChange, string>();
  for (const change of changes) {
    const column = await context.formatName(change.column);
    const isSame = sameName(change.name, change.column);
    const name = isSame
      ? column
      : await context.formatName(context.workspace.warehouse.dialect.folded(change.name));
    const item = `${change.conversion.write(column, cased)} ${cased('as')} ${name}`;
    items.set(change, item);
    if (isSame) lists.replace.push(item);
    else if (isRename(change)) lists.rename.push(item);
    else {
      lists.exclude.push(column);
      added.push(item);
    }
  }
  if (context.workspace.warehouse.dialect.lacks?.includes('star_modifiers')) {
    const listed: string[] = [];
    for (const { name } of columns) {
      const own = changes.filter((change) => sameName(change.column, name) || sameName(change.name, name));
      listed.push(
        ...(own.length > 0
          ? own.flatMap((change) => items.get(change) ?? [])
          : [await context.formatName(name)]),
      );
    }
    return [...new Set([...(columns.length > 0 ? listed : ['*']), ...items.values()])].join(', ');
  }
  const clauses = Object.entries(lists).flatMap(([keyword, items]) =>
    items.length > 0 ? `${cased(keyword)} (${items.join(', ')})` : [],
  );
  return [['*', ...clauses].join(' '), ...added].join(', ');
}

/** Without repeats, and without those that could not be made. */
export function distinctEdits(variants: (Edits | undefined)[]): Edits[] {
  const made = variants.filter((edits) => edits !== undefined);
  return [...new Map(made.map((edits) => [JSON.stringify([...edits]), edits])).values()];
}

/** Reads a column through `write`, in the first place that the model allows. */
export function convertColumn(context: FailureContext, read: ColumnRead, write: Conversion['write']) {
  return placeChanges(
    context,
    [{ ...read, name: read.column, conversion: { write } }],
    [atUses, atTable, atOutput],
  );
}
