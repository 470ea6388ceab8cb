// Finds what a name in an expression means. Where warehouses differ, it depends on each meaning.
import type { Grammar } from '../parser.js';
import { asControl, type Derivation, joined, separated, unknown } from './derivation.js';
import { type BoundSource, findColumn, findSource, type Found, type Scope, wholeRow } from './relation.js';

const missing = (name: string) => joined([name, unknown(name)]);

export function lookUp(scope: Scope | undefined, parts: string[], grammar: Grammar): Found | undefined {
  if (!scope) return undefined;
  const [name = ''] = parts;
  let lost: Found | undefined;
  for (let length = Math.min(parts.length, 4); length > 1; length--) {
    const source = findSource(scope, parts.slice(0, length - 1));
    if (!source) continue;
    const column = parts[length - 1] ?? '';
    const value = findColumn(source, column, grammar) ?? otherColumn(source, column);
    if (value) return { value, length };
    lost ??= { value: missing(column), length };
  }

  const outer = () => lookUp(scope.outer, parts, grammar);
  const row = findSource(scope, [name]);
  const rowValue = () => row && (row.element ?? wholeRow(row));
  // BigQuery prefers a table to a column of the same name.
  const own = findOwnColumns(scope, name, grammar);
  const column =
    (grammar === 'bigquery' && !lost && rowValue()) || (own.length > 1 ? joined([name, unknown()]) : own[0]);
  const alias = scope.aliasRule === 'hidden' ? undefined : scope.aliases.get(name);
  if (column && alias && scope.aliasRule !== 'last') {
    // The output settles a name that two tables have.
    if (own.length > 1) return { value: alias, length: 1 };
    const [first, second] = scope.aliasRule === 'first' ? [alias, column] : [column, alias];
    return { value: joined([first, asControl(second)]), length: 1 };
  }
  if (column) return { value: column, length: 1 };
  if (lost) return outer() ?? lost;

  // Any of these may be the one: the columns of an open source are not listed.
  const open = parts.length > 1 && isQualifier(scope.outer, name) ? [] : scope.sources;
  const others = open.flatMap((source) => otherColumn(source, name) ?? []);
  // Snowflake has no value for a whole row.
  const known = alias ?? (grammar === 'snowflake' ? undefined : rowValue());
  const above = outer();
  if (known) {
    const doubts = others.filter(({ isUnknown }) => isUnknown).map(() => unknown());
    return { value: joined([known, asControl(above?.value, ...others), ...doubts]), length: 1 };
  }
  if (others.length === 0) return above;
  const meanings = above?.length === 1 ? [...others, above.value] : others;
  return { value: joined([separated('union', meanings), asControl(above?.value)]), length: 1 };
}

function isQualifier(scope: Scope | undefined, name: string): boolean {
  return scope !== undefined && (findSource(scope, [name]) !== undefined || isQualifier(scope.outer, name));
}

function otherColumn({ others }: BoundSource, name: string): Derivation | undefined {
  return others && (others.pieces.length > 0 ? joined([others, '.', name]) : joined([name, others]));
}

function findOwnColumns({ merged, sources }: Scope, name: string, grammar: Grammar): Derivation[] {
  const key = merged.get(name);
  return key ? [key] : sources.flatMap((source) => findColumn(source, name, grammar) ?? []);
}
