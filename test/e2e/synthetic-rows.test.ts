// Changes that alter nothing in today's rows, in a folder of SQL files.
import { describe, expect, it } from 'vitest';
import type { Proof } from '../../lib/contracts/proof.js';
import { sqlPipeline } from '../support/pipelines.js';
import { objections, proveEach } from '../support/proofs.js';

const LOAD = `
  create table raw.plots as select i::int as id, 'Plot ' || i as name, ['north', 'south'][i % 2 + 1] as zone from range(1, 9) t(i);
  create table raw.picks as select i::int as id, (i % 8 + 1)::int as plot_id, timestamp '2025-03-01 08:00' + to_hours(5 * i) as picked_at,
    timestamp '2025-03-02 08:00' + to_hours(5 * i) as sold_at, (100 + 7 * i)::int as grams, ['apple', 'pear'][i % 2 + 1] as fruit,
    (i % 5 + 1)::varchar as crates, i * 1.25::double as price, false as is_void, '{"grade": "A"}' as details, (i % 7)::int as picker_id from range(1, 61) t(i);
  create table raw.staff (id int primary key, plot_id int not null, hours int check (hours > 0));
  insert into raw.staff select i, i, 8 from range(1, 9) t(i)`;

const table = (name, query) => `create or replace table ${name} as\n${query};\n`;

async function proveQuery(before, after, others = {}) {
  const pipeline = await sqlPipeline({ ...others, 'result.sql': table('result', before) }, LOAD);
  const { proof } = await proveEach(pipeline, { proof: { 'result.sql': table('result', after) } }, pipeline);
  return proof as Proof;
}

const PICKS = 'select id, grams from raw.picks';
const JOINED = 'select k.id, p.name from raw.picks k left join raw.plots p on k.plot_id = p.id';
const BY_FRUIT = (value) => `select fruit, ${value} as total from raw.picks group by fruit`;
const column = (value) => `select id, ${value} as v from raw.picks`;
const IN_PLOT = 'over (partition by plot_id order by picked_at, id';
const OLDEST = (order) =>
  `select plot_id, picker_id from raw.picks qualify row_number() over (partition by plot_id order by ${order}) = 1`;
const LATEST = (rank) => `select id, plot_id from raw.picks qualify ${rank} = 1`;

