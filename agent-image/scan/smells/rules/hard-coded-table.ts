import { hasUnknownJinja } from '../analysis/certainty.js';
import { WAREHOUSE_TYPES } from '../../../../lib/warehouses/registry.js';
import { snippet } from '../edits.js';
import type { ProjectRelation } from '../project/project.js';
import type { SmellRule } from '../rule.js';
import type { FromTable } from '../syntax/tree.js';
import { allTables, findCtes } from '../syntax/walk.js';

const SYSTEM = ['information_schema', ...WAREHOUSE_TYPES.flatMap(({ systemSchemas }) => systemSchemas)];

export const hardCodedTable: SmellRule = {
  name: 'hard-coded-table',
  summary: 'A dbt model hard-codes a table name instead of using `ref` or `source`.',
  *find({ model, project, selects }) {
    if (project.kind !== 'dbt') return;
    // Some warehouses let a CTE read itself without RECURSIVE.
    const notTables = ['dual', ...findCtes(model.query).map(({ name }) => name)];
    const uses = new Map<string, FromTable[]>();
    for (const table of selects.flatMap(allTables).toSorted((a, b) => a.start - b.start)) {
      // A bare name may be a CTE that a macro or another branch defines.
      const isBare =
        table.parts.length === 1 && (notTables.includes(table.parts.join()) || hasUnknownJinja(model));
      if (table.kind !== 'name' || isBare || table.parts.slice(0, -1).some((part) => SYSTEM.includes(part)))
        continue;
      uses.set(table.parts.join('.'), [...(uses.get(table.parts.join('.')) ?? []), table]);
    }
    for (const tables of uses.values()) {
      const [first] = tables;
      if (!first) continue;
      const [match, ...others] = project.relations.filter((relation) => isAt(relation, first.parts));
      // A `ref` to itself or to a model downstream would be a cycle.
      const intended =
        match && others.length === 0 && !descendsFrom(match, model.relation) ? match : undefined;
      const keepsName = intended && !hasUnknownJinja(model);
      const usual =
        match === model.relation
          ? 'Use `{{ this }}`.'
          : 'Use `ref` if a model builds it, or else declare it as a source and use `source`.';
      yield {
        at: first.at,
        reason: `${snippet(model, first.at)} is hard-coded, so this dependency is missing from dbt's lineage and build order.`,
        remedy: intended ? `Use \`${intended.spelling}\`.` : usual,
        keepsRows: 'always',
        splices: keepsName ? tables.map(({ at }) => ({ ...at, text: intended.spelling })) : undefined,
      };
    }
  },
};

function isAt({ location, kind }: ProjectRelation, parts: string[]): boolean {
  const [table, schema, database] = parts.toReversed();
  if (location.table !== table || !schema || !location.schema) return false;
  // By default dbt puts the target's schema before a model's own.
  const isSchema = schema === location.schema || (kind === 'model' && schema.endsWith(`_${location.schema}`));
  return isSchema && (!location.database || location.database === database);
}

function descendsFrom(relation: ProjectRelation, ancestor: ProjectRelation): boolean {
  const reached = new Set([relation]);
  for (const each of reached) for (const parent of each.parents) reached.add(parent);
  return reached.has(ancestor);
}
