import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import type { Proof } from '../../lib/contracts/proof.js';
import { midwatch } from '../support/cli.js';
import { messagesServer, toolResultText } from '../support/messages-server.js';
import { fix, type RunDocument, runSql, sqlPipeline } from '../support/pipelines.js';
import { addSubmodule, type Files, movePin, tempDir, tempRepo } from '../support/repo.js';

const LOAD = `create table raw.parcels as
  select n as id, n * 31 % 97 as weight, 'café' as depot from range(200) as t (n)`;
const RENAME = 'alter table raw.parcels rename weight to grams';
const PARCELS = 'create or replace table parcels as select id, weight, depot from raw.parcels\n';
const TOTALS = 'create or replace table totals as select id, weight * 2 as postage from parcels\n';
const cp1252 = (text: string) => Buffer.from(text, 'latin1');

interface Place {
  dir: string;
  warehouse: string;
}

async function check({ dir, warehouse }: Place, ...args: string[]) {
  const result = await midwatch([
    'check',
    dir,
    '--base=HEAD~',
    `--warehouse=${warehouse}`,
    '--json',
    ...args,
  ]);
  return result.json<Proof>();
}

async function scan({ dir, warehouse }: Place) {
  return (await midwatch(['scan', dir, `--warehouse=${warehouse}`, '--json'])).json<RunDocument>();
}

/** parcels.sql, with `inner` in the submodule `marts`. All have run before `drift`. */
async function withMarts(drift = '', inner: Record<string, string> = { 'totals.sql': TOTALS }) {
  const pipeline = await sqlPipeline(
    { 'parcels.sql': PARCELS },
    LOAD,
    [...Object.values(inner), drift].join(';'),
  );
  addSubmodule(pipeline, tempRepo(inner), 'marts');
  return pipeline;
}

function uninitialised(pipeline: Awaited<ReturnType<typeof sqlPipeline>>): Place {
  const dir = tempDir();
  pipeline.git('clone', '.', dir);
  return { dir, warehouse: pipeline.warehouse };
}