describe('a change that is wrong only on later rows needs a person', () => {
  it.each([
    [
      'a cut-off date',
      PICKS,
      `${PICKS} where picked_at < '2025-06-01'`,
      'picked_at = 2025-06-02, the old query keeps it and the new one drops it',
    ],
    ['a year', PICKS, `${PICKS} where year(picked_at) = 2025`, 'picked_at = 2024-12-31'],
    ['the clock', PICKS, `${PICKS} where picked_at <= current_date`, 'the new one drops it'],
    ["a limit of today's count", PICKS, `${PICKS} limit 60`, 'more than 60 rows, the new query gives fewer'],
    ['a huge limit', PICKS, `${PICKS} order by id limit 5000000`, 'more than 5,000,000 rows'],
    [
      'a small limit on groups',
      BY_FRUIT('sum(grams)'),
      `${BY_FRUIT('sum(grams)')} limit 2`,
      '3 different rows',
    ],
    [
      'a boundary',
      `${PICKS} where grams < 9000`,
      `${PICKS} where grams <= 9000`,
      'grams = 9000, the old query drops it',
    ],
    [
      'a converted boundary',
      column('grams / 1000 > 7'),
      column('grams / 1000 >= 7'),
      'grams = 7000, v changes from false to true',
    ],
    [
      'a number held as text',
      column('crates::int'),
      column('least(crates::int, 40)'),
      "crates = '41', v changes from 41 to 40",
    ],
    [
      'a new category',
      column("case fruit when 'apple' then 1 when 'pear' then 2 end"),
      column("case fruit when 'apple' then 1 else 2 end"),
      'v changes from NULL to 2',
    ],
    [
      'a branch that no row takes',
      column("case when fruit = 'plum' and grams > 900 then 0 else grams end"),
      column("case when fruit = 'plum' and grams > 950 then 0 else grams end"),
      "fruit = 'plum'",
    ],
    [
      'the result of such a branch',
      column("case when fruit = 'plum' and is_void then -grams else grams end"),
      column("case when fruit = 'plum' and is_void then 0 else grams end"),
      'is_void = true',
    ],
    [
      'the order of branches',
      column('case when is_void then 0 when grams > 900 then 1 else 2 end'),
      column('case when grams > 900 then 1 when is_void then 0 else 2 end'),
      'v changes from 0 to 1',
    ],
    [
      'a part of a text',
      column('1'),
      column("case when split_part(fruit, '-', 2) = 'red' then 0 else 1 end"),
      "-red', v changes",
    ],
    [
      'a position in a text',
      column("substr(fruit, 7, 1) = '9'"),
      column("substr(fruit, 7, 1) = '8'"),
      'v changes',
    ],
    [
      'a wildcard',
      column("starts_with(fruit, 'q_')"),
      column("fruit like 'q_%'"),
      'v changes from false to true',
    ],
    [
      'text that is no number',
      column('try_cast(crates as int)'),
      column('crates::int'),
      "crates = 'n/a', the old query runs",
    ],
    [
      'a leading zero',
      column('crates'),
      column('coalesce(try_cast(crates as int)::varchar, crates)'),
      "from '01' to '1'",
    ],
    [
      'a month by name',
      column("monthname(picked_at) = 'July'"),
      column("monthname(picked_at) in ('July', 'October')"),
      '-10-31',
    ],
    ['a week of another year', column('year(picked_at)'), column('isoyear(picked_at)'), 'v changes'],
    [
      'part of a second',
      `${PICKS} where picked_at < '2025-06-01'`,
      `${PICKS} where picked_at <= '2025-05-31 23:59:59'`,
      '23:59:59.500',
    ],
    [
      'a longer window',
      column(`sum(grams) ${IN_PLOT} rows 20 preceding)`),
      column(`sum(grams) ${IN_PLOT} rows 21 preceding)`),
      'Given 22 rows of raw.picks',
    ],
    [
      'a gap between rows',
      column(`picked_at - lag(picked_at) ${IN_PLOT}) > interval 30 minute`),
      column(`picked_at - lag(picked_at) ${IN_PLOT}) > interval 45 minute`),
      'Given 2 rows of raw.picks',
    ],
    [
      'a tie before another row',
      column('rank() over (partition by plot_id order by grams)'),
      column('dense_rank() over (partition by plot_id order by grams)'),
      'v changes from 3 to 2',
    ],
    [
      'a later id with an earlier time',
      LATEST('row_number() over (partition by plot_id order by picked_at desc, id desc)'),
      LATEST('row_number() over (partition by plot_id order by picked_at::date desc, id desc)'),
      'a rising id and picked_at = (',
    ],
    ['a row that is picked by another order', OLDEST('picked_at, id'), OLDEST('id'), 'picker_id changes'],
    ['a NULL', column('grams'), column('coalesce(grams, 0)'), 'grams NULL, v changes from NULL to 0'],
    ['a negative', column('grams'), column('abs(grams)'), 'grams = -5'],
    ['letter case', column("fruit = 'apple'"), column("lower(fruit) = 'apple'"), "fruit = 'APPLE'"],
    ['more decimals', column('round(price, 2)'), column('round(price, 3)'), 'v changes'],
    [
      'two dates that are equal',
      `${PICKS} where picked_at < sold_at`,
      `${PICKS} where picked_at <= sold_at`,
      'sold_at = 2024-01-18 12:00:00 and picked_at = 2024-01-18 12:00:00, the old query drops it',
    ],
    [
      'a long wait',
      PICKS,
      `${PICKS} where sold_at is null or picked_at is null or date_diff('day', picked_at, sold_at) < 90`,
      'the new one drops it',
    ],
    [
      'a key with no match',
      JOINED,
      JOINED.replace('left join', 'join'),
      'a row of raw.picks with no match in raw.plots, the old query keeps it',
    ],
    [
      'the other side of a join',
      JOINED,
      JOINED.replace('left join', 'full join'),
      'a row of raw.plots with no match in raw.picks, the old query drops it',
    ],
    [
      'a key with two matches',
      `${PICKS} where plot_id in (select id from raw.plots)`,
      'select k.id, grams from raw.picks k join raw.plots p on k.plot_id = p.id',
      '2 identical rows of raw.plots',
    ],
    [
      'a NULL in NOT IN',
      'select id from raw.plots p where not exists (select 1 from raw.picks k where k.plot_id = p.id and grams > 500)',
      'select id from raw.plots where id not in (select plot_id from raw.picks where grams > 500)',
      'NULL',
    ],
    [
      'a tie',
      LATEST('row_number() over (partition by plot_id order by picked_at desc)'),
      LATEST('rank() over (partition by plot_id order by picked_at desc)'),
      '2 rows of raw.picks that differ only in id',
    ],
    [
      'a lost tie-breaker',
      LATEST('row_number() over (partition by plot_id order by picked_at desc, id desc)'),
      LATEST('row_number() over (partition by plot_id order by picked_at desc)'),
      'id changes',
    ],
    ['equal amounts', BY_FRUIT('sum(grams)'), BY_FRUIT('sum(distinct grams)'), 'total changes'],
    [
      'a group of NULLs',
      BY_FRUIT('sum(grams)'),
      BY_FRUIT('coalesce(sum(grams), 0)'),
      'total changes from NULL to 0',
    ],
    ['an effect that other rows hide', BY_FRUIT('max(grams)'), BY_FRUIT('max(abs(grams))'), 'grams = -5'],
    [
      'a large group',
      `${BY_FRUIT('sum(grams)')}`,
      `${BY_FRUIT('sum(grams)')} having count(*) < 1000`,
      'a group of about 1,000 rows',
    ],
    [
      'a change behind a HAVING',
      `${BY_FRUIT('sum(grams)')} having count(*) > 20`,
      `${BY_FRUIT('sum(abs(grams))')} having count(*) > 20`,
      'total changes',
    ],
    [
      'a change behind a filter',
      `${column('grams')} where fruit = 'pear' and id < 9`,
      `${column('nullif(grams, 0)')} where fruit = 'pear' and id < 9`,
      'grams = 0',
    ],
    [
      'a row in both halves of a union',
      'select name from raw.plots union all select id::varchar || fruit from raw.picks',
      'select name from raw.plots union select id::varchar || fruit from raw.picks',
      'the old query gives',
    ],
    [
      'an empty input',
      'select count(*) as n from raw.picks',
      'select sum(1)::bigint as n from raw.picks',
      'no rows in raw.picks, n changes from 0 to NULL',
    ],
    [
      'a new error',
      column('grams'),
      column('grams::smallint::int'),
      'the old query runs and the new one fails',
    ],
    [
      'a hidden error',
      column('grams::smallint'),
      column('try_cast(grams as smallint)'),
      'the new one hides that',
    ],
    [
      'a filter beside a new column',
      PICKS,
      'select id, grams, fruit from raw.picks where grams > 0',
      'the new one drops it',
    ],
    [
      'a qualified column',
      'select raw.picks.id from raw.picks',
      'select raw.picks.id from raw.picks where raw.picks.grams > 0',
      'the new one drops it',
    ],
    [
      'SQL that lineage cannot follow',
      "select columns('id|grams') from raw.picks",
      "select columns('id|grams') from raw.picks where grams < 777",
      'grams = 777',
    ],
  ])('%s', async (_, before, after, said) => {
    const proof = await proveQuery(before, after);

    expect(objections(proof)).toEqual([expect.stringContaining(said)]);
    expect(proof).toMatchObject({
      verdict: 'needs_human',
      tables: [{ rows: { added: 0, removed: 0, changed: 0 } }],
    });
  });
});

