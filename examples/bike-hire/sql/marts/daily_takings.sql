create or replace table daily_takings as
select
    ride_date,
    district,
    count(*) as ride_count,
    sum(fare) as takings
from rides
group by ride_date, district;
