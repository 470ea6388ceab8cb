import { codeTokens, identifierOf, is } from '../../sql/tokens.js';
import { type Connection, rowsOf } from './engine.js';

/** Views and macros, through which a statement reads tables and files that it does not name. */
export class Definitions {
  /** By name in lower case: those that no statement has used yet. */
  private readonly unused = new Map<string, string[]>();

  add(name: string, sql: string): void {
    this.unused.set(name.toLowerCase(), [...(this.unused.get(name.toLowerCase()) ?? []), sql]);
  }

  /** The definitions that this SQL may use, directly or not. Each is returned only once. */
  firstUsedBy(sql: string): string[] {
    const reached = [sql];
    for (const text of this.unused.size > 0 ? reached : []) {
      const tokens = codeTokens(text);
      for (const [at, token] of tokens.entries()) {
        // A string may name one too, as in query_table. A catalog query that compares with a name reads nothing.
        if (token.kind === 'string' && is(tokens[at - 1], '=') && is(tokens[at - 2], 'table_name')) continue;
        const name = identifierOf(token) ?? /(\w+)"?'$/.exec(token.text)?.[1]?.toLowerCase() ?? '';
        reached.push(...(this.unused.get(name) ?? []));
        this.unused.delete(name);
      }
    }
    return reached.slice(1);
  }
}

/** The name and the SQL of each, in the connection's own database. */
export async function definitionsIn(connection: Connection) {
  const isOwn = 'where database_name = current_database() and not internal';
  return {
    views: await rowsOf(connection, `select view_name, sql from duckdb_views() ${isOwn} order by view_oid`),
    macros: await rowsOf(
      connection,
      `select function_name, macro_definition from duckdb_functions() ${isOwn}`,
    ),
  };
}
