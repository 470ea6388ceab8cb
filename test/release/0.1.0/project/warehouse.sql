create schema raw;
create table raw.parcels as select n as id, n * 31 % 97 as weight from range(200) as t (n);
create table raw.sales as select n as id, n % 4 as shop, (n % 9 + 0.5)::decimal(8, 2) as amount from range(100) as t (n);
create table raw.returns as select 'r' || n as id from range(5) as t (n);

create table parcels as select id, weight from raw.parcels;
create table returns as select id from raw.returns;
create table sales as select id, shop, amount from raw.sales;
create table totals as select shop, sum(amount) as amount from sales group by shop;
create table pairs as select a.id, count(*) as others from sales as a join sales as b on a.id = b.id or a.shop = b.shop group by a.id;

-- What breaks etl/ and returns/.
alter table raw.parcels rename weight to grams;
drop table raw.returns;
