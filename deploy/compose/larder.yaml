storage:
  lake: s3://larder/lake?endpoint=http://storage:8333

sources:
  shop: {url: "${SHOP_URL}"}

mappings:
  orders:
    source: shop
    table: orders
    cache: {tier: memory, refresh: cdc, watermark: updated_at, schedule: every 10s}
  archive:
    source: shop
    table: orders
    cache: {tier: lake, split: {column: region, values: [0, 1, 2, 3]}, schedule: hourly}
