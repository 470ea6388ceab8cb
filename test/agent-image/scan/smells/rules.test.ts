import { describe, expect, test } from 'vitest';
import { RULES } from '../../../../agent-image/scan/smells/rules/index.js';
import { dbtFiles, scan, scanModel } from './projects.js';

const incremental = (settings: string, filter: string) =>
  `{{ config(materialized='incremental'${settings}) }} select * from @orders {% if is_incremental() %} where ${filter} {% endif %}`;
const SINCE = 'placed_at > (select max(placed_at) from {{ this }})';
const SORTED = 'with s as (select * from @orders order by id)';
const TOTALS = (label: string) => `select id, '${label}' as kind, count(*) as n from @orders group by id`;

const CASES: Record<string, { fires: string[]; silent: string[] }> = {
  'needless-union': {
    fires: [
      `${TOTALS('a')} union ${TOTALS('b')}`,
      "select id, 'a' from @orders union select id, 'b' from @people",
      'select id, total from @orders where total < 5 union select id, total from @people where total >= 5',
      "select * from @orders where kind = 'a' union select * from @orders where kind in ('b', 'c')",
    ],
    silent: [
      'select id from @orders union select id from @people',
      "with recursive r as (select 1 as id, 'a' union select id, 'b' from r) select * from r",
      "select id from @orders where kind = 'a' union select id from @orders where kind = 'b'",
      'select id, total from @orders where total <= 5 union select id, total from @people where total >= 5',
      "select id, '1' from @orders union select id, 1.0 from @people",
      "select id, 'a' from @orders union select id, '{{ var(\"x\") }}' from @people",
      `${TOTALS('a')} union ${TOTALS('b')} union ${TOTALS('a')}`,
      `{% for x in xs %} ${TOTALS('a')} union {% endfor %} ${TOTALS('b')}`,
      `with a as (${TOTALS('a')}), b as (${TOTALS('b')}) select p.id, a.kind from @people p left join a on a.id = p.id union select p.id, b.kind from @people p left join b on b.id = p.id`,
    ],
  },
  'redundant-distinct': {
    fires: [
      'select distinct id, count(*) from @orders group by 1',
      'select distinct lower(kind) as k, count(*) from @orders group by k',
      'select distinct id, kind from @keyed',
      'select distinct * from @orders qualify row_number() over (partition by id order by total) = 1',
      'select distinct id, sum(total) from @orders {% if is_incremental() %} where id > 1 {% endif %} group by id',
      'select distinct id from @orders union select id from @people',
    ],
    silent: [
      'select distinct count(*) from @orders group by id',
      'select distinct lower(kind) as kind from @orders group by kind',
      'select distinct id from @orders group by rollup (id)',
      'select distinct id from @nullable',
      'select distinct id from @warned',
      'select distinct k.id from @keyed k join @orders o on o.id = k.id',
      'select distinct id, unnest(tags) from @keyed',
      'select distinct id from @orders group by id {% if x %}, kind{% endif %}',
      'select distinct id from @orders {% if x %} group by id {% endif %}',
      'select distinct id from @orders group by id {{ more_keys() }}',
      'select distinct id from @keyed {{ joins() }}',
      'with c as ({% if x %} select id from @keyed {% else %} select id from @orders {% endif %}) select distinct id from c',
      'select distinct id from @orders qualify rank() over (partition by id order by total) = 1',
    ],
  },
  'redundant-group-by': {
    fires: ['select id, kind from @keyed group by 1, 2'],
    silent: ['select id from @orders group by 1', 'select id, my_total(total) from @keyed group by all'],
  },
  'needless-order-by': {
    fires: [`${SORTED} select kind, count(*) from s group by 1`, `${SORTED} select * from s order by kind`],
    silent: [
      'select * from @orders order by id',
      `${SORTED} select * from s`,
      `${SORTED} select kind, listagg(id) from s group by 1`,
      `${SORTED}, t as (select * from s limit 3) select count(*) from t`,
      `${SORTED}, t as (select row_number() over () as n from s) select max(n) from t`,
      'with s as (select * from @orders order by id limit 3) select count(*) from s',
      'with s as (select * from @orders order by id {{ limit_in_dev() }}) select count(*) from s',
      'with s as (select distinct on (kind) * from @orders order by id) select count(*) from s',
      'select array(select id from @orders order by id)',
    ],
  },
  'unused-join': {
    fires: ['select o.id, count(*) from @orders o left join @people p on p.id = o.id group by 1'],
    silent: [
      'select * from @orders o left join @people p on p.id = o.id',
      'select o.id, kind from @orders o left join @people p on p.id = o.id',
      'select o.id from @orders o left join @people p on p.id = o.id where p.id is null',
      'select o.id from @orders o left join @people p on p.id = o.id order by p.kind',
      'select o.id, people.kind from @orders o left join @people on people.id = o.id',
      'select o.id, {{ label() }} as x from @orders o left join @people p on p.id = o.id',
      'select o.id, (select max(k.id) from @keyed k where k.id = p.id) from @orders o left join @people p on p.id = o.id',
    ],
  },
  'exploding-join': {
    fires: [
      'select o.id, p.id from @orders o, @people p',
      'select o.id, p.id from @orders o join @people p on o.id = o.id',
      'select distinct p.id from @people p join @orders o on o.id = p.id where o.total > 1',
    ],
    silent: [
      'select o.id, p.id from @orders o, @people p where o.id = p.id',
      'select o.id, p.id from @orders o cross join @people p',
      'select o.id, t.n from @orders o, (select count(*) as n from @people) t',
      'select o.id, f.value from @orders o, lateral flatten(input => o.tags) f',
    ],
  },
  'or-join': {
    fires: ['select * from @orders o join @people p on p.id = o.id or p.kind = o.kind'],
    silent: [
      'select * from @orders o join @people p on p.id = o.id and (p.kind = o.kind or p.total = o.total)',
      'select * from @orders o join @people p on p.id = o.id or (p.id is null and o.id is null)',
    ],
  },
  'range-join': {
    fires: ['select * from @orders o join @people p on o.total between p.low and p.high'],
    silent: [
      'select * from @orders o join @people p on o.id = p.id and o.total between p.low and p.high',
      'select * from @orders o join (select max(total) as t from @people) p on o.total > p.t',
    ],
  },
  'latest-row-join': {
    fires: [
      'select o.* from @orders o join (select id, max(total) as t from @orders group by 1) m on m.id = o.id and m.t = o.total',
    ],
    silent: [
      'select o.* from @orders o join (select id, max(total) as t from @people group by 1) m on m.id = o.id and m.t = o.total',
    ],
  },
  'not-in-subquery': {
    fires: ['select * from @orders where id not in (select id from @people)'],
    silent: ['select * from @orders where id not in (1, 2) -- not in (select 1)'],
  },
  'function-on-filter': {
    fires: [
      'select * from @orders where year(placed_at) = 2024',
      "select * from @orders where to_char(placed_at, 'YYYY') = '2024'",
    ],
    silent: [
      "select * from @orders where lower(kind) = 'a'",
      'select * from @orders where placed_at > date(current_timestamp)',
    ],
  },
  'subquery-bound': {
    fires: ['select * from @orders where placed_at > (select max(placed_at) from @people)'],
    silent: [incremental('', SINCE)],
  },
  'wide-star-cte': {
    fires: ['with o as (select * from @orders) select id from o union all select total from o'],
    silent: [
      'with o as (select * from @orders) select id from o',
      'with o as (select * from @orders) select * from o union all select * from o',
    ],
  },
  'unbounded-merge': {
    fires: [incremental(", unique_key='id'", SINCE)],
    silent: [
      incremental(", unique_key='id', incremental_predicates=['x > 1']", SINCE),
      incremental(", unique_key=['id', 'placed_at']", SINCE),
    ],
  },
  'hard-coded-table': {
    fires: ['select * from raw.orders'],
    silent: [
      'with orders as (select 1) select * from orders',
      'with r as (select 1 as n union all select n + 1 from r where n < 9) select * from r',
      'select * from db.information_schema.tables',
      'select * from {{ target.schema }}.orders',
    ],
  },
  'incremental-without-key': {
    fires: [
      incremental('', SINCE.replace('>', '>=')),
      incremental('', SINCE.replaceAll('placed', 'updated')),
      "{{ config(materialized='incremental') }} select * from @orders",
    ],
    silent: [
      incremental(", incremental_strategy='append'", SINCE.replace('>', '>=')),
      incremental('', 'id not in (select id from {{ this }})'),
      incremental(', unique_key=key()', SINCE),
    ],
  },
  'null-watermark': {
    fires: [incremental('', SINCE)],
    silent: [
      incremental('', "placed_at > (select coalesce(max(placed_at), '1900-01-01') from {{ this }})"),
      incremental('', `${SINCE} or id > 0`),
    ],
  },
};

