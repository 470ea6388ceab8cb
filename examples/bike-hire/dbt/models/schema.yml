version: 2

sources:
  - name: app
    schema: raw
    config:
      meta:
        owner: app-team@example.com
    tables:
      - name: rides
      - name: stations
        description: A row holds from valid_from up to, but not on, valid_until.

models:
  - name: rides
    description: One row per ride, with the district that its station was in that day.
    columns:
      - name: ride_id
        data_tests: [unique]
      - name: fare
        data_tests: [not_null]
