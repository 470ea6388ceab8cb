import { randomBytes } from 'node:crypto';
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { isDiskFullError } from '../../../lib/util/full-disk.js';
import { mockDbt } from '../../support/mock-dbt.js';
import { type RunDocument, runSql } from '../../support/pipelines.js';
import { dbtProject } from '../../support/projects.js';
import { tempDir, tempRepo } from '../../support/repo.js';
import { PATIENCE } from '../../support/served.js';
import { brokenParcels, FIXED } from './parcels.js';
import { canMountDisks, smallDisk } from './small-disk.js';

const LARGE_MODEL = {
  'wide.sql': 'create or replace table wide as select md5(n::text) from range(300000) as t (n)',
};

/** A MIDWATCH_HOME whose store has room. */
function homeWithScratchIn(dir: string): string {
  const home = tempDir();
  symlinkSync(dir, join(home, 'scratch'));
  return home;
}

describe.runIf(canMountDisks())('a full disk', () => {
  test.each([
    ['fetching', 1, { 'logo.png': randomBytes(2e6) }, 'git'],
    ['copying the warehouse', 1, {}, 'warehouse/\\w+'],
    ['building', 4, LARGE_MODEL, 'warehouse\\S*'],
  ])('while %s ends the run, blames no model and leaves nothing', async (_, megabytes, files, place) => {
    const [disk, pipeline] = [await smallDisk(megabytes), await brokenParcels(files)];
    const before = pipeline.state();
    const home = homeWithScratchIn(disk.dir);
    const { code, stdout } = await disk.start(['fix', ...pipeline.args, '--json'], { MIDWATCH_HOME: home })
      .done;
    expect(JSON.parse(stdout)).toMatchObject({
      outcome: 'failed',
      root_cause: expect.stringMatching(
        `^The disk that holds ${home}/\\S+/${place} is full. Free some space`,
      ),
    });
    expect(code).toBe(2);
    expect(disk.list()).toEqual([]);
    expect(pipeline.state()).toEqual(before);
  });

  test('that silences dbt is not taken for a fault of the project', async () => {
    const [disk, { dir }] = [await smallDisk(2), tempRepo(dbtProject())];
    await runSql(join(dir, 'w.duckdb'), '');
    // It dies as the real one does.
    const dbt = mockDbt(
      `read _; cd '${disk.dir}'/*/*/dbt || exit; cat /dev/zero > filler; echo '{"code": 2}'`,
    );
    const env = { MIDWATCH_DBT: dbt, MIDWATCH_HOME: homeWithScratchIn(disk.dir) };
    const { stdout } = await disk.start(['fix', dir, '--json'], env).done;
    expect(JSON.parse(stdout)).toMatchObject({
      outcome: 'failed',
      stopped: { message: expect.stringContaining('/warehouse is full') },
    });
  });

  test('gives a check no verdict, where a failed build would block the change', async () => {
    const [disk, pipeline] = [await smallDisk(5), await brokenParcels()];
    pipeline.commit({ 'parcels.sql': FIXED, ...LARGE_MODEL });
    const { code, stdout, stderr } = await disk.start(['check', ...pipeline.args, '--base', 'HEAD~']).done;
    expect({ code, stdout }).toEqual({ code: 2, stdout: '' });
    expect(stderr).toMatch(/The disk that holds \S+\/warehouse\S* is full/);
    expect(disk.list()).toEqual([]);
  });

  test('under the store refuses triggers, and the same dispatcher recovers', async () => {
    const [disk, pipeline] = [await smallDisk(16), await brokenParcels()];
    const { output } = disk.start(['serve', ...pipeline.args, '--port', '0']);
    await vi.waitFor(() => expect(output.stdout).toContain('Listening'), PATIENCE);
    const url = /"url":"([^"]+)"/.exec(output.stdout)?.[1];
    const post = () =>
      fetch(`${url}/v1/workflows/fix-broken-pipeline/runs`, {
        method: 'POST',
        body: '{"pipeline_id": "project"}',
      });
    const runs = async () => ((await (await fetch(`${url}/v1/runs`)).json()) as { runs: RunDocument[] }).runs;
    const outcomes = async () => (await runs()).map(({ outcome }) => outcome);

    const ask = async (path: string) => (await fetch(url + path)).status;
    expect(await ask('/readyz')).toBe(200);
    disk.fill();
    expect([await ask('/readyz'), await ask('/healthz')]).toEqual([503, 200]);
    const refused = await post();
    expect([refused.status, refused.headers.get('retry-after')]).toEqual([503, '5']);
    expect(await refused.text()).toContain('free some space under MIDWATCH_HOME');
    for (const command of [['fix', ...pipeline.args], ['doctor']]) {
      const { stdout, stderr } = await disk.start(command).done;
      expect(stdout + stderr).toContain(`The disk that holds ${disk.dir} is full`);
    }
    expect(await runs()).toEqual([]);

    expect(await (await fetch(`${url}/readyz`)).text()).toContain("The store's disk is full");
    disk.free();
    expect(await ask('/readyz')).toBe(200);
    expect((await post()).status).toBe(202);
    await expect.poll(outcomes, PATIENCE).toEqual(['pull_request']);
    await expect.poll(() => disk.list('scratch'), PATIENCE).toEqual([]);
  });

  test('that a checkout shares with the store does not keep the run from ending', async () => {
    const [disk, pipeline] = [await smallDisk(4), await brokenParcels({ 'notes.txt': 'x'.repeat(5e6) })];
    const { stdout } = await disk.start(['fix', ...pipeline.args, '--json']).done;
    expect(JSON.parse(stdout)).toMatchObject({
      state: 'ended',
      root_cause: expect.stringContaining('is full'),
    });
    expect(disk.list('scratch')).toEqual([]);
  });
});

test.each([
  "Conversion Error: Could not convert string 'No space left on device' to INT32",
  'remote: fatal: write error: No space left on device',
])("is not this machine's when it is only quoted: %s", (message) => {
  expect(isDiskFullError(new Error(message))).toBe(false);
});
