select ride_id
from rides
group by ride_id
having count(*) > 1;