describe('a true refactor passes', () => {
  it.each([
    [
      'a range spelt out',
      `${PICKS} where grams between 150 and 300`,
      `${PICKS} where grams > 149 and not grams > 300`,
    ],
    [
      'a coalesce as a case',
      column('coalesce(grams, 0)'),
      column('case when grams is null then 0 else grams end'),
    ],
    [
      'a join from the other side',
      JOINED,
      'select k.id, p.name from raw.plots p right join raw.picks k on p.id = k.plot_id',
    ],
    [
      'a semi-join',
      `${PICKS} where plot_id in (select id from raw.plots)`,
      `${PICKS} k where exists (select 1 from raw.plots p where p.id = k.plot_id)`,
    ],
    [
      'an anti-join',
      'select p.id from raw.plots p where not exists (select 1 from raw.picks k where k.plot_id = p.id and grams > 500)',
      'select p.id from raw.plots p left join raw.picks k on k.plot_id = p.id and grams > 500 where k.plot_id is null',
    ],
    [
      'a limit as a rank',
      `${PICKS} order by id, grams limit 50`,
      `${PICKS} qualify row_number() over (order by id, grams) <= 50`,
    ],
    [
      'a tie that either may break',
      LATEST('row_number() over (partition by plot_id order by picked_at desc)'),
      'select first(id order by picked_at desc) as id, plot_id from (select * from raw.picks order by id desc) group by plot_id',
    ],
    [
      'a long lag as a lead',
      column('lag(grams, 12) over (partition by plot_id order by id, grams)'),
      column('lead(grams, 12) over (partition by plot_id order by id desc, grams desc)'),
    ],
    [
      'a part of a text in a list',
      column("split_part(fruit, '-', 2) = 'a' or split_part(fruit, '-', 2) = 'b'"),
      column("split_part(fruit, '-', 2) in ('a', 'b')"),
    ],
    ['floats in another order', BY_FRUIT('sum(price * 0.1)'), BY_FRUIT('sum(price) / 10')],
    [
      'a count in other words',
      `${BY_FRUIT('count(*)')} having count(*) > 24`,
      `${BY_FRUIT('count(1)')} having count(*) >= 25`,
    ],
    [
      'a random column',
      'select id, random() as r from raw.picks where grams > 5',
      'select id, random() as r from raw.picks where 5 < grams',
    ],
    ['a primary key', 'select count(*) as n from raw.staff', 'select count(distinct id) as n from raw.staff'],
    [
      'NOT NULL and CHECK',
      'select id from raw.staff',
      'select id from raw.staff where plot_id is not null and coalesce(hours, 1) > 0',
    ],
  ])('%s', async (name, before, after) => {
    const proof = await proveQuery(before, after);

    expect(objections(proof)?.filter((each) => !each.startsWith('unstable-columns'))).toEqual([]);
    expect(proof.verdict).toBe(name === 'a random column' ? 'warn' : 'pass');
  });
});

