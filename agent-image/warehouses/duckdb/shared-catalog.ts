// What SQL sees when it asks the catalog about a shared table, which is a view until it is written.
import { ansiQuote } from '../../sql/names.js';
import { tablesRead } from '../../sql/statements/index.js';
import { codeTokens, is, type Splice, toIdentifier, type Token, tokenSpan } from '../../sql/tokens.js';

/** Each snapshot is attached under this name and a number. */
export const SNAPSHOT = 'midwatch_snapshot';
/** A condition on `duckdb_views()`: the view is a shared table. */
export const IS_SHARED = `sql like 'CREATE VIEW % AS SELECT * FROM ${SNAPSHOT}%'`;
export const SHARED_VIEWS = `select database_name, schema_name, view_name, sql from duckdb_views() where ${IS_SHARED}`;

const SHOWS_CONSTRAINTS =
  /^(is_nullable|column_default|(pragma_)?table_info|(table|check)_constraints|(key|constraint)_column_usage|duckdb_(indexes|constraints))$/;

/** Whether a statement asks for keys, defaults or indexes, which a view does not have. */
export function readsConstraints(tokens: Token[]): boolean {
  const names = tokens.map((token) => toIdentifier(token) ?? '');
  return (
    names.some((name) => SHOWS_CONSTRAINTS.test(name)) ||
    (tokens.some((token) => is(token, 'describe')) &&
      tokens.some(({ kind }, at) => kind === 'quoted' && /^(null|key|default)$/.test(names[at] ?? '')))
  );
}

/** Keeps the snapshots out of what a script reads from the catalog. */
export function catalogSplices(script: string): Splice[] {
  const tokens = /\bshow\b/i.test(script) ? codeTokens(script, 'duckdb') : [];
  const listings = tokens.flatMap((token, at) => {
    const words = tokens.slice(at, at + (is(tokens[at + 2], 'tables') ? 3 : 2));
    return is(token, 'show') && is(tokens[at + 1], 'all')
      ? [{ ...tokenSpan(words), text: `from (show all tables) where ${isOwn('database')}` }]
      : [];
  });
  return [...listings, ...schemaSplices(script)];
}

function isOwn(catalog: string): string {
  return `not starts_with(${catalog}, '${SNAPSHOT}')`;
}

/** The information schema, without the snapshots and with the shared tables as tables. */
function schemaSplices(script: string): Splice[] {
  if (!/information_schema/i.test(script)) return [];
  const isShared = `(table_catalog, table_schema, table_name) in (select (database_name, schema_name, view_name) from (${SHARED_VIEWS}))`;
  const corrected: Record<string, [columns: string, condition: string]> = {
    tables: [`* replace (if(${isShared}, 'BASE TABLE', table_type) as table_type)`, isOwn('table_catalog')],
    views: ['*', `${isOwn('table_catalog')} and not ${isShared}`],
    columns: ['*', isOwn('table_catalog')],
    table_constraints: ['*', isOwn('constraint_catalog')],
    check_constraints: ['*', isOwn('constraint_catalog')],
    key_column_usage: ['*', isOwn('constraint_catalog')],
    constraint_column_usage: ['*', isOwn('constraint_catalog')],
    schemata: ['*', isOwn('catalog_name')],
  };
  return tablesRead(script, 'duckdb').flatMap(({ parts, start, end, alias }) => {
    const name = parts.at(-1) ?? '';
    const [columns, condition] = (parts.at(-2) === 'information_schema' && corrected[name]) || [];
    const query = `(select ${columns} from ${script.slice(start, end)} where ${condition})`;
    return columns ? [{ start, end, text: alias ? query : `${query} as ${ansiQuote(name)}` }] : [];
  });
}
