# The definitions that the commands in docs/ assume, over examples/shop.sql.
sources:
  shop: {url: "${SHOP_URL}"}
mappings:
  customers: {source: shop, table: customers, cache: memory}
  orders:
    source: shop
    table: orders
    cache: {refresh: cdc, watermark: updated_at}
    relationships:
      customer: {to: customers, join: {customer_id: id}}
  events:
    source: shop
    table: events
    cache:
      refresh: partitions
      partition: [{column: happened_at, by: month}, {column: region, by: value}]
      window: 7d
views:
  open_orders: {sql: select * from orders where status = 'open', cache: memory}
cubes:
  sales:
    from: orders
    dimensions: {day: ordered_on, status: status}
    measures: {revenue: "sum(total)", orders: "count(*)", average: "avg(total)"}
    cache: memory
jobs:
  nightly: {refresh: [orders, events]}