const ruleNames = ({ findings }: ReturnType<typeof scan>) => findings.map(({ rule }) => rule);

describe.each(Object.entries(CASES))('%s', (rule, { fires, silent }) => {
  test.each(fires)('fires on %s', (sql) => expect(ruleNames(scanModel(sql))).toContain(rule));
  test.each(silent)('does not fire on %s', (sql) => {
    const result = scanModel(sql);
    expect(result.unparsed).toEqual([]);
    expect(ruleNames(result)).not.toContain(rule);
  });
});

test('a full rebuild and an unread table need facts, or strong evidence in the code', () => {
  const table = "{{ config(materialized='table') }} select * from @orders";
  expect(ruleNames(scanModel(table))).toEqual([]);
  expect(ruleNames(scanModel(table, { rows: new Map([['m', 5e7]]) }))).toEqual(['full-rebuild']);
  expect(ruleNames(scanModel(table, { outsideReads: new Map([['m', 0]]) }))).toEqual(['unread-model']);

  const files = {
    'models/events.sql':
      "{{ config(materialized='incremental', unique_key='id', cluster_by='event_date') }} select 1",
    'models/int_copy.sql': "{{ config(materialized='table') }} select * from {{ ref('events') }}",
  };
  expect(ruleNames(scan(dbtFiles(files)))).toEqual(['full-rebuild', 'unread-model']);
  const exposure = 'exposures:\n  - name: board\n    depends_on: ["ref(\'int_copy\')"]';
  expect(ruleNames(scan(dbtFiles({ ...files, 'models/e.yml': exposure })))).toEqual(['full-rebuild']);
});

