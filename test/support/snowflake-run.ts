import { expect } from 'vitest';
import { midwatch } from './cli.js';
import type { RunDocument } from './pipelines.js';
import { type Repo, tempDir } from './repo.js';
import type { Snowflake } from './snowflake.js';

/** Runs a command, checks that it tried no write outside the sandbox, and lists the tables that it built and cloned. */
export async function runCounted<T = RunDocument>(
  server: Snowflake,
  env: NodeJS.ProcessEnv,
  args: string[],
  cwd?: string,
) {
  const from = (await server.statements()).length;
  const result = await midwatch([...args, '--json'], { env, cwd });
  const statements = (await server.statements()).slice(from);
  const attempted = statements.flatMap((statement) => statement.attempted);
  expect(attempted.filter((name) => !name.startsWith('MIDWATCH_SANDBOX.'))).toEqual([]);
  expect(result.stdout, result.stderr).toContain('{');
  const targets = (isWanted: (sql: string) => boolean) =>
    statements
      .filter(({ sql }) => isWanted(sql))
      .flatMap((statement) => statement.attempted.flatMap((name) => name.split('.').slice(2)))
      .map((name) => name.toLowerCase())
      .sort();
  return {
    report: result.json<T>(),
    /** Once for each statement that fills it, apart from midwatch's own. */
    built: targets(
      (sql) =>
        /^\s*(insert|merge|create)\b[^]*\bselect\b/i.test(sql) &&
        !/MIDWATCH_(COPY|BACKUP)|limit 0|retention/i.test(sql),
    ),
    cloned: targets((sql) => /\bclone "(?!MIDWATCH_SANDBOX)/.test(sql)),
  };
}

/** As a trigger that names the failed node would. */
export function runNamed(
  server: Snowflake,
  env: NodeJS.ProcessEnv,
  { dir }: Repo,
  schema: string,
  failure: object,
) {
  const pipelines = [{ id: 'p', repo: dir, warehouse: `snowflake:${schema}` }];
  const cwd = tempDir({ 'midwatch.json': JSON.stringify({ version: 1, pipelines }) });
  const params = JSON.stringify({ pipeline_id: 'p', ...failure });
  return runCounted(server, env, ['run', 'fix-broken-pipeline', params], cwd);
}
