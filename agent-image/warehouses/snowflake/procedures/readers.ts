// The folder's views and functions, through which a procedure's variable can read a table that it does not name.
import { storedName } from '../../../../lib/warehouses/snowflake/names.js';
import { codeTokens } from '../../../sql/tokens.js';
import { planStatement } from '../sql/plan.js';

/** Gives the names of the views and functions that may read a table, also through others. */
export type FindReaders = (table: string) => Set<string>;

/** Every word that may be a name, as Snowflake stores it. */
export function listNames(sql: string): string[] {
  return codeTokens(sql, 'snowflake').flatMap(({ kind, text }) =>
    kind === 'word' || kind === 'quoted' ? storedName(text) : [],
  );
}

export function indexReaders(statements: string[]): FindReaders {
  const definitions = statements
    .filter((sql) => /\b(view|function)\b/i.test(sql))
    .map(planStatement)
    .flatMap((plan) => {
      if (plan.does === 'function') return { name: plan.name, uses: listNames(plan.code) };
      const name = 'makes' in plan && plan.makes === 'view' && plan.writes[0];
      return name ? { name, uses: listNames(plan.sql) } : [];
    });
  return (table) => {
    const reached = new Set([table]);
    for (const used of reached)
      for (const { name, uses } of definitions) if (uses.includes(used)) reached.add(name.parts.at(-1) ?? '');
    reached.delete(table);
    return reached;
  };
}
