// Changes made in one place that needed making in two.
import type { Code, Slip } from '../project.js';
import { type Change, insert, replace, toEdits } from './changes.js';
import { readableColumns } from './columns.js';
import { isColumn } from './selects.js';
import { type ModelFile, modelFiles } from './sql-files.js';
import { yamlFiles } from './yaml-files.js';

function newName(name: string): string {
  const endings = {
    _id: '_key',
    _at: '_time',
    _date: '_day',
    _count: '_total',
    _name: '_label',
    amount: 'value',
  };
  const [from, to] = Object.entries(endings).find(([ending]) => name.endsWith(ending)) ?? ['', '_value'];
  return name.slice(0, name.length - from.length) + to;
}

/** Renames an output at the last place that names it, if a reader or a test still uses the old name. */
function renamedOutputs(file: ModelFile, usedElsewhere: Set<string>): Change[] {
  const items = file.selects.flatMap((select) => (select.isBranch ? [] : select.items));
  return file.model.columns.flatMap(({ name: from }) => {
    const [item] = items
      .filter(({ name }) => name?.text === from)
      .sort((a, b) => b.whole.start - a.whole.start);
    const to = newName(from);
    if (!item?.name || !usedElsewhere.has(from.toLowerCase()) || file.text.includes(to)) return [];
    // A later use in the same file would break this model, not its readers.
    const isUsedBelow = new RegExp(`\\b${item.name.masked}\\b`).test(file.whole.masked.slice(item.whole.end));
    const isAliased = item.whole !== item.expression;
    if (isUsedBelow && (isAliased || !file.final?.items.includes(item))) return [];
    const change = isAliased ? replace(item.name, to) : replace(item.whole, `${item.whole.text} as ${to}`);
    return [{ ...change, renamed: { from, to } }];
  });
}

function addedColumns(file: ModelFile): Change[] {
  return file.selects.flatMap((select) => {
    const { items, clauses, isBranch } = select;
    const last = items.at(-1)?.whole;
    const isGrouped = clauses.group && clauses.group.body.masked !== 'all';
    if (!last || !(isGrouped || (isBranch && !/\bby\s+name\b/.test(file.whole.masked)))) return [];
    const listed = items.flatMap(({ expression, name }) => [
      isColumn(expression) && expression.text,
      name?.text,
    ]);
    const unlisted = readableColumns(file, select)
      .map(({ text }) => text)
      .filter((text) => !listed.includes(text) && !clauses.group?.body.text.includes(text));
    const added = isBranch ? [...unlisted, 'current_date as loaded_on'] : unlisted;
    return added.slice(0, 3).map((text) => insert(last.end, `,\n    ${text}`));
  });
}

export function halfMadeChanges(code: Code): Slip[] {
  const files = modelFiles(code);
  const byName = new Map(files.map((file) => [file.model.name, file]));
  const tested = yamlFiles(code)
    .flatMap(({ entries }) => entries)
    .filter(({ keys }) => /^models\.columns\.(data_)?tests$/.test(keys.join('.')));
  return toEdits(files, (file) => {
    const { name, readers } = file.model;
    const words = readers.flatMap((reader) => byName.get(reader)?.whole.masked.match(/\w+/g) ?? []);
    const columns = tested.filter(({ owners }) => owners[0] === name).map(({ owners }) => owners[1] ?? '');
    const used = new Set([...words, ...columns.map((column) => column.toLowerCase())]);
    return [...renamedOutputs(file, used), ...addedColumns(file)];
  });
}
