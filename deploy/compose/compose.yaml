# A whole fleet on one host, with a sample shop as its source. See docs/deploy.md.
name: larder

x-larder: &larder
  image: larder
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  stop_grace_period: 2m
  environment:
    LARDER_TEMPORAL: temporal:7233
    LARDER_NATS: nats://nats:4222
    LARDER_CATALOG: postgres://postgres:${POSTGRES_PASSWORD:?set it in .env}@postgres/postgres
    LARDER_STAGING: s3://larder/staging?endpoint=http://storage:8333
    LARDER_OWNER_TOKEN: ${LARDER_OWNER_TOKEN:?set it in .env}
    LARDER_LOG_LEVEL: info
    SHOP_URL: postgres://postgres:${POSTGRES_PASSWORD}@postgres/shop
    AWS_ACCESS_KEY_ID: larder
    AWS_SECRET_ACCESS_KEY: ${STORAGE_SECRET:?set it in .env}
    AWS_REGION: us-east-1
  healthcheck:
    test: [CMD, curl, -fsS, "http://127.0.0.1:8470/readyz"]
    interval: 5s
    start_period: 5m

services:
  # The ports are published on the host's loopback only, so --insecure is acceptable.
  primary:
    <<: *larder
    command: [serve, --listen, 0.0.0.0, --insecure]
    ports: ["127.0.0.1:8470:8470", "127.0.0.1:5470:5470"]
    volumes: ["./larder.yaml:/etc/larder/larder.yaml:ro", "primary:/var/lib/larder"]
    depends_on:
      postgres: {condition: service_healthy}
      temporal: {condition: service_healthy}
      nats: {condition: service_started}
      bucket: {condition: service_completed_successfully}

  replica:
    <<: *larder
    command: [serve, --listen, 0.0.0.0, --insecure]
    ports: ["127.0.0.1:8471:8470", "127.0.0.1:5471:5470"]
    volumes: ["./larder.yaml:/etc/larder/larder.yaml:ro", "replica:/var/lib/larder"]
    depends_on:
      primary: {condition: service_healthy}

  worker:
    <<: *larder
    command: [worker, --ports, http=8470]
    deploy: {replicas: 2}
    depends_on:
      primary: {condition: service_healthy}

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["./shop.sql:/docker-entrypoint-initdb.d/shop.sql:ro", "postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1]
      interval: 2s
      start_period: 1m

  # Temporal's development server. For production, set LARDER_TEMPORAL to a cluster.
  temporal:
    image: temporalio/temporal:1.9.1
    restart: unless-stopped
    command: [server, start-dev, --ip, 0.0.0.0, --db-filename, /home/temporal/temporal.db]
    ports: ["127.0.0.1:8233:8233"]
    volumes: ["temporal:/home/temporal"]
    healthcheck:
      test: [CMD, temporal, operator, cluster, health]
      interval: 2s
      start_period: 1m

  nats:
    image: nats:2
    restart: unless-stopped
    command: [--jetstream, --store_dir, /data]
    volumes: ["nats:/data"]

  storage:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: [server, -dir=/data, -s3, -master.telemetry=false]
    environment:
      AWS_ACCESS_KEY_ID: larder
      AWS_SECRET_ACCESS_KEY: ${STORAGE_SECRET}
    volumes: ["storage:/data"]

  # Creates the bucket. Status 409 means that it already exists.
  bucket:
    image: curlimages/curl:8.11.1
    restart: on-failure
    environment:
      SECRET: ${STORAGE_SECRET}
    entrypoint:
      - sh
      - -c
      - >-
        curl -s -o /dev/null -w '%{http_code}' --retry 60 --retry-delay 1 --retry-connrefused -X PUT
        --aws-sigv4 aws:amz:us-east-1:s3 --user "larder:$$SECRET" http://storage:8333/larder | grep -E '200|409'
    depends_on: [storage]

volumes: {primary: {}, replica: {}, postgres: {}, temporal: {}, nats: {}, storage: {}}
