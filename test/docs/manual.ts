// The manual as data: its headings, tables, links and code.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import MarkdownIt from 'markdown-it';
import { packageRoot } from '../../lib/util/paths.js';

/** By column name. A cell keeps its Markdown. */
export type Row = Record<string, string>;

interface Table {
  /** The nearest one above. */
  heading: string;
  rows: Row[];
}

export interface Page {
  file: string;
  anchors: string[];
  links: string[];
  tables: Table[];
  /** `kind` is the word after the language. */
  blocks: { language: string; kind: string; text: string }[];
  spans: string[];
}

export const read = (file: string) => readFileSync(join(packageRoot, file), 'utf8');

export const PAGES = [
  'README.md',
  'CONTRIBUTING.md',
  ...['docs', 'examples'].flatMap((folder) =>
    readdirSync(join(packageRoot, folder), { recursive: true, encoding: 'utf8' })
      .filter((file) => file.endsWith('.md'))
      .map((file) => join(folder, file)),
  ),
].map(parsePage);

function parsePage(file: string): Page {
  const page: Page = { file, anchors: [], links: [], tables: [], blocks: [], spans: [] };
  const tokens = new MarkdownIt().parse(read(file), {});
  let heading = '';
  let columns: string[] = [];
  let row: Row = {};
  for (const [at, { type, content, info, children }] of tokens.entries()) {
    for (const child of children ?? []) {
      const target = child.attrGet('href') ?? child.attrGet('src');
      if (target !== null) page.links.push(String(target));
      if (child.type === 'code_inline') page.spans.push(child.content);
    }
    const inside = tokens[at + 1]?.content ?? '';
    if (type === 'fence') {
      const [language = '', kind = ''] = info.split(' ');
      page.blocks.push({ language, kind, text: content });
    } else if (type === 'heading_open') {
      heading = inside;
      page.anchors.push(buildAnchor(heading, page.anchors));
    } else if (type === 'table_open') {
      columns = [];
      page.tables.push({ heading, rows: [] });
    } else if (type === 'th_open') columns.push(inside);
    else if (type === 'tr_open' && columns.length > 0) page.tables.at(-1)?.rows.push((row = {}));
    else if (type === 'td_open') row[columns[Object.keys(row).length] ?? ''] = inside;
  }
  return page;
}

/** As GitHub makes it. */
function buildAnchor(heading: string, taken: string[]): string {
  const slug = heading
    .toLowerCase()
    .replace(/[^\p{L}\p{N} _-]/gu, '')
    .replaceAll(' ', '-');
  let anchor = slug;
  for (let n = 1; taken.includes(anchor); n++) anchor = `${slug}-${n}`;
  return anchor;
}

/** The rows of each table on a page that starts with this column. */
export function findRows(file: string, column: string): (Row & { heading: string })[] {
  return (PAGES.find((page) => page.file === file)?.tables ?? [])
    .filter(({ rows }) => Object.keys(rows[0] ?? {})[0] === column)
    .flatMap(({ heading, rows }) => rows.map((row) => ({ ...row, heading })));
}

export function findCodeSpans(cell = ''): string[] {
  return [...cell.matchAll(/`([^`]+)`/g)].map(([, code = '']) => code);
}

/** A cell may shorten `a.b`, `a.c` to `a.b`, `.c`. */
export function parseKeys(cell = ''): string[] {
  const [first = '', ...rest] = findCodeSpans(cell);
  return [first, ...rest.map((key) => (key.startsWith('.') ? first.replace(/\.[^.]+$/, key) : key))];
}

/** A default that is code and nothing else is a value. Prose says what happens without one. */
export function parseLiteral(cell = ''): string | undefined {
  return /^`([^`]+)`$/.exec(cell)?.[1];
}
