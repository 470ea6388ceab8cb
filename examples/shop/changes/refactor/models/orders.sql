with regions as (
    select customer_id, region from {{ source('raw', 'customers') }}
)

select order_id, customer_id, region, ordered_on, price as amount
from {{ source('raw', 'orders') }}
join regions using (customer_id)
