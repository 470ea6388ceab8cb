import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { root, run } from './measure.mjs';

export const dbt = run(process.execPath, [join(root, 'scripts/dbt-env.mjs')])
  .trim()
  .split('\n')
  .at(-1);
process.env.MIDWATCH_DBT = dbt;

export const MODELS = Number(process.env.BENCH_MODELS ?? 500);

/** The example has three models that the rename reaches. This adds seven more, and then those that it does not reach. */
export async function grow({ dir, git }) {
  mkdirSync(join(dir, 'models/more'));
  const write = (name, sql) =>
    writeFileSync(join(dir, `models/more/${name}.sql`), `{{ config(materialized='table') }}\n${sql}\n`);
  for (let at = 0; at < 7; at++)
    write(`takings_${at}`, `select ride_id, fare * ${at + 2} as charge from {{ ref('rides') }}`);
  for (let at = 0; at < MODELS - 10; at++)
    write(
      `other_${at}`,
      at % 10
        ? `select id, amount + 1 as amount from {{ ref('other_${at - 1}') }}`
        : `select n as id, n * ${at} as amount from range(2000) as t (n)`,
    );
  await git('add', '--all');
  await git('commit', '--message', 'Add more models');
}
