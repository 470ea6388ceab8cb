// Finds the schema of a table that a SQL folder names without one.
import type { Table } from '../../sandbox/warehouse.js';
import { sameName } from '../../sql/names.js';
import { is, type Token, toIdentifier } from '../../sql/tokens.js';
import type { LocalName } from './catalog-sql.js';
import { unquote } from './copy/mentions.js';

/** What production has. `path` is where a new session looks. */
export interface Names {
  path: string[];
  tables: Table[];
}

/** The path after a statement that sets it. */
export function readSearchPath(tokens: Token[], initial: string[]): string[] | undefined {
  if (is(tokens[0], 'reset') && is(tokens[1], 'search_path', 'all')) return initial;
  const at = is(tokens[1], 'local', 'session') ? 2 : 1;
  if (!is(tokens[0], 'set') || !is(tokens[at], 'search_path', 'schema')) return undefined;
  const values = tokens.slice(at + 1).filter((token) => !is(token, 'to', '=', ','));
  if (is(values[0], 'default')) return initial;
  return values
    .map((token) => (token.kind === 'word' ? token.text.toLowerCase() : unquoteName(token)))
    .filter((name) => !/^(\$user|pg_catalog|pg_temp)$/.test(name));
}

function unquoteName(token: Token): string {
  return toIdentifier(token) === undefined
    ? unquote(token.text)
    : token.text.slice(1, -1).replaceAll('""', '"');
}

/** The first schema on the path that has this table. */
export function findSchema(tables: LocalName[], path: string[], name: string): string | undefined {
  return path.find((schema) =>
    tables.some((each) => sameName(each.name, name) && sameName(each.schema, schema)),
  );
}
