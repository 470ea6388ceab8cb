-- Made-up data: 30 days of bicycle rides.
create schema raw;

create table raw.stations as
from (values
    (1, 'Harbour', 'centre', date '2024-01-01', null::date),
    (2, 'Old Mill', 'north', date '2024-01-01', null),
    (3, 'University', 'north', date '2024-01-01', null),
    (4, 'Market Hall', 'centre', date '2024-01-01', null)
) as stations (id, name, district, valid_from, valid_until);

create table raw.rides as
select
    n::integer as id,
    (1 + n * 7 % 4)::integer as station_id,
    timestamp '2025-03-01' + to_minutes((n - 1) * 18) as started_at,
    (4 + n * 37 % 53)::integer as minutes,
    (100 + (4 + n * 37 % 53) * 15)::integer as fare_cents
from range(1, 2401) as numbers (n);
