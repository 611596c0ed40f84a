mappings:
  customers:
    source: shop
    table: customers
    cache: {tier: lake, schedule: daily}
  orders:
    source: shop
    table: orders
    cache: {tier: memory, refresh: cdc, watermark: updated_at, timezone: UTC, schedule: every 10s}
    relationships:
      customer: {to: customers, join: {customer_id: id}}
  products:
    source: shop
    table: products
    cache: {tier: ssd}
  visits:
    source: shop
    table: visits
    mutability: append_only
    cache:
      tier: lake
      format: delta
      refresh: partitions
      partition: {column: seen_at, by: day}
      window: 1d
      schedule: every 30s

views:
  revenue:
    sql: |
      select country, count(*) as orders, sum(total) as revenue
      from orders join customers on customers.id = customer_id
      where status <> 'refunded' group by country
    cache: {tier: memory}
  popular:
    sql: |
      select name, category, stock, count(*) as visits
      from visits join products on products.id = product_id group by 1, 2, 3
    cache: {tier: memory}

cubes:
  sales:
    from: orders
    dimensions: {day: "cast(updated_at as date)", status: status, country: orders.customer.country}
    measures: {revenue: "sum(total)", orders: "count(*)", average: "avg(total)"}
    cache: {tier: memory}

jobs:
  stocktake:
    schedule: every 1m
    refresh: [products, customers]
  audit:
    after: [stocktake]
    validate: [orders]

sources:
  shop: {url: "sqlite:shop.db"}
