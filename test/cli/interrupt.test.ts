import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { DuckDBInstance } from '@duckdb/node-api';
import { expect, onTestFinished, test } from 'vitest';
import { midwatch, startMidwatch } from '../support/cli.js';
import { mockDbt } from '../support/mock-dbt.js';
import { isAlive } from '../support/processes.js';
import { dbtProject } from '../support/projects.js';
import { tempDir, tempRepo } from '../support/repo.js';

/** `midwatch fix`, waiting on a dbt that hangs. `pids` are those of dbt and of its stage. */
async function hungFix() {
  const { dir } = tempRepo(dbtProject());
  (await DuckDBInstance.create(join(dir, 'w.duckdb'))).closeSync();
  const pidFile = join(tempDir(), 'pid');
  const dbt = mockDbt(`echo $$ $PPID > '${pidFile}.new'; mv '${pidFile}.new' '${pidFile}'; exec sleep 120`);

  const fix = startMidwatch(['fix', dir, '--json'], { env: { MIDWATCH_DBT: dbt } });
  onTestFinished(() => void fix.child.kill());
  await expect.poll(() => existsSync(pidFile) || fix.child.exitCode !== null, { timeout: 60_000 }).toBe(true);
  expect(fix.output.stdout).toBe('');
  return { ...fix, pids: readFileSync(pidFile, 'utf8').split(' ').map(Number) };
}

test.each(['SIGINT', 'SIGTERM', 'runs cancel'] as const)(
  '%s leaves no process and no scratch folder',
  async (how) => {
    const { child, done, home, output, pids } = await hungFix();
    if (how !== 'runs cancel') child.kill(how);
    else await midwatch(['runs', 'cancel', /Run (\w+):/.exec(output.stderr)?.[1] ?? ''], { home });

    const { code, json } = await done;
    expect(json()).toMatchObject({ outcome: 'failed', stopped: { reason: 'cancel' } });
    expect(code).toBe(1);
    expect(pids.filter(isAlive)).toEqual([]);
    expect(readdirSync(join(home, 'scratch'))).toEqual([]);
  },
);

test('neither dbt nor its stage outlives a midwatch that is killed outright', async () => {
  const { child, pids } = await hungFix();
  child.kill('SIGKILL');
  await expect.poll(() => pids.filter(isAlive), { timeout: 10_000 }).toEqual([]);
});
