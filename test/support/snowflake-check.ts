import { expect } from 'vitest';
import { type Proof, proofSchema } from '../../lib/contracts/proof.js';
import { midwatch } from './cli.js';
import { type Files, tempRepo } from './repo.js';
import type { Snowflake } from './snowflake.js';

/** Runs `midwatch check` on a change to a SQL folder, and checks that it tried no write outside the sandbox. */
export async function checkOn(
  server: Snowflake,
  key: string,
  schema: string,
  base: Files,
  change: Files,
): Promise<Proof & { output: string }> {
  const repo = tempRepo(base);
  const refs = ['--base', repo.git('rev-parse', 'HEAD'), '--head', repo.commit(change)];
  const env = {
    MIDWATCH_SNOWFLAKE_ACCOUNT: server.account,
    MIDWATCH_SNOWFLAKE_URL: server.url,
    MIDWATCH_SNOWFLAKE_KEY: key,
  };
  const from = (await server.statements()).length;
  const result = await midwatch(
    ['check', repo.dir, ...refs, '--warehouse', `snowflake:${schema}`, '--json'],
    { env },
  );
  const output = result.stdout + result.stderr;
  const attempted = (await server.statements()).slice(from).flatMap((statement) => statement.attempted);
  expect(attempted.filter((name) => !name.startsWith('MIDWATCH_SANDBOX.'))).toEqual([]);
  expect(result.stdout, output).toContain('"rollback"');
  return { ...proofSchema.parse(result.json()), output };
}
