import { findSmells } from '../../../../agent-image/scan/smells/find.js';
import type { ModelStats } from '../../../../agent-image/scan/smells/findings.js';

const SCHEMA = `
sources:
  - name: app
    schema: raw
    tables: [{ name: orders }, { name: people }]
models:
  - name: keyed
    columns: [{ name: id, data_tests: [unique, not_null] }]
  - name: nullable
    columns: [{ name: id, data_tests: [unique] }]
  - name: warned
    columns: [{ name: id, data_tests: [{ unique: { config: { severity: warn } } }, not_null] }]
`;

/** `@name` is short for a ref. */
export const withRefs = (sql: string) => sql.replace(/@(\w+)/g, "{{ ref('$1') }}");

export function dbtFiles(files: Record<string, string>): Record<string, string> {
  const parents = ['orders', 'people', 'keyed', 'nullable', 'warned'].map((name) => [
    `models/${name}.sql`,
    "select * from {{ source('app', 'orders') }}",
  ]);
  return {
    'dbt_project.yml': 'name: shop\n',
    'models/schema.yml': SCHEMA,
    ...Object.fromEntries(parents),
    ...files,
  };
}

export function scan(files: Record<string, string>, facts?: ModelStats) {
  return findSmells({ path: '.', files: new Map(Object.entries(files)) }, facts);
}

export function scanModel(sql: string, facts?: ModelStats) {
  return scan(dbtFiles({ 'models/m.sql': withRefs(sql) }), facts);
}