describe('a row that cannot arrive is no finding', () => {
  const clean = {
    'clean.sql': table(
      'clean',
      'select id, coalesce(grams, 0) / 1000 as kilos, plot_id, reverse(fruit) as variety from raw.picks where plot_id > 0',
    ),
  };

  it.each([
    [
      'a NULL that is filled',
      'select id, coalesce(kilos, 0) as kilos from clean',
      'select id, kilos from clean',
    ],
    ['a value that is filtered', 'select id from clean where plot_id > 0', 'select id from clean'],
  ])('upstream: %s', async (_, before, after) => {
    expect((await proveQuery(before, after, clean)).verdict).toBe('pass');
  });

  it('but one that the upstream model lets through is shown at its source', async () => {
    const proof = await proveQuery('select id from clean', 'select id from clean where kilos < 3', clean);

    expect(objections(proof)).toEqual([expect.stringContaining('a row of raw.picks with grams = 3000')]);
  });

  it('and so is a computed value that no synthetic source row gives', async () => {
    const proof = await proveQuery(
      'select id from clean',
      "select id from clean where variety is distinct from 'gala'",
      clean,
    );

    expect(objections(proof)).toEqual([expect.stringContaining("a row of clean with variety = 'gala'")]);
  });

  async function proveWithTest(test, after, before = PICKS) {
    const pipeline = await sqlPipeline({ 'result.sql': table('result', before) }, LOAD, '', {
      'tests/rule.sql': test,
    });
    return (await proveEach(pipeline, { proof: { 'result.sql': table('result', after) } }, pipeline)).proof;
  }

  it('a test of the input rules it out', async () => {
    const test = 'select id from raw.picks where grams is null or grams <= 0';

    expect((await proveWithTest(test, `${PICKS} where grams > 0`))?.verdict).toBe('pass');
    expect((await proveWithTest(test, `${PICKS} where grams > 1`))?.verdict).toBe('needs_human');
  });

  it('a test of the model itself does too, and the proof says that it can no longer fail', async () => {
    const proof = await proveWithTest(
      'select id from result where grams is null',
      `${PICKS} where grams is not null`,
    );

    expect(proof?.verdict).toBe('pass');
    expect(proof?.synthetic?.notes).toEqual([
      'Given a row of raw.picks with grams NULL, rule fails before this change, and passes after it.',
    ]);
  });

  it('a test that only relates two columns does not', async () => {
    const test =
      'select id from raw.picks where grams is null or price is null or (grams > 1000) <> (price > 1000)';

    expect(objections(await proveWithTest(test, `${PICKS} where grams < 5000`))).toEqual([
      expect.stringContaining('grams = 5000'),
    ]);
  });

  it.each([
    [
      "select id from raw.picks where fruit not in ('apple', 'pear', 'plum')",
      `${PICKS} where fruit in ('apple', 'pear')`,
      `${PICKS} where fruit <> 'plum'`,
    ],
    [
      'select id from raw.picks group by id having count(*) > 1',
      `${PICKS} where fruit = 'pear' union ${PICKS} where grams > 300`,
      `${PICKS} where fruit = 'pear' or grams > 300`,
    ],
  ])('a test that rules out many cases does not use up the budget: %s', async (test, before, after) => {
    expect(await proveWithTest(test, after, before)).toMatchObject({ verdict: 'pass' });
  });

  it('a test that the change adds does', async () => {
    const pipeline = await sqlPipeline(
      { 'result.sql': table('result', 'select distinct id from raw.picks') },
      LOAD,
    );
    const rewrite = { 'result.sql': table('result', 'select id from raw.picks') };
    const test = { 'tests/once.sql': 'select id from result group by id having count(*) > 1' };
    const { alone, tested } = await proveEach(
      pipeline,
      { alone: rewrite, tested: { ...rewrite, ...test } },
      pipeline,
    );

    expect([alone?.verdict, tested?.verdict]).toEqual(['needs_human', 'pass']);
  });
});

