create or replace view stg_rides as
select
    id as ride_id,
    station_id,
    cast(started_at as date) as ride_date,
    minutes,
    cast(fare_cents / 100 as decimal(10, 2)) as fare
from raw.rides;
