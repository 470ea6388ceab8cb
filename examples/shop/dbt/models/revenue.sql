select region, ordered_on, count(*) as orders, sum(amount) as revenue
from {{ ref('orders') }}
group by region, ordered_on
