// Generated queries, judged by sqlglot and by DuckDB. The trace may say "unknown", but may not leave out a source.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { DuckDBInstance } from '@duckdb/node-api';
import { expect, it } from 'vitest';
import { z } from 'zod';
import type { Grammar } from '../../../agent-image/sql/parser.js';
import { allDependencies, type Derivation, trace } from '../../../agent-image/sql/trace.js';
import { packageRoot } from '../../../lib/util/paths.js';
import { sampleQueries, TABLES } from '../../support/lineage/queries.js';
import { PYTHON } from '../../support/snowflake.js';

const SEED = 1;
const QUERIES = 60;
const MAX_UNKNOWN_SHARE = 0.02;
const GRAMMARS: Grammar[] = ['duckdb', 'snowflake', 'postgresql', 'bigquery', 'databricks'];
const answersSchema = z.array(z.record(z.string(), z.array(z.string())).nullable());

const traced = (sql: string, grammar: Grammar) =>
  trace(sql, ([id = '']) => TABLES[id] && { id, columns: TABLES[id] }, grammar);
const sourcesOf = (part: Derivation) =>
  allDependencies(part).map(({ table, column }) => `${table}.${column}`);

it.each(GRAMMARS)('finds every source that sqlglot finds, in %s', (dialect) => {
  const queries = sampleQueries(dialect, 'sqlglot', QUERIES, SEED);
  const input = JSON.stringify(queries.map((sql) => ({ sql, dialect, tables: TABLES })));
  const script = join(packageRoot, 'test/support/lineage/sqlglot_lineage.py');
  const answers = answersSchema.parse(
    JSON.parse(execFileSync(PYTHON, [script], { input, encoding: 'utf8' })),
  );
  let [compared, unknown] = [0, 0];
  for (const [at, sql] of queries.entries()) {
    const found = traced(sql, dialect);
    for (const [name, theirs] of Object.entries(answers[at] ?? {})) {
      compared++;
      const part = found?.columns.get(name);
      if (!found || part?.isUnknown) {
        unknown++;
        continue;
      }
      // sqlglot takes a USING column from both sides, even where the join returns only one side's.
      const keys = sql.includes(' using ') ? sourcesOf(found.rows) : [];
      const ours = part ? [...sourcesOf(part), ...keys] : [];
      expect(
        theirs.filter((source) => !ours.includes(source)),
        `${name} in ${sql}`,
      ).toEqual([]);
    }
  }
  expect(compared).toBeGreaterThan(QUERIES * 2);
  expect(unknown / compared).toBeLessThanOrEqual(MAX_UNKNOWN_SHARE);
});

it('lists an input column for every output that changes with it in DuckDB', async () => {
  const instance = await DuckDBInstance.create(':memory:', { threads: '1' });
  const connection = await instance.connect();
  const load = (altered?: string) =>
    Object.entries(TABLES).map(([table, columns]) => {
      const cells = columns.map((name) => {
        const salt = `${table}.${name}`;
        return `nullif(hash(n, '${salt}', ${salt === altered}) % 5, 0)::int as ${name}`;
      });
      return `create or replace table ${table} as select ${cells.join(', ')} from range(6) r (n);`;
    });
  const queries = sampleQueries('duckdb', 'duckdb', QUERIES, SEED + 1);
  async function runAll(altered?: string) {
    await connection.run(load(altered).join('\n'));
    const results = [];
    for (const sql of queries) {
      const result = await connection.runAndReadAll(sql).catch(() => undefined);
      results.push(result?.getColumnsObjectJson());
    }
    return results;
  }
  const sorted = (values: unknown[] = []) => values.map(String).sort();

  const before = await runAll();
  let checked = 0;
  for (const input of Object.entries(TABLES).flatMap(([table, columns]) =>
    columns.map((name) => `${table}.${name}`),
  )) {
    for (const [at, after] of (await runAll(input)).entries()) {
      const sql = queries[at] ?? '';
      const found = traced(sql, 'duckdb');
      // With other rows, any column can differ.
      if (!after || !found || sourcesOf(found.rows).includes(input)) continue;
      for (const [name, part] of found.columns) {
        if (sourcesOf(part).includes(input)) continue;
        checked++;
        expect(sorted(after[name]), `${name} after a change to ${input} in ${sql}`).toEqual(
          sorted(before[at]?.[name]),
        );
      }
    }
  }
  instance.closeSync();
  expect(checked).toBeGreaterThan(QUERIES * 10);
});
