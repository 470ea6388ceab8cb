import { execFileSync } from 'node:child_process';
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { packageRoot } from '../../lib/util/paths.js';
import { midwatch } from '../support/cli.js';
import { newProduction, postgresDbt } from '../support/postgres-production.js';
import { tempRepo } from '../support/repo.js';

type Report = Record<'outcome' | 'verdict' | 'root_cause' | 'branch', string>;

const RIDES = `create schema raw;
  create table raw.stations as select n as id, 'Dock ' || n as name, 'north' as district from generate_series(1, 4) as n;
  create table raw.rides as select n as id, 1 + n % 4 as station_id, timestamp '2025-03-01' + n * interval '1 hour' as started_at,
    4 + n * 37 % 53 as minutes, 160 + n * 37 % 53 * 15 as fare_cents from generate_series(1, 200) as n`;
const RENAME_FARE = `alter table raw.rides rename fare_cents to charged_cents;
  alter table raw.rides add fare_quote_cents integer; update raw.rides set fare_quote_cents = 250 + minutes / 10 * 150;
  insert into raw.rides select id + 200, station_id, started_at + interval '30 day', minutes, charged_cents, fare_quote_cents
  from raw.rides where id <= 20`;

/** The last columns have types that DuckDB lacks, or that PostgreSQL cannot compare. */
const PARCELS = `create schema raw; create extension citext; create type raw.size as enum ('small', 'large');
  create domain raw.code as char(6);
  create table raw.parcels as select n as id, 100 + n * 37 % 53 as cents, (date '2025-03-01' + n % 28)::text as sent_on,
    nullif(200 + n, 203)::text as grams, nullif(1 + n % 7, 7)::text as pieces, json_build_object('depot_code', 'D' || n % 5) as payload,
    point(n, 1) as place, 'small'::raw.size as size, ('P' || n)::raw.code as code, ('Box' || n)::citext as label,
    array[n] as stops, n * interval '1 minute' as wait, n % 2 = 0 as "user", timestamptz '2025-04-01 00:00+02' as _loaded_at
  from generate_series(1, 60) as n;
  create table raw.east as select id, cents, sent_on from raw.parcels where id <= 30;
  create table raw.west as select id, cents, sent_on from raw.parcels where id > 30`;
const table = (name: string, query: string) =>
  `drop table if exists ${name} cascade;\ncreate table ${name} as\n${query};\n`;
const FOLDER = {
  'staged.sql': table(
    'staged',
    `select id, cents as price, cast(sent_on as date) as sent_on, grams::integer as grams, pieces::integer as pieces,
  payload ->> 'depot_code' as depot, payload, place, size, code, label, stops, wait, "user", _loaded_at
from raw.parcels`,
  ),
  'takings.sql': table(
    'takings',
    'select id, price / 3.0 as net, grams / pieces as each, depot, payload from staged',
  ),
  'sides.sql': table('sides', 'select * from raw.east\nunion all\nselect * from raw.west'),
  'tests/once.sql': 'select id from takings group by id having count(*) > 1',
  'tests/has_depot.sql': 'select id from takings where depot is null',
};

describe.skipIf(!process.env.TEST_POSTGRES_URL)('on PostgreSQL', () => {
  it("repairs the demo's failure with dbt, catches a wrong fix, and leaves production as it was", async () => {
    const production = await newProduction([RIDES]);
    const repo = tempRepo({ '.gitignore': 'target\nlogs\n.user.yml\n' });
    cpSync(join(packageRoot, 'examples/bike-hire/dbt'), repo.dir, { recursive: true });
    const file = 'models/staging/stg_rides.sql';
    const model = readFileSync(join(repo.dir, file), 'utf8').replace(/\/ 100\b(\.0)?/, '/ 100.0');
    repo.commit({ 'profiles.yml': production.profile('bike_hire'), [file]: model });
    execFileSync(postgresDbt(), ['build', '--profiles-dir', '.'], { cwd: repo.dir });
    await production.query(RENAME_FARE);
    const before = production.dump();
    const run = async (...args: string[]) =>
      (
        await midwatch([...args, repo.dir, '--json'], { env: { MIDWATCH_DBT: postgresDbt() } })
      ).json<Report>();

    const fixed = await run('fix');
    expect(fixed).toMatchObject({ outcome: 'pull_request', verdict: 'pass' });
    expect(repo.git('show', `${fixed.branch}:${file}`)).toBe(
      model.replace('fare_cents', 'charged_cents').trim(),
    );

    repo.git('switch', '--create', 'quote');
    repo.commit({ [file]: model.replace('fare_cents', 'fare_quote_cents') });
    repo.git('switch', 'main');
    expect((await run('check', '--base', 'main', '--head', 'quote')).verdict).toBe('needs_human');
    expect(production.dump()).toBe(before);
  });

  async function repairFolder(change: string) {
    const models = [FOLDER['staged.sql'], FOLDER['takings.sql'], FOLDER['sides.sql']];
    const production = await newProduction([PARCELS, ...models, change]);
    const repo = tempRepo(FOLDER);
    const result = await midwatch(['fix', repo.dir, '--warehouse', production.url, '--json']);
    return { production, repo, report: result.json<Report>() };
  }

  it.each([
    ['a renamed column', 'alter table raw.parcels rename cents to charged', 'charged as price'],
    ['a number that is now text', 'alter table raw.parcels alter cents type text', 'cast(cents as integer)'],
    [
      'a placeholder in two columns',
      "insert into raw.parcels (id, cents, sent_on, grams, pieces, payload) select 61, cents, sent_on, 'n/a', 'n/a', payload from raw.parcels limit 1",
      "nullif(pieces, 'n/a')",
    ],
    [
      'a second date format',
      "update raw.parcels set sent_on = to_char(sent_on::date, 'DD/MM/YYYY') where id > 40",
      "to_date(sent_on, 'DD/MM/YYYY')",
    ],
    [
      'a union whose tables differ',
      'alter table raw.west add note text',
      'select id, cents, sent_on, cast(null as text) as note from raw.east',
    ],
    [
      'a renamed JSON key',
      "update raw.parcels set payload = json_build_object('depotCode', payload ->> 'depot_code')",
      'depotCode',
    ],
  ])('repairs %s in a SQL folder, with SQL that production runs', async (_, change, written) => {
    const { production, repo, report } = await repairFolder(change);
    expect(report, report.root_cause).toMatchObject({ outcome: 'pull_request' });
    const scripts = ['staged', 'takings', 'sides'].map((name) =>
      repo.git('show', `${report.branch}:${name}.sql`),
    );
    expect(scripts.join()).toContain(written);
    await production.query(scripts.join('\n'));
    expect(await production.query(FOLDER['tests/has_depot.sql'])).toEqual([]);
  });

  it.each([
    ["update raw.parcels set grams = '#REF!' where id = 7", 'cannot convert, in 1 of 60 rows'],
    [
      'insert into raw.parcels (id, cents, payload) select id, cents + 1, payload from raw.parcels where id = 7',
      'more than one row for 1 value of `id`',
    ],
    ['update raw.parcels set payload = null where id = 7', 'is NULL in 1 of 60 rows'],
  ])('finds the rows at fault after `%s`', async (change, cause) => {
    const { report } = await repairFolder(change);
    expect(report.outcome).toBe('escalate');
    expect(report.root_cause).toContain(cause);
  });
});
