version: 2

sources:
  - name: raw
    tables:
      - name: customers
      - name: loyalty_cards
      - name: orders

models:
  - name: orders
    config:
      meta: { owner: '@shop/data' }
    columns:
      # Nothing tests that it is unique.
      - name: order_id
        data_tests: [not_null]
  - name: revenue
    config:
      tags: [certified]
      meta: { owner: '@shop/finance' }

exposures:
  - name: board_report
    type: dashboard
    owner: { name: Finance, email: finance@example.com }
    depends_on: [ref('revenue')]
    config:
      meta:
        depends_on_columns: { revenue: [region, revenue] }
  - name: warehouse_staffing
    type: application
    owner: { name: Logistics, email: logistics@example.com }
    depends_on: [ref('revenue')]
    config:
      meta:
        depends_on_columns: { revenue: [ordered_on, orders] }
