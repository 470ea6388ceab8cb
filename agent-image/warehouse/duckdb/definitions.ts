import { codeTokens, identifierOf } from '../../sql/tokens.js';
import { type Connection, rowsOf } from './engine.js';

/** Production's views and macros, through which a statement reads tables and files that it does not name. */
export class Definitions {
  /** By name in lower case. */
  private readonly texts = new Map<string, string[]>();

  /** Reads those of the connection's own database, and returns each CREATE VIEW. */
  async add(connection: Connection): Promise<string[]> {
    const isOwn = 'where database_name = current_database() and not internal';
    const views = await rowsOf(
      connection,
      `select view_name, sql from duckdb_views() ${isOwn} order by view_oid`,
    );
    const macros = await rowsOf(
      connection,
      `select function_name, macro_definition from duckdb_functions() ${isOwn}`,
    );
    for (const [name = '', sql = ''] of [...views, ...macros])
      this.texts.set(name.toLowerCase(), [...(this.texts.get(name.toLowerCase()) ?? []), sql]);
    return views.map(([, sql = '']) => sql);
  }

  /** All that this SQL may use, directly or not. */
  behind(sql: string): string[] {
    if (this.texts.size === 0) return [];
    const reached = new Set([sql]);
    for (const text of reached) {
      for (const token of codeTokens(text)) {
        const name = identifierOf(token) ?? token.text.slice(1, -1).split('.').at(-1)?.toLowerCase() ?? '';
        for (const definition of this.texts.get(name) ?? []) reached.add(definition);
      }
    }
    return [...reached].slice(1);
  }
}
