// Which columns a SELECT can read, and their types. Names are matched, not resolved, so a few are wrong.
import { findAll, type Part } from './outline.js';
import type { Item, Select } from './selects.js';
import type { ModelFile } from './sql-files.js';

export type Family = 'number' | 'text' | 'time' | 'boolean' | 'other';

export interface Readable {
  /** As the SELECT would write it. */
  text: string;
  type: string;
}

export function familyOf(type = ''): Family {
  if (/^(U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DECIMAL\([\d, ]+\)|DOUBLE|FLOAT)$/.test(type)) return 'number';
  if (/^(DATE|TIMESTAMP[\w ]*)$/.test(type)) return 'time';
  return type === 'VARCHAR' ? 'text' : type === 'BOOLEAN' ? 'boolean' : 'other';
}

const RESERVED =
  /^(all|and|any|array|as|asc|both|case|cast|check|column|create|default|desc|distinct|do|else|end|for|from|group|having|in|into|is|join|left|like|limit|not|null|offset|on|only|or|order|primary|references|right|select|table|then|to|union|unique|using|when|where|window|with)$/i;

export const toSqlName = (name: string) =>
  /^[a-z_]\w*$/i.test(name) && !RESERVED.test(name) ? name : `"${name.replaceAll('"', '""')}"`;

const typeIn = (columns: { name: string; type: string }[], name: string) =>
  columns.find((column) => column.name.toLowerCase() === name)?.type;

export const outputType = ({ model }: ModelFile, { name }: Item) =>
  name && (typeIn(model.columns, name.masked) ?? typeIn(model.inputColumns, name.masked));

export function columnsIn({ model }: ModelFile, part: Part): (Part & Readable)[] {
  const reference = /(?<![\w.:¶]|\bas\s+)(?:\w+\.)?([a-z_]\w*)(?![\w.¶]|\s*[('])/;
  return findAll(part, reference, 'masked').flatMap(([whole, { masked: name }]) => {
    const type = typeIn(model.inputColumns, name) ?? typeIn(model.columns, name);
    return type && !RESERVED.test(name) ? [{ ...whole, type }] : [];
  });
}

export function readableColumns(file: ModelFile, select: Select): Readable[] {
  const { columns, inputColumns, materialization } = file.model;
  const named = columnsIn(file, select.list.body);
  const isStar = select === file.final && select.list.body.text === '*' && materialization !== 'snapshot';
  const isUnambiguous = (name: string) => inputColumns.filter((other) => other.name === name).length === 1;
  const inputs = file.selects.length === 1 ? inputColumns.filter(({ name }) => isUnambiguous(name)) : [];
  const unnamed = (isStar ? columns : inputs).map(({ name, type }) => ({ text: toSqlName(name), type }));
  const all: Readable[] = [...named, ...unnamed];
  const nameOf = ({ text }: Readable) => text.toLowerCase().replace(/^\w+\./, '');
  const names = all.map(nameOf);
  return all.filter((column, at) => names.indexOf(nameOf(column)) === at);
}

/** The next two columns of the same type, which keeps the candidates of a wide table few. */
export function lookalikes(column: Readable, among: Readable[]): Readable[] {
  const same = among.filter(({ type }) => type === column.type);
  const at = same.findIndex(({ text }) => text === column.text);
  return [...same.slice(at + 1), ...same.slice(0, Math.max(at, 0))]
    .filter(({ text }) => !column.text.endsWith(`.${text}`))
    .slice(0, 2);
}
