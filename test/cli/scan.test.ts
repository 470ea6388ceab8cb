import { expect, it } from 'vitest';
import { formatScan } from '../../cli/shared/print-run.js';
import { midwatch } from '../support/cli.js';
import { type RunDocument, sqlPipeline } from '../support/pipelines.js';
import { tempDir } from '../support/repo.js';

it('runs one scan for each project', async () => {
  const project = () => sqlPipeline({ 'one.sql': 'create table one as select 1 as id' }, 'select 1');
  const projects = [await project(), await project()];
  const pipelines = [...projects, ...projects].map(({ dir, warehouse }, at) => ({
    id: `p${at}`,
    repo: dir,
    warehouse,
  }));
  const env = {
    MIDWATCH_HOME: tempDir(),
    MIDWATCH_CONFIG: tempDir({ 'midwatch.json': JSON.stringify({ version: 1, pipelines }) }),
  };
  const result = await midwatch(['run', 'code-smells', '--json'], { env });
  const document = result.json<RunDocument>();
  expect(document).toMatchObject({
    outcome: 'nothing_to_do',
    runs: [{ pipeline_id: 'p0' }, { pipeline_id: 'p1' }],
  });
  expect((await midwatch(['runs', 'show', document.run_id], { env })).stdout).toContain('0 findings in');
});

it('lists each finding with its cost, and names what it could not parse', () => {
  const smell = {
    id: 'a',
    rule: 'needless-union',
    model: 'sales',
    file: 'sales.sql',
    line: 3,
    reason: 'Why.\nStatus: fine',
    remedy: 'How.',
  };
  const cost = {
    unit: 'credits',
    days: 30,
    runs: 60,
    credits: 41.7,
    is_estimate: true,
    bytes_scanned: 2.5e12,
    partitions_scanned: 9,
    partitions_total: 10,
    bytes_spilled: 0,
  } as const;
  const findings = [{ ...smell, status: 'advice' as const, is_new: true, cost }];
  const text = formatScan({
    analysed: 2,
    suppressed: 0,
    findings,
    unparsed: [{ file: 'odd.sql', reason: 'Line 1.' }],
  });
  expect(text.split('\n')).toEqual([
    'sales.sql:3  needless-union',
    '  Why. Status: fine',
    '  Remedy: How.',
    '  Status: advice',
    '  Cost of the model: an estimated 42 credits in 30 days over 60 runs, 2.5 TB scanned, 90% of partitions read',
    '',
    '1 finding in 2 models. 1 file could not be parsed:',
    '  odd.sql: Line 1.',
  ]);
});

it.each([[['--sarif']], [['--findings-only', '--publish']], [['--findings-only', '--sarif', '--json']]])(
  'refuses %j',
  async (flags) => {
    expect((await midwatch(['scan', '.', ...flags])).code).toBe(2);
  },
);
