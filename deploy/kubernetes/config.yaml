# Edit these, and create the two secrets that docs/deploy.md lists.
apiVersion: v1
kind: ConfigMap
metadata:
  name: larder-environment
data:
  LARDER_TEMPORAL: temporal-frontend.temporal:7233
  LARDER_STAGING: s3://my-bucket/staging
  LARDER_LOG_FORMAT: json
  LARDER_LOG_LEVEL: info
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: larder-definitions
data:
  larder.yaml: |
    storage:
      lake: s3://my-bucket/lake
      memory_limit: 8GiB
    sources:
      shop: {url: "${SHOP_URL}"}
    mappings:
      orders: {source: shop, table: orders, cache: {tier: memory, schedule: hourly}}
