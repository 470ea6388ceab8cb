import { parseDocument } from 'yaml';
import { added } from './added.js';
import { MATERIALIZATIONS, RISKY_SETTING } from './dbt-names.js';
import type { ProjectMacros } from './jinja-expressions.js';
import { checkJinja } from './jinja.js';
import { checkDbtSql } from './sql.js';

/** Top-level keys of dbt_project.yml that decide what dbt loads, connects to or deletes. */
const PROJECT_SETTING = /^(name|profile|dispatch|flags|clean-targets|[\w-]+-paths?)$/;
/** Here, keys are the names of variables or columns. */
const DATA = /^vars\.|^unit_tests\..*\.rows\.|^seeds\..*column_types\.(location|language)$/;

interface Entry {
  /** Keys from the top. A list item is keyed by its `name`, so that it may be reordered. */
  path: string[];
  value: unknown;
}

/** The rules that a change to a dbt YAML file breaks. Each message follows the file's path. */
export function checkYaml(before: string, after: string, library: ProjectMacros): string[] {
  const old = read(before).entries;
  const { entries, error } = read(after);
  if (error) return [`is not valid YAML (${error}); correct it`];

  const risky = added(old.filter(isRisky), entries.filter(isRisky), (entry) => JSON.stringify(entry));
  if (risky.length > 0) {
    return risky.map(
      ({ path }) =>
        `may not add or change \`${path.join('.')}\`, which decides what dbt runs, reads or grants; fix the SQL instead`,
    );
  }
  const oldTexts = old.filter(isText);
  return added(oldTexts, entries.filter(isText), ({ value }) => value).flatMap(({ path, value }) => {
    const previous = oldTexts.find((entry) => entry.path.join() === path.join())?.value ?? '';
    return [
      ...checkJinja(previous, value, library),
      // Tests' arguments and variables end up in SQL.
      ...(path.includes('description') || path.includes('meta') ? [] : checkDbtSql(previous, value)),
    ];
  });
}

/** Returns what can be parsed of a broken file, so that a syntax fix may keep the file's hooks. */
function read(source: string): { entries: Entry[]; error?: string } {
  // As dbt reads it: merge keys apply, and the last of two equal keys wins.
  const document = parseDocument(source, { version: '1.1', uniqueKeys: false, logLevel: 'error' });
  try {
    return {
      entries: flattenEntries(document.toJS(), []),
      error: document.errors[0]?.message.split(/:?\n/)[0],
    };
  } catch {
    return { entries: [], error: 'its aliases are missing, circular or too many' };
  }
}

function flattenEntries(value: unknown, path: string[]): Entry[] {
  if (typeof value !== 'object' || value === null) return [{ path, value }];
  const children = Array.isArray(value)
    ? value.map((item: unknown) => [`[${itemName(item)}]`, item] as const)
    : Object.entries(value);
  return [{ path, value }, ...children.flatMap(([key, child]) => flattenEntries(child, [...path, key]))];
}

function itemName(item: unknown): string {
  return typeof item === 'object' && item && 'name' in item && typeof item.name === 'string' ? item.name : '';
}

function isText(entry: Entry): entry is Entry & { value: string } {
  return typeof entry.value === 'string';
}

function isRisky({ path, value }: Entry): boolean {
  const key = path.at(-1)?.replace(/\s/g, '') ?? '';
  // Bytes, sets and ordered maps would hide their contents from this walk.
  if (value instanceof Uint8Array || value instanceof Map || value instanceof Set) return true;
  if (/\{[{%]/.test(key) && !key.startsWith('[')) return true;
  if (DATA.test(path.join('.'))) return false;
  if (/^\+?materialized$/.test(key)) return typeof value !== 'string' || !MATERIALIZATIONS.has(value);
  return RISKY_SETTING.test(key) || (path.length === 1 && PROJECT_SETTING.test(key));
}
