import { describe, expect, it } from 'vitest';
import { fix, runSql, sqlPipeline } from '../support/pipelines.js';
import { type Files, tempDir, tempRepo } from '../support/repo.js';

const LOAD = `create table raw.visits as
  select n::int as id, (n % 4)::int as room, timestamp '2024-05-01' + to_hours(n::int) as seen_at from range(100) t (n)`;
const LATE = "insert into raw.visits select 500 + n, 1, timestamp '2024-05-02' from range(3) t (n)";
const IS_NEW = 'seen_at > (select max(seen_at) from visits)';

describe('a table that a SQL folder appends to', () => {
  const complete = { 'tests/complete.sql': 'select id from raw.visits except select id from visits' };
  const unique = { 'tests/unique.sql': 'select id from visits group by id having count(*) > 1' };
  const folder = (drift: string, test: Files) =>
    sqlPipeline({}, `${LOAD}; create table visits as from raw.visits`, drift, {
      'visits.sql': `insert into visits select id, room, seen_at from raw.visits where ${IS_NEW}`,
      ...test,
    });

  it.each([
    ['late rows', LATE, complete, /missing 3 rows .* `seen_at` at or behind its watermark.* `raw.visits`/],
    [
      'a watermark in the future',
      `${LATE}; update visits set seen_at = '2999-01-01' where id = 7`,
      complete,
      /in the future, because of 1 stored row/,
    ],
    [
      'a column that was never filled',
      'update visits set room = null where id < 60',
      { 'tests/room.sql': 'select id from visits where room is null' },
      /never backfilled: `room` is NULL in 60 of its 100 rows/,
    ],
    [
      'rows deleted from the source',
      'delete from raw.visits where id < 5',
      { 'tests/known.sql': 'select id from visits except select id from raw.visits' },
      /keeps 5 rows whose `id` is no longer in `raw.visits`/,
    ],
    ['copies', 'insert into visits from visits where id < 4', unique, /4 duplicate rows .* exact copies/],
  ])('has its cause named: %s', async (_name, drift, test, cause) => {
    const { run } = await fix(await folder(drift, test));
    expect(run).toMatchObject({ outcome: 'escalate', root_cause: expect.stringMatching(cause) });
  });

  it('is not blamed for late rows that do not explain the failure', async () => {
    const test = { 'tests/room.sql': 'select id from visits where room = 3' };
    const { run } = await fix(await folder(LATE, test));
    expect(run.outcome).toBe('escalate');
    expect(run.root_cause).not.toContain('watermark');
  });
});

describe('a dbt project with history', () => {
  const model = (settings: string, filter: string) => `{{ config(materialized='incremental', ${settings}) }}
    select id, room, seen_at from {{ source('raw', 'visits') }}
    {% if is_incremental() %} where seen_at ${filter} (select max(seen_at) from {{ this }}) {% endif %}`;
  const complete = {
    'models/visits.sql': model("unique_key='id'", '>'),
    'tests/complete.sql':
      "select id from {{ source('raw', 'visits') }} except select id from {{ ref('visits') }}",
  };

  async function failed(files: Files, stored: string) {
    const warehouse = `${tempDir()}/prod.duckdb`;
    await runSql(warehouse, `create schema raw; ${LOAD}; create table visits as from raw.visits; ${stored}`);
    const repo = tempRepo({
      'dbt_project.yml': 'name: museum\nprofile: museum\n',
      'profiles.yml': `museum: {target: prod, outputs: {prod: {type: duckdb, path: "${warehouse}"}}}`,
      'models/sources.yml':
        'sources: [{name: raw, tables: [{name: visits, meta: {owner: doors@example.com}}]}]',
      ...files,
    });
    return { ...repo, run: (await fix({ ...repo, warehouse })).run };
  }

  it('gets a full refresh for late rows, unless that would destroy history', async () => {
    expect((await failed(complete, LATE)).run).toMatchObject({
      outcome: 'operation',
      command: 'dbt run --full-refresh --select visits',
      owner: 'doors@example.com',
    });
    expect((await failed(complete, `${LATE}; delete from raw.visits where id < 10`)).run).toMatchObject({
      outcome: 'escalate',
      next_step: expect.stringMatching(/destroy history.* would lose 10 of production's 100 rows/),
    });
  });

  it('gets no full refresh for a NULL in its key, which would last one night', async () => {
    const { run } = await failed(
      {
        'models/visits.sql': model("unique_key=['id', 'room']", '>='),
        'tests/unique.sql': "select id from {{ ref('visits') }} group by id having count(*) > 1",
      },
      `insert into raw.visits values (500, null, '2024-06-01');
       insert into visits select v.* from raw.visits as v, range(2) where id = 500`,
    );
    expect(run).toMatchObject({
      outcome: 'escalate',
      root_cause: expect.stringMatching(
        /1 duplicate row.* `room`, in its `unique_key` \(id, room\), is NULL/,
      ),
      owner: 'doors@example.com',
      next_step: expect.stringContaining('only one night'),
    });
  });

  it('gets a default for a NULL watermark', async () => {
    const { run, git } = await failed(complete, 'delete from visits');
    expect(run).toMatchObject({ outcome: 'pull_request', verdict: 'pass' });
    expect(git('show', `${run.branch}:models/visits.sql`)).toContain(
      "(select coalesce(max(seen_at), '1900-01-01') from {{ this }})",
    );
  });

  it('is told why a snapshot has two current rows, and not to rebuild it', async () => {
    const { run } = await failed(
      {
        'snapshots/rooms.sql': `{% snapshot rooms %} {{ config(unique_key='id', strategy='check', check_cols=['room']) }}
          select * from {{ source('raw', 'visits') }} {% endsnapshot %}`,
        'tests/current.sql':
          "select id from {{ ref('rooms') }} where dbt_valid_to is null group by id having count(*) > 1",
      },
      'insert into raw.visits select id, room + 1, seen_at from raw.visits where id < 2',
    );
    expect(run).toMatchObject({
      outcome: 'escalate',
      root_cause: expect.stringMatching(/more than one current row for 2 values of `id`.* in `raw.visits`/),
      owner: 'doors@example.com',
      next_step: expect.stringContaining('would lose every earlier version'),
    });
  });
});
