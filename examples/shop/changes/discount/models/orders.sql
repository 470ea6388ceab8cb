select
    o.order_id,
    o.customer_id,
    c.region,
    o.ordered_on,
    cast(o.price * case when c.region = 'APAC' then 0.9 else 1 end as decimal(10, 2)) as amount
from {{ source('raw', 'orders') }} as o
join {{ source('raw', 'customers') }} as c on c.customer_id = o.customer_id
