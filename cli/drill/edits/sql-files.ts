// The project's SQL files, parsed once for all kinds of edit.
import type { Code, Model, Slip } from '../project.js';
import { type Change, type TextFile, toEdits } from './changes.js';
import { findAll, levelsOf, type Match, parseFile, type Part, pattern, slice, split } from './outline.js';
import { filtersOf, type Select, selectsOf } from './selects.js';

export interface SqlFile extends TextFile {
  isDbt: boolean;
  whole: Part;
  levels: Part[];
  /** Those outside all brackets come first. */
  selects: Select[];
  /** The SELECT that gives the result, unless several do. */
  final?: Select;
}

export interface ModelFile extends SqlFile {
  model: Model;
  dayOfWeek: Code['dayOfWeek'];
}

export function parseSql(code: Code, path: string): SqlFile {
  const text = code.files.get(path) ?? '';
  const isDbt = code.kind === 'dbt';
  const whole = parseFile(text, isDbt);
  const levels = levelsOf(whole);
  const [final, ...others] = selectsOf(whole);
  const selects = levels.flatMap((level) => (level.outline.includes('select') ? selectsOf(level) : []));
  const isOnly = others.length === 0 && !final?.isBranch;
  return { path, text, isDbt, whole, levels, selects, final: isOnly ? selects[0] : undefined };
}

const parsed = new WeakMap<Code, ModelFile[]>();

export function modelFiles(code: Code): ModelFile[] {
  const files =
    parsed.get(code) ??
    [...new Map(code.models.map((model) => [model.file, model])).values()].map((model) => ({
      ...parseSql(code, model.file),
      model,
      dayOfWeek: code.dayOfWeek,
    }));
  parsed.set(code, files);
  return files;
}

/** The SQL files that are not models, such as macros and tests. */
export function otherSqlFiles(code: Code, folder: RegExp): SqlFile[] {
  const models = new Set(code.models.map(({ file }) => file));
  const inProject = (path: string) => (code.path === '.' ? path : path.slice(code.path.length + 1));
  return [...code.files.keys()]
    .filter((path) => path.endsWith('.sql') && !models.has(path) && folder.test(inProject(path)))
    .sort()
    .map((path) => parseSql(code, path));
}

/** A kind of edit that looks at one model at a time. */
export const inModels =
  (...finders: ((file: ModelFile) => Change[])[]) =>
  (code: Code): Slip[] =>
    toEdits(modelFiles(code), (file) => finders.flatMap((find) => find(file)));

/** Matches at any depth, each within one pair of brackets. */
export const search = ({ levels }: SqlFile, regex: RegExp): Match[] =>
  levels.flatMap((level) => findAll(level, regex));

export interface Call {
  whole: Part;
  name: Part;
  inside: Part;
  args: Part[];
}

export function calls(file: SqlFile, names: string): Call[] {
  return search(file, pattern`(?<![\w.])(${names})\s*\((·*)\)`).map(([whole, name, inside]) => ({
    whole,
    name,
    inside,
    args: split(inside, /,/),
  }));
}

/** Those of filters, joins and `case` branches. */
export function conditions(file: SqlFile): Part[] {
  return [
    ...file.selects.flatMap(filtersOf).map(({ body }) => body),
    ...file.selects.flatMap(({ joins }) => joins.flatMap(({ on }) => on ?? [])),
    ...search(file, /\bwhen\b([^]*?)\bthen\b/).map(([, condition]) => condition),
  ];
}

/** A table after `from` or `join`, and its alias. */
const TABLE =
  /(?<!distinct\s+)\b(?:from|join)\s+(¤+|[\w.]+(?![\w.(¶]))(?:\s+(?:as\s+)?(?!(?:on|using|where|group|order|having|qualify|window|limit|union|except|intersect|join|left|right|full|inner|cross|natural|asof|positional|semi|anti)\b)(\w+))?/;

export function tablesRead({ selects, whole }: SqlFile): { table: Part; alias: Part }[] {
  return selects
    .flatMap(({ clauses: { from } }) =>
      from ? findAll(slice(whole, from.keyword.start, from.body.end), TABLE) : [],
    )
    .map(([, table, alias]) => ({ table, alias }));
}
