create schema raw;

create table raw.customers as
select i as customer_id, ['AMER', 'APAC', 'EMEA'][i % 3 + 1] as region
from range(1, 1001) as t(i);

create table raw.orders as
select
    i as order_id,
    i % 1000 + 1 as customer_id,
    date '2026-01-01' + cast(i % 91 as integer) as ordered_on,
    cast(10 + i * 37 % 19000 / 100 as decimal(10, 2)) as price
from range(1, 20001) as t(i);

-- Two of the 1,000 customers hold a second card.
create table raw.loyalty_cards as
select customer_id, 'standard' as tier from raw.customers
union all
select customer_id, 'gold' from raw.customers where customer_id in (17, 404);
