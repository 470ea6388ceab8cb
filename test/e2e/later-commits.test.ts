import { describe, expect, it } from 'vitest';
import { check } from '../support/check.js';
import { fix, sqlPipeline } from '../support/pipelines.js';

const LOAD = 'create table raw.parcels as select n as id, n * 37 % 900 as grams from range(200) t (n)';
const parcels = (weight: string) => ({
  'parcels.sql': `create or replace table parcels as\nselect id,\n  ${weight} as weight\nfrom raw.parcels\n`,
});

async function withCommits(...weights: string[]) {
  const pipeline = await sqlPipeline(parcels('cast(grams / 10 as int)'), LOAD);
  for (const weight of weights) pipeline.commit(parcels(weight));
  return pipeline;
}

describe('a mistake, and then an intended edit', () => {
  it('is reverted without that edit, though both are on one line', async () => {
    const pipeline = await withCommits('cat(grams / 10 as int)', 'cat(grams * 10 as int)');
    const { run } = await fix(pipeline);
    expect(run).toMatchObject({ outcome: 'pull_request', verdict: 'pass' });
    expect(pipeline.git('show', `${run.branch}:parcels.sql`)).toContain('cast(grams * 10 as int)');
    expect((await check(pipeline, parcels('cast(grams / 10 as int)'))).verdict).toBe('needs_human');
  });

  it('is left to a person if they changed the same words', async () => {
    const pipeline = await withCommits('cat(grams / 10 as int)', 'try_cat(grams * 10 as int)');
    const { run } = await fix(pipeline);
    expect(run.outcome).toBe('escalate');
    expect(run.tried).toContainEqual(expect.stringContaining('would also undo later edits to parcels.sql'));
    expect(await check(pipeline, parcels('cast(grams / 10 as int)'))).toMatchObject({
      verdict: 'needs_human',
      said: expect.stringContaining('parcels.sql was edited again after'),
    });
  });
});
