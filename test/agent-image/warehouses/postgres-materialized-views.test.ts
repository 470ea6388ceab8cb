import { expect, it, onTestFinished, vi } from 'vitest';
import { check } from '../../support/check.js';
import { newProduction, postgresDbt } from '../../support/postgres-production.js';
import { tempRepo } from '../../support/repo.js';

const OPEN = 'select id, days from raw.loans where id <= 4';
const ALL = 'select id, days from raw.loans';
const model = (query: string, config = '') =>
  `{{ config(materialized='materialized_view'${config}) }}\n${query}`;

it.skipIf(!process.env.TEST_POSTGRES_URL)(
  'judges the new query of a materialized view, which dbt only refreshes',
  async () => {
    const production = await newProduction([
      `create schema raw; create schema analytics; create table raw.notes as select 1 as id;
      create table raw.loans as select n as id, 2 * n as days from generate_series(1, 10) as n`,
      ...['wider', 'broken', 'same'].map((name) => `create materialized view analytics.${name} as ${OPEN}`),
    ]);
    const repo = tempRepo({
      'dbt_project.yml': 'name: library\nprofile: library',
      'profiles.yml': production.profile('library'),
      'models/wider.sql': model(OPEN),
      'models/broken.sql': model(OPEN),
      'models/same.sql': model(OPEN),
    });
    vi.stubEnv('MIDWATCH_DBT', postgresDbt());
    onTestFinished(() => void vi.unstubAllEnvs());
    const { said, tables, rollback } = await check(
      { ...repo, warehouse: production.url },
      {
        'models/wider.sql': model(ALL, ", post_hook='delete from raw.notes'"),
        'models/broken.sql': model(OPEN.replace('days', 'dais as days')),
        'models/same.sql': model(OPEN.replace('<= 4', 'between 1 and 4 or id < 1')),
      },
    );
    expect(said).toContain('After an ordinary refresh, wider is missing 6 rows that a full rebuild has.');
    expect(said).toContain('broken was not compared with a full rebuild: its query fails');
    expect(tables.find(({ name }) => name === 'same')?.later).toBeUndefined();
    const steps = rollback.map(({ text }) => text).join('\n');
    expect(steps).toContain('Recomputing alone does not remove what the change wrote to');
    expect(steps).toContain('Before merging, back up raw.notes');
  },
);
