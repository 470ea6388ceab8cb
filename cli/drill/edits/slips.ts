// Mistakes in a commit that should break the build.
import { parseDocument } from 'yaml';
import { calleeName, isString, parseTags } from '../../../agent-image/sql/jinja-tags.js';
import type { Code, Slip } from '../project.js';
import { type Change, insert, quote, remove, replace, toEdits, together } from './changes.js';
import { columnsIn, readableColumns } from './columns.js';
import { findAll, neighbours, type Span } from './outline.js';
import { tablesRead } from './rewrite-structure.js';
import { isColumn } from './selects.js';
import { calls, inModels, type ModelFile, modelFiles, search, type SqlFile } from './sql-files.js';
import { spanOf, type YamlFile, yamlFiles } from './yaml-files.js';

/** Two letters in the wrong order, and a letter lost. */
function misspell({ start, text }: { start: number; text: string }): Change[] {
  if (!/^\w{3,}$/.test(text)) return [];
  const at = Math.floor(text.length / 2);
  const [before, after] = [text.slice(0, at), text.slice(at + 1)];
  const swapped = before + after.charAt(0) + text.charAt(at) + after.slice(1);
  return [swapped, before + after].map((word) => replace({ start, end: start + text.length }, word));
}

function typos(file: ModelFile): Change[] {
  const functions = calls(file, 'sum|count|avg|coalesce|cast|round|nullif|lower|upper|date_trunc|row_number');
  const inSelects = file.selects.flatMap(({ list, items, clauses }) => {
    const columns = columnsIn(file, list.body).flatMap((column) => findAll(column, /\w+$/));
    const keywords = [list, ...Object.values(clauses)].flatMap((clause) =>
      clause ? findAll(clause.keyword, /^\w+/) : [],
    );
    const commas = neighbours(items).flatMap(([first, second]) => {
      const { end } = first.whole;
      if (file.text[end] !== ',') return [];
      // Without the comma, `a, b` is valid: it names the first column `b`.
      const staysValid = first.whole === first.expression && /^\w+$/.test(second.whole.text);
      const edit = (what: string, change: Change) =>
        together(`${what} after ${quote(first.whole.text)}`, [change]);
      return [
        edit('a second comma', insert(end, ',')),
        ...(staysValid ? [] : [edit('no comma', remove(end, end + 1))]),
      ];
    });
    return [...[...columns, ...keywords].flatMap(([word]) => misspell(word)), ...commas];
  });
  return [
    ...inSelects,
    ...functions.flatMap(({ name }) => misspell(name)),
    ...search(file, /\)/).map(([bracket]) => replace(bracket, '')),
  ];
}

/** Each match in a stretch of the text, with its offsets in the file. */
function matchesIn(text: string, { start, end }: Span, regex: RegExp) {
  return [...text.slice(start, end).matchAll(regex)].map(({ 0: found, index }) => ({
    start: start + index,
    end: start + index + found.length,
    text: found,
  }));
}

const tagsOf = ({ isDbt, text }: SqlFile) => (isDbt ? parseTags(text) : []);

function badRefs(file: SqlFile): Change[] {
  const names = file.isDbt
    ? tagsOf(file)
        .filter((tag) => /^(ref|source)$/.test(calleeName(tag)))
        .flatMap((tag) => matchesIn(file.text, tag, /(?<=['"])\w+(?=['"])/g))
    : tablesRead(file).flatMap(({ table }) => matchesIn(file.text, table, /\w+$/g));
  return names.flatMap((name) => [
    ...misspell(name),
    replace(name, name.text.endsWith('s') ? name.text.slice(0, -1) : `${name.text}s`),
  ]);
}

function brokenJinja(file: SqlFile): Change[] {
  const { text } = file;
  return tagsOf(file).flatMap((tag) => {
    const without = (at: number) => replace(tag, text.slice(tag.start, at) + text.slice(at + 1, tag.end));
    const lastQuote = tag.tokens.some(isString) ? matchesIn(text, tag, /['"]/g).slice(-1) : [];
    const isEnd = /^end(if|for)$/.test(tag.statement);
    const words = isEnd ? /end\w+/g : /(?<=^\{\{-?\s*(?:\w+\.)?)\w+(?=\()/g;
    return [
      without(tag.end - 1),
      ...lastQuote.map(({ start }) => without(start)),
      ...matchesIn(text, tag, words).flatMap(misspell),
      ...(isEnd ? [replace(tag, '')] : []),
    ];
  });
}

/** Enough for variety: whether an edit leaves valid YAML is found by parsing it. */
const YAML_ENTRIES = 12;

function brokenYaml({ text, entries }: YamlFile): Change[] {
  const step = Math.ceil(entries.length / YAML_ENTRIES);
  return entries
    .filter((_, at) => at % step === 0)
    .flatMap(({ key, value }) => {
      const line = { start: text.lastIndexOf('\n', key.start) + 1, end: key.end };
      const name = quote(text.slice(key.start, key.end));
      const indents = matchesIn(text, line, /^ +/g).flatMap((indent) => [
        together(`${name} indented by one space less`, [remove(indent.start, indent.start + 1)]),
        together(`${name} indented with a tab`, [replace(indent, '\t')]),
      ]);
      const { start, end } = spanOf(value);
      const isClosed = /^(\[.*\]|\{.*\}|'.*'|".*")$/.test(text.slice(start, end));
      return [
        ...indents,
        together(`no colon after ${name}`, [remove(key.end, key.end + 1)]),
        ...(isClosed ? [replace({ start, end }, text.slice(start, end - 1))] : []),
      ];
    })
    .filter(({ splices }) =>
      splices.some((each) => {
        // The lines around the edit are enough, and a large file is slow to parse.
        const lines =
          text.slice(0, each.start) +
          each.text +
          text.slice(each.end, text.indexOf('\n', each.end + 400) + 1 || undefined);
        return parseDocument(lines).errors.length > 0;
      }),
    );
}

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

function halfMadeChanges(code: Code): Slip[] {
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

export const SLIPS: Record<string, (code: Code) => Slip[]> = {
  typo: inModels(typos),
  'bad-ref': inModels(badRefs),
  'broken-jinja': inModels(brokenJinja),
  'broken-yaml': (code) => toEdits(yamlFiles(code), brokenYaml),
  'half-made-change': halfMadeChanges,
};
