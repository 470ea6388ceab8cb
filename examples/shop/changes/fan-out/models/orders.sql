select
    o.order_id,
    o.customer_id,
    c.region,
    o.ordered_on,
    o.price as amount,
    l.tier
from {{ source('raw', 'orders') }} as o
join {{ source('raw', 'customers') }} as c on c.customer_id = o.customer_id
left join {{ source('raw', 'loyalty_cards') }} as l on l.customer_id = o.customer_id
