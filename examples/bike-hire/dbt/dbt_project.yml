name: bike_hire
profile: bike_hire

flags:
  send_anonymous_usage_stats: false

models:
  bike_hire:
    marts:
      +materialized: table