describe('a submodule', () => {
  it('is in the proof of a fix, which leaves its pin alone', async () => {
    const pipeline = await withMarts(RENAME);
    pipeline.write({ 'marts/draft.sql': 'select 1' });
    const { run } = await fix(pipeline);
    expect(run).toMatchObject({ outcome: 'pull_request', verdict: 'pass' });
    expect(run.proof?.tables.map(({ name }) => name)).toEqual(['parcels', 'totals']);
    expect(pipeline.git('diff', '--name-only', 'main', String(run.branch))).toBe('parcels.sql');
    expect(run.pull_request_body).toMatch(/Uncommitted changes.*marts\/draft/);
  });

  it('is named when the fix belongs in it', async () => {
    const direct = 'create or replace table heavy as select id, weight from raw.parcels';
    const pipeline = await withMarts(RENAME, { 'heavy.sql': direct });
    pipeline.commit({ 'parcels.sql': 'create or replace table ids as select id from raw.parcels' });
    const { run } = await fix(pipeline);
    expect(run).toMatchObject({
      outcome: 'escalate',
      root_cause: expect.stringContaining('renamed to `grams`'),
    });
    expect(run.next_step).toContain('The fix belongs in marts/heavy.sql, in the submodule marts.');
  });

  it('has a move of its pin measured, and blamed when that broke the pipeline', async () => {
    const pipeline = await withMarts();
    movePin(pipeline, 'marts', { 'totals.sql': TOTALS.replace('* 2', '* 3') });
    expect((await check(pipeline)).findings).toMatchObject([{ rule: 'changed-values' }]);
    expect(await check(uninitialised(pipeline))).toMatchObject({
      verdict: 'needs_human',
      unchecked: [expect.stringContaining('could not read the submodule marts')],
    });

    movePin(pipeline, 'marts', { 'totals.sql': TOTALS.replace('id,', 'id,,') });
    const { run } = await fix(pipeline);
    expect(run).toMatchObject({ outcome: 'escalate', root_cause: expect.stringContaining('Update marts') });
    expect(run.next_step).toContain('in the submodule marts');
  });

  it('is scanned, and gets advice in place of a pull request', async () => {
    const wasteful = 'create or replace table depots as select distinct depot from parcels group by depot';
    const run = await scan(await withMarts('', { 'depots.sql': wasteful }));
    expect(run.outcome).toBe('advice');
    expect(run.scan?.findings).toMatchObject([
      { file: 'marts/depots.sql', note: expect.stringContaining('marts is a submodule') },
    ]);
  });

  it('that is missing is neither a success nor the cause, and does not hold back a fix', async () => {
    const pipeline = await withMarts();
    const stop = {
      reason: 'usage',
      message: expect.stringMatching(/submodule marts .*git submodule update/),
    };
    expect((await fix(uninitialised(pipeline))).run.stopped).toEqual(stop);

    await runSql(pipeline.warehouse, RENAME);
    const { run } = await fix(uninitialised(pipeline));
    expect(run).toMatchObject({ outcome: 'pull_request', verdict: 'needs_human' });
    expect(run.proof?.unchecked.join()).toContain('submodule marts');

    pipeline.commit({ 'parcels.sql': 'create or replace table parcels as select a_macro_of_marts(1) as id' });
    expect((await fix(uninitialised(pipeline))).run.stopped).toEqual(stop);
  });

  it('that is an installed dbt package is built at each pin', async () => {
    const warehouse = join(tempDir(), 'prod.duckdb');
    await runSql(warehouse, `create schema raw; ${LOAD}`);
    const macro = (factor: number) => ({
      'macros/postage.sql': `{% macro postage(weight) %}{{ weight }} * ${factor}{% endmacro %}`,
    });
    const repo = tempRepo({
      '.gitignore': 'dbt_packages\n',
      'depot/dbt_project.yml': 'name: depot\nprofile: depot\n',
      'depot/profiles.yml': `depot:\n  target: prod\n  outputs:\n    prod: {type: duckdb, path: ${warehouse}}\n`,
      'depot/packages.yml': 'packages:\n  - local: ../units\n',
      'depot/models/totals.sql': "select id, {{ units.postage('weight') }} as postage from raw.parcels",
    });
    addSubmodule(repo, tempRepo({ 'dbt_project.yml': 'name: units\n', ...macro(2) }), 'units');
    mkdirSync(join(repo.dir, 'depot/dbt_packages'));
    symlinkSync(join(repo.dir, 'units'), join(repo.dir, 'depot/dbt_packages/units'));
    movePin(repo, 'units', macro(3));
    const place = { dir: join(repo.dir, 'depot'), warehouse };
    expect((await check(place)).findings).toMatchObject([{ rule: 'changed-values' }]);

    repo.commit({ 'depot/models/notes.sql': cp1252('-- café\nselect 1 as id') });
    expect((await check(place, '--no-data')).findings[0]?.message).toContain(
      'Save depot/models/notes.sql as UTF-8',
    );
  });
});

describe('a file in Git LFS', () => {
  const pointer = (digit: string) =>
    `version https://git-lfs.github.com/spec/v1\noid sha256:${digit.repeat(64)}\nsize 99\n`;
  const files: Files = {
    'data/zones.csv': pointer('a'),
    'logo.png': pointer('b'),
    'a_zones.sql': "create or replace table zones as select zone from read_csv('data/zones.csv')",
  };

  it('is not taken for the cause, and matters only to what reads it', async () => {
    const pipeline = await sqlPipeline({ 'parcels.sql': PARCELS }, LOAD, '', files);
    expect((await fix(pipeline)).run.stopped?.message).toMatch(
      /^midwatch could not read data\/zones.csv, .* LFS/,
    );

    await runSql(pipeline.warehouse, RENAME);
    expect((await fix(pipeline)).run).toMatchObject({ outcome: 'pull_request', verdict: 'pass' });

    await runSql(pipeline.warehouse, 'alter table raw.parcels rename grams to weight');
    pipeline.commit({ 'data/zones.csv': pointer('c') });
    expect(await check(pipeline)).toMatchObject({
      verdict: 'needs_human',
      unchecked: [expect.stringContaining('Git LFS')],
    });
  });
});

