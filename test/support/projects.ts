import type { Files } from './repo.js';

/** The least that counts as a dbt project, for tests that never build it. */
export function dbtProject(name = 'shop', folder = '.'): Files {
  return {
    [`${folder}/dbt_project.yml`]: `name: ${name}\nprofile: ${name}\n`,
    [`${folder}/profiles.yml`]: `${name}:\n  target: dev\n  outputs:\n    dev: { type: duckdb, path: w.duckdb }\n`,
    [`${folder}/models/orders.sql`]: 'select 1 as id\n',
  };
}
