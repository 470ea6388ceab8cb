// Lists one database's objects from DuckDB's catalog. It reads no rows.
import type { ObjectKind, WarehouseObject } from '../../sandbox/objects.js';
import { findClosingBracket, literal, type Relation } from '../../sql/names.js';
import { tablesRead } from '../../sql/statements/index.js';
import { codeTokens, is, toIdentifier } from '../../sql/tokens.js';
import { IS_SHARED, SNAPSHOT } from './shared-catalog.js';

const SEPARATOR = '\u001f';
const SNAPSHOT_ALIAS = new RegExp(`${SNAPSHOT}_\\d+`);

/** Each kind's catalog function, and its name, part, columns and definition. */
const CATALOG: [kind: ObjectKind | 'shared' | 'statement', from: string, columns: string, where?: string][] =
  [
    ['schema', 'schemas', `'', null, null, ''`, 'not internal'],
    ['view', 'views', 'view_name, null, null, sql', `not internal and not ${IS_SHARED}`],
    ['shared', 'views', 'view_name, null, null, sql', IS_SHARED],
    ['statement', 'tables', `table_name, null, null, if(contains(sql, ' COLLATE '), sql, '')`],
    [
      'constraint',
      'constraints',
      `table_name, constraint_text || if(constraint_type = 'NOT NULL', '(' || constraint_column_names[1] || ')', ''),
      array_to_string(constraint_column_names, chr(31)), ''`,
    ],
    [
      'default',
      'columns',
      'table_name, column_name, column_name, column_default',
      'column_default is not null',
    ],
    ['index', 'indexes', `table_name, if(is_unique, 'UNIQUE ', '') || expressions::varchar, null, ''`],
    // Where a sequence starts moves as it is used.
    [
      'sequence',
      'sequences',
      `sequence_name, null, null, concat_ws(' ', increment_by, min_value, max_value, cycle)`,
    ],
    [
      'function',
      'functions',
      'function_name, null, null, concat(parameters::varchar, macro_definition)',
      'not internal',
    ],
    ['type', 'types', 'type_name, null, null, concat(logical_type, labels::varchar)', 'not internal'],
  ];

/**
 * `store` is the name that `database` is attached under. Constraints and defaults are listed for the tables named in
 * `written`, in lower case. A shared table is listed as the table that it stands for.
 */
export async function listObjects(
  query: (sql: string) => Promise<string[][]>,
  store: string,
  database: string,
  written: Set<string>,
  only?: ObjectKind,
): Promise<WarehouseObject[]> {
  const isWritten = `lower(table_name) in (${['', ...written].map(literal).join(', ')})`;
  const wanted = CATALOG.filter(([kind]) => !only || kind === only || kind === 'shared');
  const selects = wanted.map(([kind, from, columns, where = 'true']) => {
    const isDetail = kind === 'constraint' || kind === 'default';
    const snapshots =
      isDetail || kind === 'statement' || kind === 'index'
        ? `or starts_with(database_name, '${SNAPSHOT}')`
        : '';
    return `select '${kind}', database_name, schema_name, ${columns} from duckdb_${from}()
      where (database_name = ${literal(store)} ${snapshots}) and ${where} and ${isDetail ? isWritten : 'true'}`;
  });
  const rows = await query(`${selects.join(' union all ')} order by all`);

  const standsFor = new Map<string, { schema: string; name: string }>();
  for (const [, , schema = '', name = '', , , sql = ''] of rows.filter(([kind]) => kind === 'shared')) {
    // Only a view that a statement has renamed has another name than its table.
    const parts = written.has(name.toLowerCase())
      ? (tablesRead(sql, 'duckdb')[0]?.parts ?? [])
      : [SNAPSHOT_ALIAS.exec(sql)?.[0], schema, name];
    standsFor.set(parts.join(SEPARATOR).toLowerCase(), { schema, name });
  }

  return rows.flatMap(([kind, catalog = '', schema = '', name = '', part, columns, definition = '']) => {
    const key = [catalog, schema, name].join(SEPARATOR).toLowerCase();
    const place = catalog === store ? { schema, name } : standsFor.get(key);
    const known = CATALOG.find(([each]) => each === kind)?.[0];
    if (!place || !known || known === 'shared') return [];
    const relation = { database, ...place };
    if (known === 'statement') return describeTable(relation, definition);
    const details = { part: part || undefined, columns: columns ? columns.split(SEPARATOR) : undefined };
    return [{ kind: known, ...relation, ...details, definition }];
  });
}

/** Only the CREATE TABLE shows a column's collation. */
function describeTable(relation: Relation, sql: string): WarehouseObject[] {
  const objects: WarehouseObject[] = [{ kind: 'table', ...relation }];
  const tokens = codeTokens(sql, 'duckdb');
  const open = tokens.findIndex((token) => is(token, '('));
  for (let at = open + 1, column = at; at < tokens.length; at++) {
    if (is(tokens[at], '(')) at = findClosingBracket(tokens, at);
    else if (is(tokens[at], ',')) column = at + 1;
    else if (is(tokens[at], 'collate')) {
      const part = toIdentifier(tokens[column]) ?? '';
      const definition = /^[^\s,)]+/.exec(sql.slice(tokens[at + 1]?.start))?.[0];
      objects.push({ kind: 'collation', ...relation, part, columns: [part], definition });
    }
  }
  return objects;
}
