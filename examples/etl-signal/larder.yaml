sources:
  shop: {url: "${SHOP_URL}"}

mappings:
  events:
    source: shop
    table: events
    cache:                   # no schedule: the ETL tool triggers each refresh
      tier: lake
      refresh: partitions
      partition: {column: happened_at, by: day}
      window: 2d
      alert_after: 26h       # stale if no refresh is triggered for this long

views:
  daily:                     # joins every job that refreshes events
    sql: select cast(happened_at as date) as day, kind, count(*) as events from events group by 1, 2
    cache: {tier: memory}

roles:
  loader: {operate: [events, daily]}
users:
  etl: {role: loader, token: "${ETL_TOKEN}"}
