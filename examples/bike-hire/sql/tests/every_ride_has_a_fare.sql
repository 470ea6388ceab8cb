select ride_id
from rides
where fare is null;
