import { expect, test } from 'vitest';
import { maskErrorValues } from '../../../../lib/row-values.js';
import { normalizeError } from '../../../../orchestrator/incidents/cause.js';
import type { Execution } from '../../../../orchestrator/warehouses/snowflake/history.js';
import { triage } from '../../../../orchestrator/warehouses/snowflake/triage.js';

const DATA_ERRORS = [
  (value: string) => `100038 (22018): Numeric value '${value}' is not recognized`,
  (value: string) =>
    `100035 (22007): DML operation to table T failed on column C with error: Timestamp '${value}' is not recognized`,
  (value: string) => `100090 (42P18): Duplicate row detected during DML action\nRow Values: [7, "${value}"]`,
  (value: string) => `100071: Failed to cast variant value {"name":"${value}"} to FIXED`,
];

test.each(DATA_ERRORS.map((error) => [error('…'), error] as const))('%s', (_, error) => {
  for (const value of ['Zelda', "O'Zelda", 'one\nZelda\nthree'])
    expect(maskErrorValues(error(value), 'withhold')).toMatch(/^100\d{3}\b(?![^]*Zelda)/);
  expect(maskErrorValues(error('zelda@example.com'), 'mask_pii')).not.toContain('zelda');
  expect(normalizeError(error('a'))).toBe(normalizeError(error('b c')));
});

test('a whole row is always masked, and a name never is', () => {
  expect(maskErrorValues('Duplicate row detected\nRow Values: [1, "Zelda"]', undefined)).not.toContain(
    'Zelda',
  );
  const error = "000904 (42000): SQL compilation error: error line 1 at position 7\ninvalid identifier 'X'";
  expect(maskErrorValues(error, 'withhold')).toBe(error);
  const wrapped =
    "Uncaught exception of type 'STATEMENT_ERROR' on line 3 at position 2 : SQL compilation error: error line 9 at position 1\ninvalid identifier 'X'";
  expect(normalizeError(wrapped)).toBe(normalizeError(error));
  expect(normalizeError(error.replace("'X'", "'Y'"))).not.toBe(normalizeError(error));
});

function triaged(code: string, message: string, query_text = '') {
  const place = { database_name: 'DB', schema_name: 'S', name: 'T', node: 'DB.S.T' };
  const blank = {
    query_id: null,
    completed_ms: null,
    run_id: null,
    root_task_id: null,
    graph_run_group_id: null,
    attempt_number: null,
  };
  const failed: Execution = {
    ...place,
    ...blank,
    kind: 'task',
    key: '',
    state: 'FAILED',
    scheduled_ms: 0,
    code,
    message,
    query_text,
  };
  return triage(failed, { ...place, owner: 'ETL', warehouse: 'W' });
}

test.each([
  [
    "table 'A'",
    'merge into x.a using b on 1 = 1 when matched then update set c = 1',
    'UPDATE ON TABLE DB.X.A',
  ],
  ["table 'B'", 'insert into a select * from b', 'SELECT ON TABLE B'],
  ["schema 'X'", 'create or replace transient table x.a as select 1', 'CREATE TABLE ON SCHEMA DB.X'],
  ["table 'A'", 'call load()', '<PRIVILEGE> ON TABLE A'],
  ["table 'A; drop table b'", 'delete from a', '<PRIVILEGE> ON <OBJECT>'],
  [
    "schema 'X'. Your primary role ETL must have CREATE VIEW granted on SCHEMA DB.X.",
    '',
    'CREATE VIEW ON SCHEMA DB.X',
  ],
])('the grant for %s in "%s"', (object, sql, grant) => {
  expect(triaged('3001', `Insufficient privileges to operate on ${object}`, sql)?.command).toBe(
    `GRANT ${grant} TO ROLE ETL;`,
  );
});

test("an error wrapped by a procedure is recognised, and a row's value is never matched", () => {
  expect(triaged('100132', 'Uncaught exception: SQL execution internal error')?.outcome).toBe('retry');
  expect(triaged('100038', "Numeric value 'SQL execution internal error' is not recognized")).toBeUndefined();
});
