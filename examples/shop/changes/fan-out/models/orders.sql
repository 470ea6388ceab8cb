select
    o.order_id,
    o.customer_id,
    c.region,
    o.ordered_on,
    o.price as amount
from {{ source('raw', 'orders') }} as o
join {{ source('raw', 'customers') }} as c on c.customer_id = o.customer_id
-- Only customers who hold a card count.
join {{ source('raw', 'loyalty_cards') }} as l on l.customer_id = o.customer_id
