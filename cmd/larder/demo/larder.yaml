sources:
  shop: {url: "sqlite:shop.db"}
mappings:
  customers:
    source: shop
    table: customers
    cache: {tier: lake, schedule: daily}
  orders:
    source: shop
    table: orders
    cache: {tier: memory, refresh: cdc, watermark: updated_at, timezone: UTC, schedule: every 1m}
views:
  revenue:
    sql: |
      select country, count(*) as orders, sum(total) as revenue
      from orders join customers on customers.id = customer_id
      where status <> 'refunded' group by country
    cache: {tier: memory}