it('replaces the rows of a file', async () => {
  const query = "select id, grams from read_csv('picks.csv')";
  const files = { 'result.sql': table('result', query), 'picks.csv': 'id,grams\n1,200\n2,300\n' };
  const pipeline = await sqlPipeline({}, LOAD, '', files);
  const patch = { 'result.sql': table('result', `${query} where grams < 900`) };
  const { proof } = await proveEach(pipeline, { proof: patch }, pipeline);

  expect(objections(proof)).toEqual([expect.stringContaining('a row of picks.csv with grams = 900')]);
});

describe('a script', () => {
  const script = (filter, rest = '') =>
    `create or replace temp table picked as ${PICKS} ${filter};\ncreate or replace table result (id int, grams int);\ninsert into result select * from picked;\n${rest}`;

  it('is tested through its temporary tables, and says what it cannot test', async () => {
    const pipeline = await sqlPipeline({ 'result.sql': script('') }, LOAD);
    const patches = {
      filter: { 'result.sql': script('where grams < 900') },
      refactor: { 'result.sql': script('where true') },
      deletion: { 'result.sql': script('', 'delete from result where grams > 900;') },
    };
    const { filter, refactor, deletion } = await proveEach(pipeline, patches, pipeline);

    expect(objections(filter)).toEqual([expect.stringContaining('grams = 900')]);
    expect(refactor?.verdict).toBe('pass');
    expect(deletion).toMatchObject({
      verdict: 'needs_human',
      unchecked: [expect.stringContaining('later rows was not checked')],
    });
  });
});

