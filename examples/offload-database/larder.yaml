sources:
  shop:
    url: ${SHOP_URL}
    max_connections: 2     # the limit for all of larder's connections to it
    live: false            # a query that no cache can serve fails, and never reaches the source
    cache:
      tier: lake
      exclude: ["tmp_*"]
      tables:
        customers: {tier: memory, exclude_columns: [email]}

jobs:
  nightly:
    schedule: "0 3 * * *"
    snapshot: shared       # every table from one snapshot, so that joins are consistent
    refresh: ["shop.*"]

roles:
  analyst:
    read:
      "shop.*": {}
users:
  reports: {role: analyst, password: "${REPORTS_PASSWORD}"}
