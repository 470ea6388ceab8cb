select
    r.ride_id,
    r.ride_date,
    s.name as station,
    s.district,
    r.minutes,
    r.fare
from {{ ref('stg_rides') }} as r
left join {{ source('app', 'stations') }} as s
    on r.station_id = s.id