test('a chain of views is reported once, unless a folder setting materializes a step', () => {
  const chain = Object.fromEntries(
    ['orders', 'v0', 'v1', 'v2'].map((parent, at) => [
      `models/a/${at === 1 ? 'b/' : ''}v${at}.sql`,
      `select * from {{ ref('${parent}') }}`,
    ]),
  );
  expect(scan(dbtFiles(chain)).findings).toMatchObject([{ rule: 'view-chain', model: 'v3' }]);
  const project = 'name: shop\nmodels:\n  shop:\n    a:\n      b:\n        +materialized: table\n';
  expect(scan(dbtFiles({ ...chain, 'dbt_project.yml': project })).findings).toEqual([]);
});

test("a SQL folder's tasks, blocks and dynamic tables are analysed at their own lines", () => {
  const result = scan({
    'load.sql': `create stream fresh on table raw.orders;
create task load warehouse = w schedule = '1 minute' as
  merge into orders t using (select * from fresh) s
  on t.id = s.id when not matched then insert (id) values (s.id);
// it's nightly
create task nightly after load as execute immediate $$
begin
  delete from totals;
  insert into totals select distinct id, count(*) from orders group by 1;
end;
$$;
create or replace dynamic table live target_lag = '1 hour' warehouse = w as
select * from orders where id not in (select id from totals);`,
    'tests/once.sql': 'select distinct id from orders group by id',
  });
  expect(result).toMatchObject({ analysed: 1, unparsed: [] });
  expect(result.findings.map(({ rule, line, model }) => [rule, line, model])).toEqual([
    ['idle-task', 2, 'orders'],
    ['unbounded-merge', 4, 'orders'],
    ['redundant-distinct', 9, 'totals'],
    ['not-in-subquery', 13, 'live'],
  ]);
});

test('every rule is tested here', () => {
  const others = ['full-rebuild', 'unread-model', 'view-chain', 'idle-task'];
  expect([...Object.keys(CASES), ...others].toSorted()).toEqual(RULES.map(({ name }) => name).toSorted());
});
