import { describe, expect, test } from 'vitest';
import { findSmells } from '../../../../agent-image/scan/smells/find.js';
import { splice } from '../../../../agent-image/sql/tokens.js';
import { scan, scanModel, withRefs } from './projects.js';

const SMELLY = 'select distinct id from @orders group by id';
const rules = ({ findings }: ReturnType<typeof scan>) => findings.map(({ rule }) => rule);

describe('a rewrite lands on the right characters', () => {
  test.each([
    `select '😀' as face /* 😀 */ from (${SMELLY})`,
    `select \`a b\`, r'\\d+', date_trunc(day, month), struct<a int, b int>(1, 2) from (${SMELLY}) # note`,
    `select data #>> '{a}', a::int[] from (${SMELLY})`,
    `select a:b.c::int, 'it\\'s' from (${SMELLY}), lateral flatten(input => a) // note`,
    `select a // 2, {'k': [1, 2]} from (${SMELLY})`,
    `select new.id from (${SMELLY}) new join @people date on date.id = new.id`,
    `select 1 where 1 = (select 1) union all ${SMELLY}`,
    `select (select 1) union all select (select 2) union all ${SMELLY}`,
    `select * from values (1), (2) union all ${SMELLY}`,
    `with {{ some_ctes() }} ${SMELLY}`,
    `{{ first_ctes() }}, c as (${SMELLY}) select 1`,
    `with c as ({{ whole_query() }}), d as (${SMELLY}) {{ final_select() }}`,
    `select {{ with_commas() }} c.id, b {{ more() }} from (${SMELLY}) c`,
    `select distinct on (id) {{ star() }} from (${SMELLY})`,
    `select {% for x in xs %} {{ x }}, {% endfor %} from (${SMELLY}) {{ where_clause() }} and id > 1`,
  ])('in %s', (sql) => {
    const { findings, unparsed } = scanModel(sql);
    expect(unparsed).toEqual([]);
    const splices = findings.find(({ rule }) => rule === 'redundant-distinct')?.rewrite?.splices ?? [];
    expect(splice(withRefs(sql), splices)).toBe(withRefs(sql.replace('distinct id', 'id')));
  });
});

test.each([
  'o.payload:a[p.k]',
  'to_number(o.a, p.format)',
  'dateadd(day, p.days, o.a)',
  'position(p.needle in o.a)',
  'o.a at time zone p.zone',
  'object_construct(p.*)',
  "{'a': p.x}",
  'sum(o.a) over (partition by p.k)',
])('a join that only %s reads is not unused', (value) => {
  const result = scanModel(`select o.id, ${value} from @orders o left join @people p on p.id = o.id`);
  expect(result.unparsed).toEqual([]);
  expect(rules(result)).not.toContain('unused-join');
});

test.each([
  ['extract(year from a)', 'extract(month from a)'],
  ['datediff(day, a, b)', 'datediff(day, b, a)'],
  ['try_cast(a as int)', 'try_cast(a as text)'],
  ['a:b', 'a:c'],
  ['a // 2', 'a / 2'],
  ["a + interval '1 day'", "a + interval '2 days'"],
])('%s is itself, and is not %s', (one, other) => {
  const grouped = (key: string) => rules(scanModel(`select distinct ${one} from @orders group by ${key}`));
  expect(grouped(one)).toContain('redundant-distinct');
  expect(grouped(other)).toEqual([]);
});

test("the warehouse's grammar decides whether double quotes name a column", () => {
  const files = new Map([['m.sql', 'select distinct id, "kind" from t group by id, kind']]);
  expect(rules(findSmells({ path: '.', files, grammar: 'snowflake' }))).toEqual(['redundant-distinct']);
  expect(rules(findSmells({ path: '.', files, grammar: 'bigquery' }))).toEqual([]);
});

test("a notebook's cells and variables, and a block's branches, are read", () => {
  const smelly = 'select distinct id from t group by id';
  const result = scan({
    'a.sql': `use \${catalog}\n-- COMMAND ----------\ncreate table \${catalog}.a as with c (${smelly}) select * from c`,
    'b.sql': `declare n int;\nbegin\n  if (n > 0) then\n    insert into b ${smelly};\n  end if;\nend;`,
  });
  expect(result.unparsed).toEqual([]);
  expect(result.findings.map(({ file, line }) => [file, line])).toEqual([
    ['a.sql', 3],
    ['b.sql', 4],
  ]);
});

test('a name in backticks is one name, though the warehouse is not known', () => {
  expect(scanModel('select * from text.`{{ var("folder") }}/a.txt`')).toMatchObject({
    findings: [],
    unparsed: [],
  });
  expect(rules(scanModel('select distinct `id` from @orders group by id'))).toEqual(['redundant-distinct']);
});
