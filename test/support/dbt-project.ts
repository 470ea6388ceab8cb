import { spawnSync } from 'node:child_process';
import { dirname, join } from 'node:path';
import { expect } from 'vitest';
import { midwatch } from './cli.js';
import type { RunDocument } from './pipelines.js';
import { type Files, tempRepo } from './repo.js';

const LOAD = `create schema raw;
  create table raw.loans as select n::int as id, (n % 3)::int as branch_id, (n * 37 % 91)::int as days from range(300) t (n);`;
export const RENAME = 'alter table raw.loans rename days to days_out';

export const LIBRARY = {
  '.gitignore': '*.duckdb\n*.wal\ntarget/\nlogs/\n.user.yml\ninbox/\n',
  'dbt_project.yml': 'name: library\nprofile: library\nmodels: {library: {+materialized: table}}\n',
  'profiles.yml': 'library: {target: prod, outputs: {prod: {type: duckdb, path: prod.duckdb}}}\n',
  'models/sources.yml': 'version: 2\nsources: [{name: raw, tables: [{name: loans}]}]\n',
  'models/loans.sql': "select id, branch_id, days * 24 as hours from {{ source('raw', 'loans') }}\n",
};

/** A lending library's dbt project, with a production warehouse that this dbt and its own DuckDB make. */
export function dbtProject(files: Files = {}, { dbt = process.env.MIDWATCH_DBT ?? '', load = '' } = {}) {
  const repo = tempRepo({ ...LIBRARY, ...files });
  const warehouse = join(repo.dir, 'prod.duckdb');
  const env = { MIDWATCH_DBT: dbt };

  function run(passes: boolean, program: string, ...args: string[]) {
    const { status, stdout, stderr } = spawnSync(program, args, { cwd: repo.dir, encoding: 'utf8' });
    expect(status === 0, stdout + stderr).toBe(passes);
    return stdout;
  }
  const code = 'import duckdb, sys; duckdb.connect(sys.argv[1]).execute(sys.argv[2]).close()';
  const sql = (script: string) => run(true, join(dirname(dbt), 'python'), '-c', code, warehouse, script);
  sql(LOAD + load);

  return {
    ...repo,
    warehouse,
    env,
    sql,
    build: (passes: boolean, ...args: string[]) => run(passes, dbt, 'build', '--profiles-dir', '.', ...args),
    checkFreshness: (passes: boolean) => run(passes, dbt, 'source', 'freshness', '--profiles-dir', '.'),
    runUnitTests: (passes: boolean) =>
      run(passes, dbt, 'test', '--profiles-dir', '.', '--select', 'test_type:unit'),
    async fix(...args: string[]) {
      const result = await midwatch(['fix', repo.dir, '--json', ...args], { env });
      return { ...result.json<RunDocument>(), stderr: result.stderr };
    },
    /** The proof of these files on a branch. */
    async check(changes: Files) {
      repo.git('switch', '--force-create', 'change');
      repo.commit(changes);
      repo.git('switch', 'main');
      const args = ['check', repo.dir, '--base', 'main', '--head', 'change', '--json'];
      return (await midwatch(args, { env })).json<{
        verdict: string;
        unchecked: string[];
        baseline: string;
      }>();
    },
  };
}
