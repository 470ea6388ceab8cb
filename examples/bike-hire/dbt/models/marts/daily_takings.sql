select
    ride_date,
    district,
    count(*) as ride_count,
    sum(fare) as takings
from {{ ref('rides') }}
group by ride_date, district
