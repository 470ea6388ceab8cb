import { ansiName, ansiQuote, literal, type Relation } from '../../../../agent-image/sql/names.js';
import type { Syntax } from '../syntax.js';

const STANDARD_TYPES: [RegExp, string][] = [
  [/^(smallint|integer|bigint|boolean|date|uuid)$/, '$1'],
  [/^numeric$/, 'DECIMAL(38,10)'],
  [/^numeric\((\d+),-?(\d+)\)$/, 'DECIMAL($1,$2)'],
  [/^double precision$/, 'DOUBLE'],
  [/^real$/, 'FLOAT'],
  [/^(text|bpchar|character( varying)?(\(\d+\))?)$/, 'VARCHAR'],
  [/^timestamp(\(\d\))? without time zone$/, 'TIMESTAMP'],
  [/^timestamp(\(\d\))? with time zone$/, 'TIMESTAMP WITH TIME ZONE'],
];
const VALID_TEXT = { uuid: '^[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}$', bigint: '^-?[0-9]{1,18}$' };
const DATE_FIELDS: Record<string, string> = { '%Y': 'YYYY', '%m': 'MM', '%b': 'Mon', '%d': 'DD' };

/** Without the database, so that it holds in any. */
export const localName = ({ schema, name }: Omit<Relation, 'database'>) =>
  `${ansiQuote(schema)}.${ansiQuote(name)}`;
export const toRegclass = (relation: Relation) => `${literal(ansiName(relation))}::regclass`;

export const syntax: Syntax = {
  standardType(sqlType) {
    const [pattern, standard = ''] = STANDARD_TYPES.find(([each]) => each.test(sqlType)) ?? [];
    return pattern ? sqlType.replace(pattern, standard).toUpperCase() : `OTHER ${sqlType}`;
  },
  isSameColumn: (first, second) => first === second,

  findView: (relation) =>
    `select 1 from pg_catalog.pg_class where oid = ${toRegclass(relation)} and relkind in ('v', 'm')`,
  replaceTable,
  dropTable: (relation) => `drop table ${ansiName(relation)} cascade`,

  // `max` is not defined for a boolean or a UUID.
  largest: (value, from) => `(select ${value} from ${from} order by 1 desc nulls last limit 1)`,
  tryCast: (text, type) => `case when ${text} ~* '${VALID_TEXT[type]}' then (${text})::${type} end`,
  daysBetween: (from, to) => `((${to})::date - (${from})::date)`,
  formatDate: (time, format) =>
    `to_char(${time}, ${literal(format.replace(/%\w/g, (field) => DATE_FIELDS[field] ?? field))})`,
  epochMilliseconds: (time) => `floor(extract(epoch from ${time}) * 1000)::bigint`,
  dayOfWeek: (time) => `extract(dow from ${time})`,
  // COALESCE gives a domain's base type, as a query's result does.
  hasOtherType: (value, { sqlType }) => `pg_typeof(coalesce(${value}, null)) <> ${literal(sqlType)}::regtype`,

  numberAsText(value, { type }) {
    if (/INT/.test(type)) return `${value}::text`;
    // A float's own cast to numeric drops digits.
    const whole = `case when abs(${value}) < 9e18 then trunc(${value})::bigint else trunc(${value})::numeric end`;
    return `case when ${value} = trunc(${value}) then (${whole})::text else to_char(${value}::float8, '9.99999999EEEE') end`;
  },
  // An array, since a function takes at most 100 arguments.
  hash: (texts) =>
    `('x' || left(md5(array_to_string(array[${[...texts, "''"].join()}], chr(31))), 16))::bit(64)::bigint`,
};

/**
 * The views that read a table block its replacement, so they are dropped and created again. One that is no longer valid,
 * or whose columns would change, stays dropped, as after a loader's DROP ... CASCADE. Any other dependent is an error.
 */
function replaceTable(relation: Relation, query: string): string {
  const replacement = ansiName({ ...relation, name: 'midwatch_replacement' });
  const columnsOf = (oid: string) => `array(select (attname, atttypid, atttypmod)::text from pg_attribute
    where attrelid = ${oid} and attnum > 0 order by attnum)`;
  const swap = `declare
    target regclass := ${toRegclass(relation)};
    key text := (select pg_get_constraintdef(oid) from pg_constraint where conrelid = target and contype = 'p');
    item record;
  begin
    create temp table midwatch_readers as
      with recursive reader (oid, depth) as (
        select target::oid, 0
        union select ev_class, depth + 1 from reader
          join pg_depend on (refclassid, refobjid, classid) = ('pg_class'::regclass, reader.oid, 'pg_rewrite'::regclass)
          join pg_rewrite as r on r.oid = objid and ev_type = '1' and ev_class <> reader.oid)
      select depth, format('%s.%I', relnamespace::regnamespace, relname) as name, pg_get_viewdef(oid) as query,
        case relkind when 'v' then 'view' when 'm' then 'materialized view' else 'table' end as kind, ${columnsOf('c.oid')} as columns,
        array(select pg_get_indexdef(indexrelid) from pg_index where indrelid = c.oid) as indexes
      from (select oid, max(depth) as depth from reader group by oid) as deepest join pg_class as c using (oid);
    for item in select conrelid::regclass as child, conname from pg_constraint where confrelid = target and conparentid = 0 loop
      execute format('alter table %s drop constraint %I', item.child, item.conname);
    end loop;
    for item in select * from midwatch_readers order by depth desc loop
      execute format('drop %s %s', item.kind, item.name);
    end loop;
    alter table ${replacement} rename to ${ansiQuote(relation.name)};
    if key is not null then execute format('alter table %s add %s', ${literal(ansiName(relation))}, key); end if;
    for item in select * from midwatch_readers where depth > 0 order by depth loop
      begin
        execute format('create %s %s as %s; %s', item.kind, item.name, item.query, array_to_string(item.indexes, ';'));
        if ${columnsOf('item.name::regclass')} <> item.columns then raise 'other columns'; end if;
      exception when others then null;
      end;
    end loop;
    drop table midwatch_readers;
  end`;
  return `create table ${replacement} as (${query}\n); do ${literal(swap)}; analyze ${ansiName(relation)}`;
}
