sources:
  shop: {url: "${SHOP_URL}"}

mappings:
  customers:
    source: shop
    table: customers
    cache: {schedule: hourly}
  orders:
    source: shop
    table: orders
    cache:
      refresh: cdc
      watermark: updated_at
      schedule: every 10s
      validate: hourly       # a watermark cannot show a deleted row
      alert_after: 1m
    relationships:
      customer: {to: customers, join: {customer_id: id}}

cubes:
  sales:                     # refreshed after every change to its inputs
    from: orders
    dimensions: {day: ordered_on, status: status, region: orders.customer.region}
    measures: {revenue: "sum(total)", orders: "count(*)", average: "avg(total)"}
    cache: {tier: memory}