describe('what was not tried is listed', () => {
  it('a column whose values cannot be made up', async () => {
    const proof = await proveQuery(
      column("coalesce(details ->> 'grade', 'A')"),
      column("case when details ->> 'grade' = 'Z' then 'Y' else coalesce(details ->> 'grade', 'A') end"),
    );

    expect(proof).toMatchObject({
      verdict: 'warn',
      unchecked: [expect.stringContaining('cannot make up other values for raw.picks.details')],
    });
  });

  it('changed code that no row reaches', async () => {
    const query = (value) => `${column(value)} where md5(fruit) = 'abc' or hash(id, grams) = 1`;
    const proof = await proveQuery(query('grams'), query('abs(grams)'));

    expect(proof).toMatchObject({
      verdict: 'needs_human',
      unchecked: [expect.stringContaining('no synthetic row reached')],
    });
  });

  it('a condition that no row meets', async () => {
    const proof = await proveQuery(
      column('grams'),
      column("case when regexp_matches(fruit, '^[0-9]{7}$') then 0 else grams end"),
    );

    expect(proof).toMatchObject({
      verdict: 'needs_human',
      unchecked: [expect.stringContaining('no value that changes the outcome of `regexp_matches(fruit,')],
    });
  });

  it('a model beyond the budget', async () => {
    const policy =
      'version: 1\nbudget: { max_synthetic_queries: 1 }\nrules: [{ name: lost, when: lost_rows, then: block }]\n';
    const pipeline = await sqlPipeline({ 'result.sql': table('result', PICKS) }, LOAD, '', {
      'policy.yml': policy,
    });
    const { proof } = await proveEach(
      pipeline,
      { proof: { 'result.sql': table('result', `${PICKS} limit 60`) } },
      pipeline,
    );

    expect(proof).toMatchObject({
      verdict: 'warn',
      unchecked: [expect.stringContaining('max_synthetic_queries')],
    });
  });
});

describe('a repair', () => {
  async function repair(before, drift, after, extra = {}) {
    const pipeline = await sqlPipeline({ 'result.sql': table('result', before) }, LOAD, drift, extra);
    return (await proveEach(pipeline, { proof: { 'result.sql': table('result', after) } }, pipeline)).proof;
  }
  const PLACEHOLDER = "insert into raw.picks (id, crates) values (61, 'n/a')";

  it('says which new branch no real row needs, and that other values still fail', async () => {
    const proof = await repair(
      column('crates::int'),
      PLACEHOLDER,
      column("(case when crates in ('n/a', 'none') then null else crates end)::int"),
    );

    expect(proof?.synthetic?.notes).toEqual([
      "No real row needs the new branch `in (…, 'none')`: result is the same without it, so it is not tested.",
      "An unexpected value in raw.picks.crates, such as 'xyz', still fails loudly: result raises an error.",
    ]);
  });

  it('says when an unexpected value no longer fails, unless a test does', async () => {
    const lenient = [column('crates::int'), PLACEHOLDER, column('try_cast(crates as int)')] as const;
    const test = {
      'tests/has_crates.sql':
        "select id from result join raw.picks using (id) where v is null and crates <> 'n/a'",
    };

    expect((await repair(...lenient))?.synthetic?.notes).toEqual([
      expect.stringContaining('does not fail loudly: v becomes NULL'),
    ]);
    expect((await repair(...lenient, test))?.synthetic?.notes).toEqual([
      expect.stringContaining('still fails loudly: has_crates fails'),
    ]);
  });

  it('has no finding for what it is meant to do, and one for a cut-off beside that', async () => {
    const all = 'select * from raw.picks';
    const args = [all, 'insert into raw.picks from raw.picks limit 3'] as const;
    const test = { 'tests/once.sql': 'select id from result group by id having count(*) > 1' };
    const distinct = all.replace('*', 'distinct *');

    expect((await repair(...args, distinct, test))?.verdict).toBe('warn');
    expect(
      objections(await repair(...args, `${distinct} where picked_at < '2025-06-01'`, test)),
    ).toContainEqual(expect.stringContaining('picked_at = 2025-06-02'));
  });
});
