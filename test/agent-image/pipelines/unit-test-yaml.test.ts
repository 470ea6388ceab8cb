import { expect, it } from 'vitest';
import { renameFixtureColumn } from '../../../agent-image/pipelines/dbt/unit-test-yaml.js';
import { duckdbDialect } from '../../../agent-image/warehouses/duckdb/dialect.js';

const yaml = (name) => `unit_tests:
  - name: every_format
    model: loans
    given:
      - input: source('raw', 'loans')
        rows: [{id: 1, ${name}: 2}] # days
      - input: source("raw", "loans")
        format: csv
        rows: |
          id, ${name}
          1,days
      - input: source('raw', 'loans')
        format: sql
        rows: select 'days' as id, 2 as ${name}
      - {input: "source('raw', 'loans')", format: csv, fixture: some_loans}
      - input: ref('holidays')
        rows: [{days: 3}]
    expect:
      rows: [{days: 2}]
`;

it("renames a column in each format of one table's fixtures, and nowhere else", async () => {
  const files = { 'unit.yml': yaml('days'), 'tests/fixtures/some_loans.csv': 'days,id\r\n2,1\r\n' };
  const edits = await renameFixtureColumn(
    { file: 'unit.yml', files: Object.keys(files), read: async (file) => files[file] },
    { table: 'raw.loans', old: 'days', name: 'days_out', grammar: duckdbDialect.grammar },
  );
  expect(Object.fromEntries(edits)).toEqual({
    'unit.yml': yaml('days_out'),
    'tests/fixtures/some_loans.csv': 'days_out,id\r\n2,1\r\n',
  });
});
