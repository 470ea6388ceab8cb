import { expect, it } from 'vitest';
import { midwatch } from '../support/cli.js';
import { type RunDocument, sqlPipeline } from '../support/pipelines.js';
import { tempDir } from '../support/repo.js';

it('diagnoses, waits across processes, and fixes once the owner approves', async () => {
  const { dir, warehouse, git } = await sqlPipeline(
    { 'parcels.sql': 'create or replace table parcels as select id, weight from raw.parcels' },
    'create table raw.parcels as select n as id, n * 31 % 97 as weight from range(200) as t (n)',
    'alter table raw.parcels rename weight to grams',
  );
  const pipelines = [{ id: 'depot', repo: dir, warehouse, owner: 'ada@example.com' }];
  const options = {
    cwd: tempDir({ 'midwatch.json': JSON.stringify({ version: 1, pipelines }) }),
    home: tempDir(),
  };
  const first = await midwatch(['run', 'diagnose-then-fix', '{"pipeline_id": "depot"}', '--json'], options);
  const { run_id, outcome } = first.json<RunDocument>();
  expect(outcome).toBe('escalate');
  expect(first.stderr).toContain(`midwatch approve ${run_id}`);

  const approve = (who: string) => midwatch(['approve', run_id, '--as', who, '--json'], options);
  expect(await approve('eve@example.com')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('Only ada@example.com'),
  });
  expect(git('branch', '--list', 'midwatch/*')).toBe('');
  const fixed = (await approve('ada@example.com')).json<RunDocument>();
  expect(git('show', `${fixed.branch}:parcels.sql`)).toContain('grams as weight');
  expect((await approve('ada@example.com')).stderr).toContain('no longer waits');
});
