// Mistakes in a commit that should break the build.
import { calleeName, isString, parseTags } from '../../../agent-image/sql/jinja-tags.js';
import type { Code, Slip } from '../project.js';
import { type Change, insert, quote, remove, replace, toEdits, together } from './changes.js';
import { columnsIn } from './columns.js';
import { halfMadeChanges } from './half-made-changes.js';
import { findAll, neighbours, type Span } from './outline.js';
import { calls, inModels, type ModelFile, search, type SqlFile, tablesRead } from './sql-files.js';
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

function brokenYaml({ text, entries }: YamlFile): Change[] {
  return entries
    .filter(({ parent }) => !parent.flow)
    .flatMap(({ key, value, parent }) => {
      const name = quote(text.slice(key.start, key.end));
      const line = { start: text.lastIndexOf('\n', key.start) + 1, end: key.end };
      // The first key of a mapping sets the indentation, so it may have any.
      const isFirst = spanOf(parent).start === key.start;
      const indents = matchesIn(text, line, /^ +/g).flatMap((indent) => [
        together(`${name} indented with a tab`, [replace(indent, '\t')]),
        ...(isFirst
          ? []
          : [together(`${name} indented by one space less`, [remove(indent.start, indent.start + 1)])]),
      ]);
      const { start, end } = spanOf(value);
      const isClosed = /^(\[.*\]|\{.*\}|'.*'|".*")$/.test(text.slice(start, end));
      return [
        ...indents,
        ...(parent.items.length > 1
          ? [together(`no colon after ${name}`, [remove(key.end, key.end + 1)])]
          : []),
        ...(isClosed ? [replace({ start, end }, text.slice(start, end - 1))] : []),
      ];
    });
}

export const SLIPS: Record<string, (code: Code) => Slip[]> = {
  typo: inModels(typos),
  'bad-ref': inModels(badRefs),
  'broken-jinja': inModels(brokenJinja),
  'broken-yaml': (code) => toEdits(yamlFiles(code), brokenYaml),
  'half-made-change': halfMadeChanges,
};
