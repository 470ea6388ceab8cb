create or replace table rides as
select
    r.ride_id,
    r.ride_date,
    s.name as station,
    s.district,
    r.minutes,
    r.fare
from stg_rides as r
left join raw.stations as s
    on r.station_id = s.id;
