import { isAtLeastVersion } from '../../../lib/util/versions.js';
import { unlessSqlError } from '../../sandbox/warehouse.js';
import { ansiName, ansiQuote, literal, sameName } from '../../sql/names.js';
import { tablesRead } from '../../sql/statements/index.js';
import { splice } from '../../sql/tokens.js';
import { type DuckdbConnection, queryRows } from './engine.js';
import { IS_SHARED } from './shared-catalog.js';

export interface AttachedCopy {
  /** The name that the file's own views use for it. */
  original: string;
  file: string;
  /** The name that the file is attached under. */
  store: string;
  /** The name that queries use. */
  alias: string;
}

/** Must run before the lockdown. `mirror` can wait until the copy is needed. */
export async function attach(session: DuckdbConnection, { file, store, alias }: AttachedCopy): Promise<void> {
  await session.run(
    `attach ${literal(file)} as ${ansiQuote(store)} (read_only); attach ':memory:' as ${ansiQuote(alias)}`,
  );
}

/**
 * Makes copies of the warehouse queryable next to the sandbox. A view in a copy names its database, and would read the
 * sandbox's tables. So each copy is read through a catalog of views in which that name is replaced.
 */
export async function mirror(
  session: DuckdbConnection,
  catalogs: AttachedCopy[],
  version: string,
): Promise<void> {
  let views: string[] = [];
  for (const { original, store, alias } of catalogs) {
    const inStore = `where database_name = ${literal(store)} and not internal`;
    const rows = await queryRows(
      session,
      `
      select schema_name, table_name, null, table_oid from duckdb_tables() ${inStore}
      union all select schema_name, view_name, if(${IS_SHARED}, null, sql), view_oid
      from duckdb_views() ${inStore} order by 4`,
    );
    const script: string[] = [];
    for (const [schema = '', name = '', definition] of rows) {
      const schemaName = `${ansiQuote(alias)}.${ansiQuote(schema)}`;
      const create = `create view ${schemaName}.${ansiQuote(name)}`;
      script.push(`create schema if not exists ${schemaName}`);
      if (definition) {
        const sql = isAtLeastVersion(version, '1.3')
          ? definition
          : withFullNames(definition, original, schema, rows);
        views.push(create + renameDatabases(sql, catalogs).replace(VIEW_NAME, ''));
      } else script.push(`${create} as from ${[store, schema, name].map(ansiQuote).join('.')}`);
    }
    if (script.length > 0) await session.run(`begin; ${[...new Set(script)].join(';')}; commit`);
  }
  // A view fails until the views that it reads exist, so repeat while there is progress. A broken view is left out.
  for (let waiting = Infinity; views.length < waiting;) {
    waiting = views.length;
    const failed: string[] = [];
    for (const view of views) {
      if (!(await unlessSqlError(session.run(view).then(() => true)))) failed.push(view);
    }
    views = failed;
  }
}

const VIEW_NAME = /^CREATE VIEW (?:"(?:[^"]|"")*"|[^\s"])+/i;

/** An old DuckDB looks for a view's tables in the session's database, which is the sandbox, and not in the view's. */
function withFullNames(sql: string, original: string, viewSchema: string, relations: string[][]): string {
  const splices = tablesRead(sql, 'duckdb').flatMap(({ parts, start, end }) => {
    const [name = '', first] = parts.toReversed();
    const schemas =
      first === undefined ? [viewSchema, 'main'] : [first, ...(sameName(first, original) ? ['main'] : [])];
    const schema = schemas.find((each) =>
      relations.some(([s = '', n = '']) => sameName(s, each) && sameName(n, name)),
    );
    if (!schema || parts.length >= 3) return [];
    return [{ start, end, text: ansiName({ database: original, schema, name }) }];
  });
  return splice(sql, splices);
}

function renameDatabases(sql: string, catalogs: AttachedCopy[]): string {
  const splices = tablesRead(sql, 'duckdb').flatMap(({ parts: [database = '', ...rest], start, end }) => {
    const catalog = rest.length === 2 && catalogs.find(({ original }) => sameName(original, database));
    return catalog ? [{ start, end, text: [catalog.alias, ...rest].map(ansiQuote).join('.') }] : [];
  });
  return splice(sql, splices);
}