describe('a file that is not UTF-8', () => {
  const LOCAL = "create or replace table locals as select id from parcels where depot = 'café'\n";

  it('is named when the fix needs it, also to the agent', async () => {
    const pipeline = await sqlPipeline({ 'parcels.sql': PARCELS }, LOAD, RENAME);
    pipeline.commit({ 'parcels.sql': cp1252(`-- café\n${PARCELS}`) });
    const said = /parcels.sql is not UTF-8.*Save it as UTF-8/;
    expect((await fix(pipeline)).run).toMatchObject({
      outcome: 'escalate',
      next_step: expect.stringMatching(said),
    });

    const calls = [
      { tool: 'read_file', input: { path: 'parcels.sql' } },
      { tool: 'edit_file', input: { path: 'parcels.sql', old_text: 'weight', new_text: 'grams' } },
      { tool: 'write_file', input: { path: 'parcels.sql', content: PARCELS } },
    ];
    const server = await messagesServer((_, index) => [calls[index] ?? { text: 'I cannot.' }]);
    onTestFinished(() => server.close());
    await fix(pipeline, ['--max-turns=4'], {
      env: { ANTHROPIC_API_KEY: server.key, ANTHROPIC_BASE_URL: server.url },
    });
    for (const at of [1, 2, 3]) expect(toolResultText(server.requests[at])).toMatch(said);
  });

  it('does no harm in a comment or off the path of a fix, and nor does a real U+FFFD', async () => {
    const pipeline = await sqlPipeline(
      { 'parcels.sql': `-- \uFFFD\n${PARCELS}`, 'totals.sql': TOTALS },
      LOAD,
      RENAME,
    );
    pipeline.commit({
      'totals.sql': cp1252(`-- café\n${TOTALS}`),
      'names.sql': cp1252("create or replace table names as select 'Zoë' as name"),
    });
    expect((await fix(pipeline)).run).toMatchObject({ outcome: 'pull_request', verdict: 'pass' });
  });

  it.each([
    ['Windows-1252', cp1252],
    ['UTF-16', (text: string) => Buffer.from(`\uFEFF${text}`, 'utf16le')],
  ])('earns no pass when its code is changed, in %s', async (_, encode) => {
    const pipeline = await sqlPipeline({ 'parcels.sql': PARCELS, 'locals.sql': LOCAL }, LOAD);
    pipeline.commit({ 'locals.sql': encode(LOCAL) });
    pipeline.commit({ 'locals.sql': encode(LOCAL.replace('é', 'è')) });
    const said = expect.stringMatching(/locals.sql, since it is not UTF-8. Save it/);
    for (const proof of [await check(pipeline), await check(pipeline, '--no-data')])
      expect(proof).toMatchObject({ verdict: 'needs_human', unchecked: expect.arrayContaining([said]) });
    expect((await scan(pipeline)).evidence).toContainEqual(said);
  });
});

it('loads a policy in any letter case, and refuses two that differ only in that', async () => {
  const policy = 'version: 1\nrules: [{ name: ours, when: changed_values, then: block }]\n';
  const pipeline = await sqlPipeline({ 'parcels.sql': PARCELS }, LOAD, '', { 'Policy.YML': policy });
  pipeline.commit({ 'parcels.sql': PARCELS.replace('weight', 'weight + 1 as weight') });
  expect((await check(pipeline)).findings).toMatchObject([{ rule: 'ours', verdict: 'block' }]);
  expect((await midwatch(['validate'], { cwd: pipeline.dir })).stdout).toContain(
    'Policy.YML is a valid policy',
  );

  // Through the index, for a file system that ignores letter case.
  const blob = pipeline.git('rev-parse', 'HEAD:Policy.YML');
  pipeline.git('update-index', '--add', '--cacheinfo', `100644,${blob},policy.yml`);
  pipeline.git('commit', '--message', 'Add another');
  const { code, stderr } = await midwatch(['check', pipeline.dir, '--base=HEAD', '--no-data']);
  expect([code, stderr]).toEqual([
    2,
    expect.stringContaining('Policy.YML and policy.yml differ only in letter case'),
  ]);
});
