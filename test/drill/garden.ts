import { sqlPipeline } from '../support/pipelines.js';

export const GARDEN = {
  'sales.sql': `create or replace table sales as
select s.id, s.sold_on, p.name as plant, s.pots * p.price as takings
from raw.sales as s
left join raw.plants as p on p.id = s.plant_id
where s.pots < 1000;
`,
  'takings.sql': `create or replace table takings as
select plant, sum(takings) as takings, now() as built_at
from sales
group by plant;
`,
  'plant counts.sql': `create table if not exists plant_counts (plants int);
insert into plant_counts select count(*) from raw.plants;
`,
};

const LOAD = `create table raw.plants as
    select n::int as id, 'plant ' || n as name, (2 + n % 3)::int as price from range(1, 9) t (n);
  create table raw.sales as
    select n::int as id, (1 + n * 5 % 8)::int as plant_id, date '2026-01-01' + (n // 10)::int as sold_on, (1 + n * 7 % 11)::int as pots
    from range(300) t (n)`;

/** A garden centre's SQL folder, after a good run. Every run appends to one table. Its one test is that each sale appears once. */
export function garden(files: Record<string, string> = {}, load = '') {
  const tests = { 'tests/each_sale_once.sql': 'select id from sales group by id having count(*) > 1;\n' };
  return sqlPipeline(GARDEN, `${LOAD}; ${load}`, '', { ...tests, ...files });
}
