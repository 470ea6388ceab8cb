// Reads the text of a query that someone ran.
import { ansiName, type Relation } from '../../../sql/names.js';
import { codeTokens, is } from '../../../sql/tokens.js';
import { planOf } from '../sql/plan.js';
import { relationOf, renamed } from '../sql/references.js';
import { statementsIn } from '../sql/statements.js';
import type { Query } from './account-usage.js';

/** `undefined` unless it is one SELECT. `sql` is absent when it cannot be replayed. */
export function selectIn(
  query: Pick<Query, 'query_text' | 'query_type' | 'database_name' | 'schema_name'>,
): { tables: Relation[]; sql?: string } | undefined {
  const [plan, ...others] = statementsIn(query.query_text ?? '').map(planOf);
  if (query.query_type !== 'SELECT' || plan?.does !== 'query' || others.length > 0) return undefined;
  const place = { database: query.database_name ?? '', schema: query.schema_name ?? 'PUBLIC' };
  const tables = plan.reads.map(({ parts }) => relationOf(parts, place));
  const names = new Map(plan.reads.map((name) => [name, ansiName(relationOf(name.parts, place))]));
  const canRun = tables.every(({ database }) => database) && !needsMore(plan.sql);
  return { tables, sql: canRun ? renamed(plan.sql, names) : undefined };
}

/** It needs bind values, which midwatch does not read, or calls an AI function that is billed by the row. */
function needsMore(sql: string): boolean {
  return codeTokens(sql).some(
    (token, at, tokens) =>
      is(token, '?', 'cortex') ||
      (is(token, ':') && tokens[at + 1]?.kind === 'number') ||
      (/^ai_/i.test(token.text) && is(tokens[at + 1], '(')),
  );
}
